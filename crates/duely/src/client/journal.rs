//! The jobs that were sent under a [`Harness`](crate::testing::Harness).

use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::store::{Due, Outgoing, Status};
use crate::{JobInfo, Outcome, Queue};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<JobInfo>>>);

impl Journal {
    pub(crate) fn note<T>(
        &self,
        queue: &Queue<T>,
        job: &Outgoing,
        outcome: Outcome,
        due: Millis,
        serial: u64,
    ) {
        let Some(now) = queue.duely().clock().map(Clock::millis) else { return };
        if outcome == Outcome::Kept {
            return;
        }
        let job = Outgoing { due: Due::Exactly(due), past: None, ..job.clone() };
        let record = job.into_record(serial, now * 1000, 0);
        self.0.lock().push(queue.info(record, Status::Waiting, now));
    }

    pub(crate) fn of(&self, queue: &str) -> Vec<JobInfo> {
        self.0.lock().iter().filter(|job| job.queue == queue).cloned().collect()
    }
}
