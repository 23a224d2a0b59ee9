//! The jobs that were sent under a [`Harness`](crate::testing::Harness).

use crate::JobInfo;
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<JobInfo>>>);

impl Journal {
    pub(crate) fn add(&self, job: JobInfo) {
        self.0.lock().push(job);
    }

    pub(crate) fn of(&self, queue: &str) -> Vec<JobInfo> {
        self.0.lock().iter().filter(|job| job.queue == queue).cloned().collect()
    }
}
