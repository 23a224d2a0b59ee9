//! Bounding what one load of due jobs brings into memory.

use super::rows::JobRow;
use crate::store::MAX_BYTES;

/// What the jobs that are loaded with their payloads may still add up to.
pub(crate) struct Budget {
    pub jobs: usize,
    bytes: usize,
}

impl Budget {
    pub(crate) fn of(jobs: usize) -> Self {
        Self { jobs, bytes: MAX_BYTES }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.jobs == 0 || self.bytes == 0
    }

    pub(crate) fn spend(&mut self, job: &JobRow) {
        self.jobs -= 1;
        self.bytes = self.bytes.saturating_sub(job.record.size());
    }
}
