//! Reads what the scripts answer. Each script's header says what its parts are.

use super::wire::{self, NEVER, Reader};
use crate::store::{Accepted, Exchanged, Lease, Stored, Tally, Token};
use crate::{Error, Outcome, Result};
use bytes::Bytes;
use redis::{FromRedisValue, Value};

pub(super) fn parse<T: FromRedisValue>(value: Value) -> Result<T> {
    // The cause would quote the reply, and so payloads.
    T::from_redis_value(value).map_err(|_| Error::damaged("key"))
}

pub(super) fn accepted(reply: Vec<u8>) -> Result<Vec<Accepted>> {
    Reader::all(reply.into(), |from| {
        let (code, due, serial) = (from.number(1)?, from.number(6)?, from.number(7)?);
        let stored = |outcome| Accepted::Stored { outcome, due, serial };
        Ok(match code {
            1 => stored(Outcome::Created),
            2 => stored(Outcome::Kept),
            3 => stored(Outcome::Replaced),
            4 => Accepted::QueueFull,
            5 => Accepted::KeyFull,
            _ => Accepted::OtherKey,
        })
    })
}

type ExchangeReply = (Vec<u8>, Vec<Vec<u8>>, Vec<Vec<Value>>, u64, bool, bool, Vec<(u64, String)>);

pub(super) fn exchanged(now: u64, reply: ExchangeReply) -> Result<Exchanged> {
    let (stale, marks, leases, next, suspects, throttled, mut config) = reply;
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
        next: Some(next).filter(|&next| next < NEVER),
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
    let (serial, mut jobs) = (crate::model::id::number(&next()?.unwrap_or_default()), Vec::new());
    while let Some(member) = next()? {
        match member.get(14..) {
            Some([0, handle @ ..]) => jobs.push(wire::record(handle, next()?.unwrap_or_default())?),
            _ => wire::unpack(member, &mut jobs)?,
        }
    }
    Ok(Lease { serial, jobs })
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
        first_due: Some(first_due).filter(|&due| due < NEVER),
        throttled_until: Some(next_start).filter(|&start| start > 0),
        paused,
        untidy,
    }
}
