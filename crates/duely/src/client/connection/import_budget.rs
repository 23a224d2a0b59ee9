//! The memory that a connection's imports share.

use crate::store::MAX_BYTES;
use tokio::sync::{Semaphore, SemaphorePermit};

/// One import holds up to three batches: it fills one, one waits, and one is being stored. This
/// lets two run at full speed, which is enough to keep a store busy.
const BUDGET: usize = 8 * MAX_BYTES;

/// Bounds the bytes of the rows that imports have read, and that the store does not have yet.
pub(crate) struct ImportBudget(Semaphore);

/// Some bytes of the budget. Dropping it gives them back.
pub(crate) type Share<'a> = SemaphorePermit<'a>;

impl ImportBudget {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(BUDGET))
    }

    /// `None` if these bytes are not free, or other imports already wait for theirs.
    pub(crate) fn try_take(&self, bytes: usize) -> Option<Share<'_>> {
        self.0.try_acquire_many(permits(bytes)).ok()
    }

    /// Waits in line for these bytes. The caller must first have handed all its shares on to be
    /// stored, or imports could wait for each other for ever.
    pub(crate) async fn take(&self, bytes: usize) -> Share<'_> {
        self.0.acquire_many(permits(bytes)).await.expect("the semaphore is never closed")
    }
}

/// A row that is larger than the whole budget takes all of it, and so is stored alone.
fn permits(bytes: usize) -> u32 {
    bytes.min(BUDGET) as u32
}
