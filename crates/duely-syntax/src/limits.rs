//! The limits that both the library and `#[listener]` apply.

use std::time::Duration;

/// The most jobs in one call of a handler.
pub const MAX_BATCH: u32 = 1000;

/// The most attempts in one window of a `key_rate`. A key remembers the end of each.
pub const MAX_KEY_RATE: u32 = 10_000;

/// The shortest `lease`, which must outlast the round trip that renews it.
pub const MIN_LEASE: Duration = Duration::from_millis(100);

/// The shortest `timeout`.
pub const MIN_TIMEOUT: Duration = Duration::from_millis(1);
