//! The packed bytes that Rust and the scripts exchange. Numbers are big-endian.

use crate::model::id::{Handle, number};
use crate::model::time::LATEST;
use crate::store::{DAMAGED, Due, JobRef, NUMBER_LIMIT, Outgoing, Past, Record, ScheduleChange};
use crate::store::{Standing, StoredSchedule, Token, Verdict};
use crate::{Error, Failure, Priority, Result};
use bytes::{BufMut, Bytes};
use redis::Cmd;

/// The time that stands for none.
pub(super) const NEVER: u64 = (1 << 48) - 1;

const PACK_JOBS: usize = 32;
/// The largest payload and headers of a job in a pack.
pub(super) const PLAIN_BYTES: usize = 1024;
const PACK_BYTES: usize = 8 * 1024;

/// Reads fields from the front of some bytes.
pub(super) struct Reader(pub Bytes);

impl Reader {
    pub(super) fn bytes(&mut self, count: usize) -> Result<Bytes> {
        match count {
            0 => Ok(Bytes::new()),
            _ if count <= self.0.len() => Ok(self.0.split_to(count)),
            _ => Err(Error::damaged("job")),
        }
    }

    pub(super) fn number(&mut self, width: usize) -> Result<u64> {
        let value = number(self.0.get(..width).ok_or_else(|| Error::damaged("job"))?);
        bytes::Buf::advance(&mut self.0, width);
        Ok(value)
    }

    /// Bytes that follow their length.
    fn sized(&mut self, width: usize) -> Result<Bytes> {
        let length = self.number(width)?;
        self.bytes(length as usize)
    }

    /// Reads with `item` until nothing is left.
    pub(super) fn all<T>(
        bytes: Bytes,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut reader = Self(bytes);
        std::iter::from_fn(|| (!reader.0.is_empty()).then(|| item(&mut reader))).collect()
    }
}

fn put_sized(out: &mut Vec<u8>, width: usize, bytes: &[u8]) {
    out.put_uint(bytes.len() as u64, width);
    out.put_slice(bytes);
}

/// The kind and the value, as `resolve` in `queue.lua` takes them.
pub(super) fn due(due: Due) -> (u8, u64) {
    match due {
        Due::Default => (1, 0),
        Due::After(delay) => (2, delay),
        Due::At(time) => (3, time),
        Due::Exactly(time) => (4, time),
    }
}

/// Groups neighbours with one priority and due time. Returns what `send_packs.lua` needs to know
/// of each pack, and the packs' jobs.
pub(super) fn packs(jobs: &[Outgoing]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let mut specs = Vec::new();
    let mut packs = Vec::new();
    for run in jobs.chunk_by(|a, b| (a.priority, a.due) == (b.priority, b.due)) {
        let largest = run.iter().map(|job| 4 + job.headers.len() + job.payload.len()).max();
        let largest = largest.unwrap_or(1);
        for jobs in run.chunks((PACK_BYTES / largest).min(PACK_JOBS)) {
            let (kind, time) = due(jobs[0].due);
            specs.extend([jobs[0].priority as u8, jobs.len() as u8, kind]);
            specs.put_uint(time, 6);
            let mut pack = Vec::with_capacity(jobs.len() * largest);
            for job in jobs {
                put_sized(&mut pack, 2, &job.headers);
                put_sized(&mut pack, 2, &job.payload);
            }
            packs.push(pack);
        }
    }
    (specs, packs)
}

/// Adds the jobs of a pack to `jobs`.
pub(super) fn unpack(pack: Bytes, jobs: &mut Vec<Record>) -> Result<()> {
    let mut pack = Reader(pack);
    let priority = Priority::from_rank(pack.number(1)?);
    let due = pack.number(6)?;
    let last = pack.number(7)?;
    let count = pack.number(1)?;
    let sent_at = pack.number(6)?;
    for serial in (last + 1).saturating_sub(count)..=last {
        let job = pack.sized(2).and_then(|headers| Ok((headers, pack.sized(2)?)));
        let (headers, payload) = job.unwrap_or_else(|_| (DAMAGED, std::mem::take(&mut pack.0)));
        let plain = Record::plain(Handle::Generated { due, serial }, serial, due, sent_at);
        jobs.push(Record { priority, headers, payload, ..plain });
    }
    Ok(())
}

