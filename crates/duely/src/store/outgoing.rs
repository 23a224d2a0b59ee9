//! A job on its way into a store, and the store's answer.

use super::{End, MAX_BYTES, MAX_JOBS, Record, Standing};
use crate::model::id::{self, Handle};
use crate::model::time::{Due, Millis};
use crate::{Outcome, Priority};
use bytes::Bytes;

/// A job that passed every check.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    /// `None` asks for a generated one.
    pub handle: Option<Handle>,
    pub replace: bool,
    pub due: Due,
    pub expires: Option<Due>,
    pub priority: Priority,
    pub key: Option<String>,
    pub headers: Bytes,
    pub payload: Bytes,
    pub past: Option<Box<Past>>,
    /// Its id is accepted only once, even after the job has finished.
    pub once: bool,
    /// The sender has declared settings, and the queue's document had this epoch afterwards.
    pub epoch: Option<u64>,
}

impl Outgoing {
    /// A job that is due after the queue's `delay`, and has no option.
    pub(crate) fn new(payload: Bytes) -> Self {
        Self {
            handle: None,
            replace: false,
            due: Due::Default,
            expires: None,
            priority: Priority::Normal,
            key: None,
            headers: Bytes::new(),
            payload,
            past: None,
            once: false,
            epoch: None,
        }
    }

    /// The epoch that a call with these jobs expects.
    pub(crate) fn epoch(jobs: &[Self]) -> Option<u64> {
        jobs.iter().rev().find_map(|job| job.epoch)
    }

    /// How and when it ended, if it is another queue's history.
    pub(crate) fn ended(&self) -> Option<(End, Millis)> {
        self.past.as_ref()?.ended
    }

    /// The handle of the `Spent` record, filed at `LATEST`, that keeps a `once` job from a repeat.
    pub(crate) fn receipt(&self) -> Option<Handle> {
        self.handle.as_ref().filter(|_| self.once).map(id::receipt)
    }

    /// Whether a store can keep it with no index but the due order.
    pub(crate) fn is_plain(&self, max_bytes: usize) -> bool {
        self.handle.is_none()
            && self.key.is_none()
            && self.expires.is_none()
            && self.past.is_none()
            // A plain job's id spells its place, and the time that it was sent is its serial.
            && !matches!(self.due, Due::Exactly(_))
            && self.headers.len() + self.payload.len() <= max_bytes
    }

    /// The job as it is stored at `now`, which is in microseconds, in a queue with this `delay`.
    pub(crate) fn into_record(self, serial: u64, now: u64, delay: Millis) -> Record {
        let due = self.due.resolve(now, delay);
        let handle = self.handle.unwrap_or(Handle::Generated { due, serial });
        let mut record = Record {
            expires: self.expires.map(|expires| expires.resolve(now, 0)),
            priority: self.priority,
            key: self.key,
            headers: self.headers,
            payload: self.payload,
            ..Record::plain(handle, serial, due, now / 1000)
        };
        if let Some(past) = self.past {
            record.sent_at = past.sent_at;
            record.attempts = past.attempts;
            record.lapses = past.lapses;
            record.errors = past.errors.into();
            record.standing = past.standing;
            record.cancelled = past.superseded;
            record.idempotency_key = past.idempotency_key;
        }
        record
    }
}

/// How many jobs from the front fit in one store call.
pub(crate) fn batch_len<'a>(jobs: impl Iterator<Item = &'a Outgoing>) -> usize {
    let mut count = 0;
    let mut work = 0;
    let mut bytes = 0;
    for job in jobs {
        if work >= MAX_JOBS || bytes >= MAX_BYTES {
            break;
        }
        count += 1;
        // A job with a key also joins a lane, which costs the store as much as the job itself.
        work += if job.key.is_some() { 2 } else { 1 };
        bytes += job.payload.len() + job.headers.len();
    }
    count
}

/// The history of a job that comes from another store.
#[derive(Clone, Debug, Default)]
pub(crate) struct Past {
    pub sent_at: Millis,
    /// Attempts that have ended.
    pub attempts: u32,
    pub lapses: u32,
    /// `ByDue` unless the job has a key.
    pub standing: Standing,
    pub idempotency_key: Option<String>,
    /// As [`Failure::encode`](crate::Failure::encode) writes them.
    pub errors: Vec<u8>,
    pub ended: Option<(End, Millis)>,
    /// It is dead, and a later job with its id has succeeded.
    pub superseded: bool,
}

/// The store's answer for one job of a send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Accepted {
    Stored {
        outcome: Outcome,
        due: Millis,
        serial: u64,
    },
    QueueFull,
    KeyFull,
    /// `replace` named another key than the job has.
    OtherKey,
    /// It would expire before it is due.
    ExpiresFirst,
    /// The store has lost the settings that the sender declared. No job of the call was stored.
    Undeclared,
}
