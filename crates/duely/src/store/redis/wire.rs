//! The packed bytes that Rust and the scripts exchange. Numbers are big-endian.

use crate::model::id::{Handle, number};
use crate::store::{DAMAGED, Due, Outgoing, Record, Token, Verdict};
use crate::{Error, Priority, Result};
use bytes::{BufMut, Bytes};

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

/// The kind and the value, as `resolve` in `base.lua` takes them.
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
    let (mut specs, mut packs) = (Vec::new(), Vec::new());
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
    let (due, last, count) = (pack.number(6)?, pack.number(7)?, pack.number(1)?);
    let sent_at = pack.number(6)?;
    for serial in (last + 1).saturating_sub(count)..=last {
        let job = pack.sized(2).and_then(|headers| Ok((headers, pack.sized(2)?)));
        let (headers, payload) = job.unwrap_or_else(|_| (DAMAGED, std::mem::take(&mut pack.0)));
        jobs.push(Record {
            handle: Handle::Generated { due, serial },
            serial,
            due,
            sent_at,
            expires: None,
            priority,
            key: None,
            attempts: 0,
            lapses: 0,
            errors: Bytes::new(),
            headers,
            payload,
        });
    }
    Ok(())
}

/// A job but for its payload, as `read_new` in `admit.lua` takes it.
pub(super) fn new_job(job: &Outgoing) -> Vec<u8> {
    let mut out = Vec::with_capacity(128 + job.headers.len());
    let ((due_kind, due_time), (expiry_kind, expiry)) =
        (due(job.due), job.expires.map_or((0, 0), due));
    let past = job.past.as_deref();
    let (state, ended_at) =
        past.and_then(|it| it.ended).map_or((0, 0), |(end, at)| (end as u8, at));
    put_sized(&mut out, 2, &job.handle.as_ref().map(Handle::to_bytes).unwrap_or_default());
    out.extend([job.replace.into(), due_kind, expiry_kind, state]);
    out.put_uint(ended_at, 6);

    out.put_uint(0, 7);
    for time in [due_time, past.map_or(0, |past| past.sent_at), expiry] {
        out.put_uint(time, 6);
    }
    out.extend([job.priority as u8, u8::from(past.is_some_and(|past| past.attempts > 0)), 0]);
    out.put_u32(past.map_or(0, |past| past.attempts));
    out.put_u8(0);
    out.put_u32(job.payload.len() as u32);
    put_sized(&mut out, 2, job.key.as_deref().unwrap_or_default().as_bytes());
    put_sized(&mut out, 2, past.map_or(&[], |past| &past.errors));
    put_sized(&mut out, 4, &[]);
    put_sized(&mut out, 4, &job.headers);
    out
}

/// Reads what `encode` in `records.lua` wrote.
pub(super) fn record(handle: &[u8], record: Bytes) -> Result<Record> {
    let mut from = Reader(record);
    let (serial, due, sent_at) = (from.number(7)?, from.number(6)?, from.number(6)?);
    let (expires, priority, _holds_and_cancelled) =
        (from.number(6)?, from.number(1)?, from.number(2)?);
    let (attempts, lapses, size) = (from.number(4)?, from.number(1)?, from.number(4)?);
    let (key, errors, _successor) = (from.sized(2)?, from.sized(2)?, from.sized(4)?);
    let headers = from.sized(4)?;
    Ok(Record {
        handle: Handle::from_bytes(handle),
        serial,
        due,
        sent_at,
        expires: Some(expires).filter(|&time| time > 0),
        priority: Priority::from_rank(priority),
        key: (!key.is_empty()).then(|| String::from_utf8_lossy(&key).into_owned()),
        attempts: attempts as u32,
        lapses: lapses as u32,
        errors,
        headers: if from.0.len() as u64 == size { headers } else { DAMAGED },
        payload: from.0,
    })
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
        out.put_uint(wait, 6);
        put_sized(&mut out, 2, text.as_bytes());
        run.iter().for_each(|(token, _)| out.put_u16(token.slot));
        out
    };
    settle.chunk_by(|a, b| a.0.lease == b.0.lease && a.1 == b.1).map(argument).collect()
}
