//! A job as a store holds it.

use crate::model::codec::Headers;
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::{Failure, Priority};
use bytes::Bytes;

/// After this many lapsed leases a job is suspected of crashing its worker. A worker runs one
/// suspect at a time, so the jobs that were claimed beside the culprit outlive it.
pub(crate) const SUSPECT_LAPSES: u32 = 2;
/// After this many it is dead.
pub(crate) const MAX_LAPSES: u32 = 5;
/// The error that a lapse leaves. `tidy.lua` has its twin.
pub(crate) const LAPSED: &str = "its lease lapsed: the worker crashed, froze or lost the store";

/// A stored job.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub handle: Handle,
    /// Names this record for life.
    pub serial: u64,
    /// Breaks ties between jobs. It is the serial, until the job is moved or revived.
    pub rank: u64,
    pub standing: Standing,
    /// No retry is to follow. If it runs, it has been told to stop. If it is dead, a later job with
    /// its id has succeeded, and so a bulk retry leaves it.
    pub cancelled: bool,
    /// The one that it had in the queue that it was imported from.
    pub idempotency_key: Option<String>,
    pub due: Millis,
    pub sent_at: Millis,
    pub expires: Option<Millis>,
    pub priority: Priority,
    pub key: Option<String>,
    /// Attempts that have ended.
    pub attempts: u32,
    pub lapses: u32,
    pub errors: Bytes,
    pub headers: Bytes,
    pub payload: Bytes,
}

/// What orders a job in its lane. A job with no key stands `ByDue`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    ByDue,
    /// It failed, lapsed or held its key, and stays in front however late it is due.
    Holding,
    /// It was claimed and handed back. It stays in front until it is moved.
    Returned,
}

/// What a store gives as the headers of a job that it cannot read whole.
pub(crate) const DAMAGED: Bytes = Bytes::from_static(b"damaged");

impl Record {
    /// A new job with no key, expiry, headers or payload.
    pub(crate) fn plain(handle: Handle, serial: u64, due: Millis, sent_at: Millis) -> Self {
        Self {
            handle,
            serial,
            rank: serial,
            standing: Standing::ByDue,
            cancelled: false,
            idempotency_key: None,
            due,
            sent_at,
            expires: None,
            priority: Priority::Normal,
            key: None,
            attempts: 0,
            lapses: 0,
            errors: Bytes::new(),
            headers: Bytes::new(),
            payload: Bytes::new(),
        }
    }

    pub(crate) fn has_expired(&self, time: Millis) -> bool {
        self.expires.is_some_and(|expires| expires <= time)
    }

    /// What it adds to a reply.
    pub(crate) fn size(&self) -> usize {
        self.payload.len() + self.headers.len() + self.errors.len()
    }

    pub(crate) fn is_damaged(&self) -> bool {
        !self.headers.is_empty() && serde_json::from_slice::<Headers>(&self.headers).is_err()
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.lapses >= SUSPECT_LAPSES
    }

    pub(crate) fn note_error(&mut self, at: Millis, error: &str, spent_attempt: bool) {
        let mut failures = Failure::decode(&self.errors);
        let at = crate::model::time::from_millis(at);
        failures.push(Failure { at, attempt: self.attempts, error: error.into(), spent_attempt });
        self.errors = Failure::encode(&failures).into();
    }
}

/// How a job ended. Each value is the band that such jobs are filed under.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Dead = 6,
    Done = 7,
    /// Done and out of sight, but its id is still taken for `dedupe_for`.
    Spent = 8,
}

impl End {
    pub(crate) fn from_band(band: u64) -> Option<Self> {
        [Self::Dead, Self::Done, Self::Spent].into_iter().find(|&end| end as u64 == band)
    }
}

/// A position in a section: a time and a rank.
pub(crate) type Cursor = (u64, u64);

/// Before the first job.
pub(crate) const START: Cursor = (0, 0);
