//! A store's count of one queue.

use crate::model::time::Millis;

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
