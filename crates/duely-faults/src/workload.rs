//! The queues of a run, and what their jobs carry.

use crate::time::{Micros, PATIENCE, SECOND};
use duely::{Duely, ErrorKind, JobInfo, Queue, Settings};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

pub(crate) const LEASE: Micros = SECOND;
pub(crate) const ATTEMPTS: u32 = 3;
/// The least wait before a retry.
pub(crate) const BACKOFF: Micros = 40_000;

pub(crate) const RATE: [Window; 2] =
    [Window { limit: 40, length: SECOND / 5 }, Window { limit: 200, length: 2 * SECOND }];
pub(crate) const KEY_RATE: Window = Window { limit: 3, length: SECOND / 4 };
pub(crate) const KEY_GAP: Micros = 20_000;

/// At most `limit` in any span of this length.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub limit: usize,
    pub length: Micros,
}

impl Window {
    fn spell(self) -> String {
        format!("{}/{}ms", self.limit, self.length / 1000)
    }
}

/// A run has one queue of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum QueueKind {
    /// Generated ids.
    Plain,
    /// Chosen ids, with history kept for a moment.
    Named,
    /// Keys.
    Keyed,
    /// Keys under `key_rate` and `key_gap`.
    Paced,
    /// Under a `rate`.
    Rated,
    /// Under a `rate` and claimed by hand, which shows the store's own time of each start.
    Polled,
    /// Deep lanes, for the operator's bulk actions.
    Operated,
    /// A backlog that each worker takes one job at a time, for the operator's suspects.
    Busy,
}

impl QueueKind {
    pub(crate) fn all(on_broker: bool) -> &'static [Self] {
        if on_broker {
            return &[Self::Plain];
        }
        &[
            Self::Plain,
            Self::Named,
            Self::Keyed,
            Self::Paced,
            Self::Rated,
            Self::Polled,
            Self::Operated,
            Self::Busy,
        ]
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn queue(self, duely: &Duely) -> Queue<Task> {
        duely.queue(self.name())
    }

    fn settings(self, on_broker: bool) -> Settings {
        let length = Duration::from_micros;
        let common = Settings::new().attempts(ATTEMPTS).backoff(&format!("{}ms", BACKOFF / 1000));
        if on_broker {
            return common;
        }
        let common = common.lease(length(LEASE));
        // Each `capacity` keeps the senders from running far ahead of the workers.
        match self {
            Self::Plain => common.capacity(20_000),
            Self::Named => {
                common.capacity(2000).keep_done(length(SECOND / 5)).dedupe_for(length(SECOND / 2))
            }
            Self::Operated | Self::Busy => common,
            Self::Keyed => common.capacity(4000),
            Self::Paced => {
                common.capacity(1000).key_rate(&KEY_RATE.spell()).key_gap(length(KEY_GAP))
            }
            Self::Rated | Self::Polled => {
                common.capacity(150).rate(&RATE.map(Window::spell).join(","))
            }
        }
    }
}

/// Connects and declares the queues, as soon as the store allows.
pub(crate) async fn connect(url: &str, on_broker: bool) -> duely::Result<Duely> {
    until_answered(async || {
        let duely = Duely::connect(url).await?;
        for kind in QueueKind::all(on_broker) {
            kind.queue(&duely).declare(kind.settings(on_broker)).await?;
        }
        Ok(duely)
    })
    .await
}

/// Repeats a call for as long as a fault keeps the store from answering it.
pub(crate) async fn until_answered<T>(
    mut call: impl AsyncFnMut() -> duely::Result<T>,
) -> duely::Result<T> {
    let began = Instant::now();
    loop {
        match call().await {
            Err(error) if is_outage(&error) && began.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            result => return result,
        }
    }
}

/// Whether an injected fault can explain this error.
pub(crate) fn is_outage(error: &duely::Error) -> bool {
    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Uncertain)
}

/// How many of the job's leases have lapsed since a handler last answered for it.
pub(crate) fn lapses(job: &JobInfo) -> usize {
    job.errors.iter().rev().take_while(|it| it.error.contains("lease lapsed")).count()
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
