//! Reads what the scripts answer. Each script's header says what its parts are.

use super::wire::{self, NEVER, Reader};
use crate::store::{Accepted, Acted, End, Exchanged, Found, Lease, Listed, Status, Stored};
use crate::store::{Cursor, Tally, Token};
use crate::{Error, Outcome, Result};
use bytes::Bytes;
use redis::{FromRedisValue, Value};

pub(super) fn parse<T: FromRedisValue>(value: Value) -> Result<T> {
    // The cause would quote the reply, and so payloads.
    T::from_redis_value(value).map_err(|_| Error::damaged("key"))
}

pub(super) fn accepted(reply: Vec<u8>) -> Result<Vec<Accepted>> {
    Reader::all(reply.into(), |from| {
        let code = from.number(1)?;
        let due = from.number(6)?;
        let serial = from.number(7)?;
        let stored = |outcome| Accepted::Stored { outcome, due, serial };
        Ok(match code {
            1 => stored(Outcome::Created),
            2 => stored(Outcome::Kept),
            3 => stored(Outcome::Replaced),
            4 => Accepted::QueueFull,
            5 => Accepted::KeyFull,
            6 => Accepted::OtherKey,
            7 => Accepted::ExpiresFirst,
            _ => Accepted::Undeclared,
        })
    })
}

pub(super) fn acted(reply: Vec<u8>) -> Result<Vec<Acted>> {
    Reader::all(reply.into(), |from| {
        let code = from.number(1)?;
        let due = from.number(6)?;
        Ok(match code {
            1 => Acted::Done(due),
            2 => Acted::Stopped,
            3 => Acted::Running,
            4 => Acted::NotFound,
            5 => Acted::Taken,
            6 => Acted::Superseded,
            _ => Acted::ExpiresFirst,
        })
    })
}

/// A time, unless it is the one that stands for none.
pub(super) fn time(time: u64) -> Option<u64> {
    Some(time).filter(|&time| time < NEVER)
}

type ExchangeReply =
    (Vec<u8>, Vec<Vec<u8>>, Vec<Vec<Value>>, u64, u64, bool, bool, Vec<(u64, String)>);

pub(super) fn exchanged(now: u64, reply: ExchangeReply) -> Result<Exchanged> {
    let (stale, marks, leases, next, next_tick, suspects, throttled, mut config) = reply;
    let token =
        |from: &mut Reader| Ok(Token { lease: from.number(7)?, slot: from.number(2)? as u16 });
    let cancelled = |marks: Vec<u8>| {
        let slots = (0..).zip(&marks).filter(|(_, mark)| **mark == b'c').map(|(slot, _)| slot);
        (!marks.is_empty()).then(|| slots.collect())
    };
    Ok(Exchanged {
        now,
        stale: Reader::all(stale.into(), token)?,
        renewed: marks.into_iter().map(cancelled).collect(),
        leases: leases.into_iter().map(lease).collect::<Result<_>>()?,
        next: time(next),
        next_tick: time(next_tick),
        suspects,
        throttled,
        config: config.pop().map(|(version, document)| Stored { version, document }),
    })
}

/// Reads a token, and then packs and pointers, each pointer followed by its record.
fn lease(parts: Vec<Value>) -> Result<Lease> {
    let whole = |part| match part {
        Value::Array(_) => parse::<[Vec<u8>; 2]>(part).map(|pieces| pieces.concat()),
        _ => parse(part),
    };
    let mut parts = parts.into_iter().map(|part| whole(part).map(Bytes::from));
    let mut next = || parts.next().transpose();
    let serial = crate::model::id::number(&next()?.unwrap_or_default());
    let mut jobs = Vec::new();
    while let Some(member) = next()? {
        match member.get(14..) {
            Some([0, handle @ ..]) => jobs.push(wire::record(handle, next()?.unwrap_or_default())?),
            _ => wire::unpack(member, &mut jobs)?,
        }
    }
    Ok(Lease { serial, jobs })
}

type ScanReply = (bool, Vec<(Vec<u8>, String, Vec<u8>, Vec<u8>)>);

/// A pack can hold jobs from before `after`, and more than `limit`. Those are left out.
pub(super) fn found(now: u64, reply: ScanReply, after: Cursor, limit: usize) -> Result<Found> {
    let (more, rows) = reply;
    let mut jobs = Vec::new();
    for (place, worker, handle, stored) in rows {
        let mut place = Reader(place.into());
        let status = place.number(1)?;
        let time = place.number(7)?;
        let rank = place.number(7)?;
        if handle.is_empty() {
            let mut records = Vec::new();
            wire::unpack(stored.into(), &mut records)?;
            for record in records {
                let cursor = (time, record.rank);
                if cursor > after {
                    jobs.push(Listed { record, status: Status::Waiting, cursor });
                }
            }
            continue;
        }
        let status = match End::from_band(status) {
            Some(end) => Status::Ended(end, time),
            None if status == 1 => Status::Running { worker },
            None => Status::Waiting,
        };
        let record = wire::record(&handle, stored.into())?;
        jobs.push(Listed { record, status, cursor: (time, rank) });
    }
    jobs.truncate(limit);
    Ok(Found { now: now / 1000, jobs, more })
}

type TallyReply = (Vec<u64>, u64, u64, u64, u64, u64, u64, bool, bool);

pub(super) fn tally(now: u64, reply: TallyReply) -> Tally {
    let (due_by, waiting, running, dead, done, first_due, next_start, paused, untidy) = reply;
    Tally {
        now: now / 1000,
        waiting,
        due_by,
        running,
        dead,
        done,
        first_due: time(first_due),
        throttled_until: Some(next_start).filter(|&start| start > 0),
        paused,
        untidy,
    }
}
