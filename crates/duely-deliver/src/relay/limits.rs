//! The sizes and waits that the relay's parts share.

use std::time::Duration;

/// The most messages in one call to the store or one wait for confirms.
pub(super) const BATCH: usize = 500;
/// The longest wait before trying the broker or the store again.
pub(super) const PAUSE: Duration = Duration::from_secs(1);
