//! What crosses the seam on the way to and from a worker.

use crate::codec::{Headers, encode_headers};
use crate::id::Handle;
use crate::time::{LATEST, Millis};
use crate::{Outcome, Priority};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The most jobs in one store call, so that no call holds the store for long.
pub(crate) const MAX_JOBS: usize = 1000;
/// The payload bytes at which a call takes no further job.
pub(crate) const MAX_BYTES: usize = 2 << 20;
/// After this many lapsed leases a job is suspected of crashing its worker. A worker runs one
/// suspect at a time, so the jobs that were claimed beside the culprit outlive it.
pub(crate) const SUSPECT_LAPSES: u32 = 2;
/// After this many it is dead.
pub(crate) const MAX_LAPSES: u32 = 5;

/// How many jobs from the front fit in one store call.
pub(crate) fn batch_len<'a>(jobs: impl Iterator<Item = &'a Outgoing>) -> usize {
    let mut bytes = 0;
    let fits = |job: &&Outgoing| {
        let room = bytes < MAX_BYTES;
        bytes += job.payload.len() + job.headers.len();
        room
    };
    jobs.take(MAX_JOBS).take_while(fits).count()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    /// After the queue's `delay`.
    Default,
    After(Millis),
    /// A past time means now.
    At(Millis),
    /// Even if that is past.
    Exactly(Millis),
}

impl Due {
    /// The time that this means at `now`, which is in microseconds. A delay starts at the next
    /// whole millisecond, or it could end a fraction early.
    pub(crate) fn resolve(self, now: u64, default_delay: Millis) -> Millis {
        match self {
            Self::Default => Self::After(default_delay).resolve(now, 0),
            Self::After(0) => now / 1000,
            Self::After(delay) => now.div_ceil(1000).saturating_add(delay).min(LATEST),
            Self::At(time) => time.max(now / 1000),
            Self::Exactly(time) => time,
        }
    }
}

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
        (self.handle.is_none()
            && self.key.is_none()
            && self.expires.is_none()
            && self.past.is_none())
            && self.headers.len() + self.payload.len() <= max_bytes
    }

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

/// How a job ended.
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

/// A stored job.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub handle: Handle,
    pub serial: u64,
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

/// What a store gives as the headers of a job that it cannot read whole.
pub(crate) const DAMAGED: Bytes = Bytes::from_static(b"damaged");

impl Record {
    pub(crate) fn is_damaged(&self) -> bool {
        !self.headers.is_empty() && serde_json::from_slice::<Headers>(&self.headers).is_err()
    }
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
    Snooze {
        wait: Millis,
    },
    /// Holds back the job's whole key, and keeps the job at its front.
    Hold {
        wait: Millis,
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Exchange {
    pub settle: Vec<(Token, Verdict)>,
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
    /// A suspect is due.
    pub suspects: bool,
    /// The queue's `rate` held back a job that is due.
    pub throttled: bool,
    /// The document, if the caller's version is not the stored one.
    pub config: Option<Stored>,
}

#[derive(Debug)]
pub(crate) struct Lease {
    pub serial: u64,
    pub jobs: Vec<Record>,
}

/// A queue's document, which stores do not read. Version 0 means that there is none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stored {
    pub version: u64,
    pub document: String,
}

#[derive(Debug)]
pub(crate) struct Swap {
    pub expected: u64,
    pub new: Stored,
    pub rules: Rules,
    /// The limits on keys changed, so those that wait must be looked at again.
    pub reopen_keys: bool,
    /// Ticks of schedules. No capacity refuses them.
    pub jobs: Vec<Outgoing>,
}

/// The settings that a store itself obeys. Zero means off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub delay: Millis,
    pub rate: Vec<Window>,
    pub capacity: u64,
    pub key_rate: Vec<Window>,
    pub key_gap: Millis,
    pub key_capacity: u64,
    pub keep_done: Millis,
    pub dedupe_for: Millis,
    pub paused: bool,
}

/// At most this many in any span of this length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window(pub u64, pub Millis);

/// The times from now by which waiting jobs are counted: now, 1m, 10m, 1h, 6h, 1d, 7d and 30d.
pub(crate) const HORIZONS: [Millis; 8] =
    [0, 60_000, 600_000, 3_600_000, 21_600_000, 86_400_000, 604_800_000, 2_592_000_000];

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub now: Millis,
    pub waiting: u64,
    /// For each horizon that was asked for, the waiting jobs that are due by then.
    pub due_by: Vec<u64>,
    pub running: u64,
    pub dead: u64,
    pub done: u64,
    /// The earliest due time of a waiting job.
    pub first_due: Option<Millis>,
    /// When the queue's `rate` next allows a start, if not now.
    pub throttled_until: Option<Millis>,
    pub paused: bool,
    /// Expired jobs or lapsed leases are still being cleared: ask again.
    pub untidy: bool,
}