/// Adds a number, or for none an empty argument.
pub(super) fn with_optional(call: &mut Cmd, number: Option<u64>) -> &mut Cmd {
    match number {
        Some(number) => call.arg(number),
        None => call.arg(""),
    }
}

/// Adds a job, as `read_request` in `admit.lua` takes it.
pub(super) fn with_job<'a>(call: &'a mut Cmd, job: &Outgoing) -> &'a mut Cmd {
    let mut out = Vec::with_capacity(128 + job.headers.len());
    put_request(&mut out, job);
    put_new_record(&mut out, job);
    call.arg(out).arg(&job.payload[..])
}

/// What a send asks for, beside its record.
fn put_request(out: &mut Vec<u8>, job: &Outgoing) {
    put_sized(out, 2, &job.handle.as_ref().map(Handle::to_bytes).unwrap_or_default());
    put_sized(out, 1, &job.receipt().as_ref().map(Handle::to_bytes).unwrap_or_default());
    out.put_u8(job.replace.into());
    out.put_u8(job.past.is_some().into());
    out.put_u8(due(job.due).0);
    out.put_u8(job.expires.map_or(0, |expires| due(expires).0));
    out.put_u8(job.ended().map_or(0, |(end, _)| end as u8));
    out.put_uint(job.ended().map_or(0, |(_, at)| at), 6);
}

/// A record with no serial and no payload, whose times are still to be resolved.
pub(super) fn put_new_record(out: &mut Vec<u8>, job: &Outgoing) {
    let no_past = Past::default();
    let past = job.past.as_deref().unwrap_or(&no_past);
    let mut extras = Vec::new();
    if let Some(key) = &past.idempotency_key {
        extras.put_u8(b'i');
        put_sized(&mut extras, 4, key.as_bytes());
    }
    let standing = match past.standing {
        Standing::ByDue => 0,
        Standing::Holding => 1,
        Standing::Returned => 2,
    };
    out.put_uint(0, 7);
    out.put_uint(due(job.due).1, 6);
    out.put_uint(past.sent_at, 6);
    out.put_uint(job.expires.map_or(0, |expires| due(expires).1), 6);
    out.put_u8(job.priority as u8);
    out.put_u8(standing);
    out.put_u8(past.superseded.into());
    out.put_u32(past.attempts);
    out.put_u8(past.lapses.try_into().unwrap_or(u8::MAX));
    out.put_u32(job.payload.len() as u32);
    put_sized(out, 2, job.key.as_deref().unwrap_or_default().as_bytes());
    put_sized(out, 2, &past.errors);
    put_sized(out, 4, &extras);
    put_sized(out, 4, &job.headers);
}

/// Reads what `encode` in `records.lua` wrote.
pub(super) fn record(handle: &[u8], stored: Bytes) -> Result<Record> {
    let mut from = Reader(stored);
    let serial = from.number(7)?;
    let due = from.number(6)?;
    let sent_at = from.number(6)?;
    let mut record = Record::plain(Handle::from_bytes(handle), serial, due, sent_at);
    record.expires = Some(from.number(6)?).filter(|&time| time > 0);
    record.priority = Priority::from_rank(from.number(1)?);
    let standing = from.number(1)?;
    record.cancelled = from.number(1)? == 1;
    record.attempts = from.number(4)? as u32;
    record.lapses = from.number(1)? as u32;
    let size = from.number(4)?;
    let key = from.sized(2)?;
    if !key.is_empty() {
        record.key = Some(String::from_utf8_lossy(&key).into_owned());
        record.standing = match standing {
            1 => Standing::Holding,
            2 => Standing::Returned,
            _ => Standing::ByDue,
        };
    }
    record.errors = from.sized(2)?;
    let extras = from.sized(4)?;
    record.headers = from.sized(4)?;
    record.payload = from.0;
    if record.payload.len() as u64 != size || read_extras(&mut record, extras).is_err() {
        record.headers = DAMAGED;
    }
    Ok(record)
}

