//! The one call that a consumer makes: it settles, renews and claims.

use super::{Record, Stored};
use crate::model::time::Millis;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub(crate) struct Exchange {
    pub settle: Vec<(Token, Verdict)>,
    /// The serials of leases.
    pub renew: Vec<u64>,
    pub claim: Claim,
    /// The length of a new or renewed lease.
    pub lease: Millis,
    pub worker: Arc<str>,
    /// The document that the caller knows. If it has changed, nothing is claimed.
    pub version: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Claim {
    pub max: usize,
    /// For each job with a key, up to this many more that are due behind it. They come right after
    /// it, and together count as one against the key's limits.
    pub followers: usize,
    /// Whether to take one suspect.
    pub suspect: bool,
    /// A lease for each job rather than one for all.
    pub lease_each: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Exchanged {
    /// The store's time, in microseconds.
    pub now: u64,
    /// Tokens in `settle` whose lease was gone.
    pub stale: Vec<Token>,
    /// For each lease in `renew`: `None` if it is gone, or else its cancelled slots.
    pub renewed: Vec<Option<Vec<u16>>>,
    pub leases: Vec<Lease>,
    /// When a claim is next worth making.
    pub next: Option<Millis>,
    /// The first tick of the queue's schedules.
    pub next_tick: Option<Millis>,
    /// A suspect is due, and was not claimed.
    pub suspects: bool,
    /// The queue's `rate` held back a job that is due.
    pub throttled: bool,
    /// The document, if the caller's version is not the stored one.
    pub config: Option<Stored>,
}

impl Exchanged {
    pub(crate) fn now_millis(&self) -> Millis {
        self.now / 1000
    }
}

#[derive(Debug)]
pub(crate) struct Lease {
    pub serial: u64,
    pub jobs: Vec<Record>,
}

/// The right to settle one claimed job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub lease: u64,
    /// The job's place in its lease, from 0.
    pub slot: u16,
}

/// What becomes of a claimed job. One that was cancelled or has a successor is not put back.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Done,
    /// Costs an attempt, and holds the job's lane.
    Retry {
        wait: Millis,
        error: String,
    },
    /// Costs an attempt.
    Dead {
        error: String,
    },
    Expired,
    /// The `reason`, unless it is empty, is noted among the job's errors. So is a hold's.
    Snooze {
        wait: Millis,
        reason: String,
    },
    /// Holds back the job's whole key, and keeps the job at its front.
    Hold {
        wait: Millis,
        reason: String,
    },
    /// Back to where it was. Only a job that `started` counts against its key's limits.
    Release {
        started: bool,
    },
    /// Back, unstarted, in this lane.
    Assign {
        key: String,
    },
}

impl Verdict {
    /// Whether the job's handler began, so that the attempt counts against its key's limits.
    pub(crate) fn follows_a_start(&self) -> bool {
        !matches!(self, Self::Expired | Self::Assign { .. } | Self::Release { started: false })
    }
}
