//! A broker has no clock or counter for its clients, so each process uses its own.

use crate::model::time::{Millis, system_micros};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(super) use crate::model::time::system_millis as now;

pub(super) fn instant(time: Millis) -> Instant {
    Instant::now() + Duration::from_micros((time * 1000).saturating_sub(system_micros()))
}

/// Counts from a random start, so that two processes are most unlikely to give the same number.
pub(super) fn serial() -> u64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| fastrand::u64(1..1 << 52).into());
    NEXT.fetch_add(1, Relaxed)
}
