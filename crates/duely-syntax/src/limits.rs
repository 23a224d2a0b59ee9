//! The limits that both the library and `#[listener]` apply.

/// The most jobs in one call of a handler.
pub const MAX_BATCH: u32 = 1000;
