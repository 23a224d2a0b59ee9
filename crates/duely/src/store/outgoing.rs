//! A job on its way into a store, and the store's answer.

use super::{End, MAX_BYTES, MAX_JOBS, Record};
use crate::model::codec::{Headers, encode_headers};
use crate::model::id::Handle;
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
}

impl Outgoing {
    /// Whether a store can keep it with no index but the due order.
    pub(crate) fn is_plain(&self, max_bytes: usize) -> bool {
        self.handle.is_none()
            && self.key.is_none()
            && self.expires.is_none()
            && self.past.is_none()
            && self.headers.len() + self.payload.len() <= max_bytes
    }

    /// The job as it is stored at `now`, which is in microseconds, in a queue with this `delay`.
    pub(crate) fn into_record(self, serial: u64, now: u64, delay: Millis) -> Record {
        let due = self.due.resolve(now, delay);
        let (sent_at, attempts, errors) = match self.past {
            Some(past) => (past.sent_at, past.attempts, past.errors.into()),
            None => (now / 1000, 0, Bytes::new()),
        };
        Record {
            handle: self.handle.unwrap_or(Handle::Generated { due, serial }),
            serial,
            due,
            sent_at,
            expires: self.expires.map(|expires| expires.resolve(now, 0)),
            priority: self.priority,
            key: self.key,
            attempts,
            lapses: 0,
            errors,
            headers: self.headers,
            payload: self.payload,
        }
    }

    /// The job for one tick of a schedule.
    pub(crate) fn tick(
        due: Millis,
        key: Option<String>,
        headers: &Headers,
        payload: Bytes,
    ) -> Self {
        Self {
            handle: None,
            replace: false,
            due: Due::Exactly(due),
            expires: None,
            priority: Priority::Normal,
            key,
            headers: encode_headers(headers),
            payload,
            past: None,
        }
    }
}

/// How many jobs from the front fit in one store call.
pub(crate) fn batch_len<'a>(jobs: impl Iterator<Item = &'a Outgoing>) -> usize {
    let (mut work, mut bytes) = (0, 0);
    let fits = |job: &&Outgoing| {
        let room = work < MAX_JOBS && bytes < MAX_BYTES;
        // Joining a lane is as much work again.
        work += 1 + usize::from(job.key.is_some());
        bytes += job.payload.len() + job.headers.len();
        room
    };
    jobs.take_while(fits).count()
}

/// The history of a job that comes from another store.
#[derive(Clone, Debug)]
pub(crate) struct Past {
    pub sent_at: Millis,
    /// Attempts that have ended.
    pub attempts: u32,
    /// As [`Failure::encode`](crate::Failure::encode) writes them.
    pub errors: Vec<u8>,
    pub ended: Option<(End, Millis)>,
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
}
