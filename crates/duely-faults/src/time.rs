//! Times in the history, and how long things last.

use fastrand::Rng;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A time since 1970, or a length. The stores run on this host, so they share its clock.
pub(crate) type Micros = u64;
pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const HOUR: Micros = 3600 * SECOND;
pub(crate) const DAY: Micros = 24 * HOUR;

/// The longest wait for anything that should happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn micros(time: SystemTime) -> Micros {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as Micros)
}

pub(crate) fn now() -> Micros {
    micros(SystemTime::now())
}

/// How long a fault lasts: mostly a moment, and sometimes longer than a lease.
pub(crate) fn fault_length(rng: &mut Rng) -> Duration {
    let millis = if rng.u32(..3) == 0 { 1000..1600 } else { 20..400 };
    Duration::from_millis(rng.u64(millis))
}