fn read_extras(record: &mut Record, extras: Bytes) -> Result<()> {
    let mut from = Reader(extras);
    while !from.0.is_empty() {
        let tag = from.number(1)? as u8;
        let value = from.sized(4)?;
        match tag {
            b'r' => record.rank = Reader(value).number(7)?,
            b'i' => record.idempotency_key = Some(String::from_utf8_lossy(&value).into_owned()),
            _ => {}
        }
    }
    Ok(())
}

/// As `read_wanted` in `act.lua` takes it.
pub(super) fn job_ref(job: &JobRef) -> Vec<u8> {
    let (time, rank) = job.ended.map_or((0, 0), |(_, cursor)| cursor);
    let mut out = vec![job.serial.is_some().into()];
    out.put_uint(job.serial.unwrap_or(0).min(NUMBER_LIMIT), 7);
    out.put_u8(job.ended.map_or(0, |(end, _)| end as u8));
    out.put_uint(time, 6);
    out.put_uint(rank, 7);
    out.extend(job.handle.to_bytes());
    out
}

/// Adds a schedule, as `read_schedule` in `schedules.lua` takes it.
pub(super) fn with_schedule<'a>(call: &'a mut Cmd, schedule: &StoredSchedule) -> &'a mut Cmd {
    call.arg(&schedule.name).arg(&schedule.rule).arg(&schedule.job).arg(schedule.next.min(NEVER))
}

pub(super) fn with_schedule_change<'a>(call: &'a mut Cmd, change: &ScheduleChange) -> &'a mut Cmd {
    match change {
        ScheduleChange::Put(schedule) => with_schedule(call.arg("put"), schedule),
        ScheduleChange::Remove(name) => call.arg("remove").arg(name),
    }
}

/// A lane's `ends`.
pub(super) fn times(times: &[u64]) -> Vec<u8> {
    let mut out = Vec::with_capacity(6 * times.len());
    for &time in times {
        out.put_uint(time.min(LATEST), 6);
    }
    out
}

pub(super) fn tokens(leases: &[u64]) -> Vec<u8> {
    let mut out = Vec::with_capacity(7 * leases.len());
    for &lease in leases {
        out.put_uint(lease, 7);
    }
    out
}

/// One argument for each run of equal verdicts in one lease.
pub(super) fn verdicts(mut settle: Vec<(Token, Verdict)>) -> Vec<Vec<u8>> {
    settle.sort_by_key(|(token, _)| token.lease);
    let argument = |run: &[(Token, Verdict)]| {
        let (kind, wait, text) = match &run[0].1 {
            Verdict::Done => (1, 0, ""),
            Verdict::Retry { wait, error } => (2, *wait, error.as_str()),
            Verdict::Dead { error } => (3, 0, error.as_str()),
            Verdict::Expired => (4, 0, ""),
            Verdict::Snooze { wait, reason } => (5, *wait, &**reason),
            Verdict::Hold { wait, reason } => (6, *wait, &**reason),
            Verdict::Release { started } => (if *started { 7 } else { 8 }, 0, ""),
            Verdict::Assign { key } => (9, 0, key.as_str()),
        };
        let mut out = vec![kind];
        out.put_uint(run[0].0.lease, 7);
        out.put_uint(wait.min(LATEST), 6);
        put_sized(&mut out, 2, Failure::shorten(text.into()).as_bytes());
        for (token, _) in run {
            out.put_u16(token.slot);
        }
        out
    };
    settle.chunk_by(|a, b| a.0.lease == b.0.lease && a.1 == b.1).map(argument).collect()
}
