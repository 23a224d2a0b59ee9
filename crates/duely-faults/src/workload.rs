//! The queues of a run, and what their jobs carry.

use crate::history::{Micros, SECOND};
use duely::{Duely, Queue, Settings};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(crate) const LEASE: Micros = SECOND;
pub(crate) const ATTEMPTS: u32 = 3;
/// The least wait before a retry.
pub(crate) const BACKOFF: Micros = 40_000;

/// At most this many in any span of this length.
pub(crate) type Window = (usize, Micros);
pub(crate) const RATE: [Window; 2] = [(40, SECOND / 5), (200, 2 * SECOND)];
pub(crate) const KEY_RATE: Window = (3, SECOND / 4);
pub(crate) const KEY_GAP: Micros = 20_000;

/// A queue of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Line {
    /// Generated ids.
    Plain,
    /// Chosen ids, with history kept for a moment.
    Named,
    /// Keys.
    Lanes,
    /// Keys under `key_rate` and `key_gap`.
    Paced,
    /// Under a `rate`.
    Rated,
    /// Under a `rate` and claimed by hand, which shows the store's own time of each start.
    Polled,
}

impl Line {
    pub(crate) fn all(on_broker: bool) -> &'static [Self] {
        match on_broker {
            true => &[Self::Plain],
            false => {
                &[Self::Plain, Self::Named, Self::Lanes, Self::Paced, Self::Rated, Self::Polled]
            }
        }
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn queue(self, duely: &Duely) -> Queue<Task> {
        duely.queue(self.name())
    }

    /// Each `capacity` keeps the senders from running far ahead of the workers.
    pub(crate) fn settings(self, on_broker: bool) -> Settings {
        let length = Duration::from_micros;
        let rate = |(limit, span): Window| format!("{limit}/{}ms", span / 1000);
        let all = Settings::new().attempts(ATTEMPTS).backoff(&format!("{}ms", BACKOFF / 1000));
        let leased = all.clone().lease(length(LEASE));
        match self {
            _ if on_broker => all,
            Self::Plain => leased.capacity(20_000),
            Self::Named => {
                leased.capacity(2000).keep_done(length(SECOND / 5)).dedupe_for(length(SECOND / 2))
            }
            Self::Lanes => leased.capacity(4000),
            Self::Paced => leased.capacity(1000).key_rate(&rate(KEY_RATE)).key_gap(length(KEY_GAP)),
            Self::Rated | Self::Polled => leased.capacity(150).rate(&RATE.map(rate).join(",")),
        }
    }
}

/// A job's payload.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    /// Unique in the run, and rising within one sender.
    pub job: u64,
    /// The first job that had its id.
    pub first: u64,
    pub not_before: Micros,
    /// How many attempts fail.
    pub failures: u32,
    pub takes_ms: u64,
    pub filler: String,
}

/// Mostly short, and now and then too long for a store to keep inline.
pub(crate) fn filler(job: u64) -> String {
    format!("{job}é").repeat(if job.is_multiple_of(101) { 300 } else { 1 })
}
