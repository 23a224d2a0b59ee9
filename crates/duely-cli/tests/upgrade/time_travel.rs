//! Today's library on a clock that the test moves, so that leases and limits can last for hours.

use crate::store::Store;
use duely::testing::Clock;
use duely::{Duely, Queue, Settle};
use std::time::{Duration, SystemTime};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Traveller {
    pub duely: Duely,
    pub clock: Clock,
}

impl Traveller {
    /// Its clock starts just after all that has happened so far.
    pub(crate) async fn connect(store: &Store) -> Self {
        let clock = Clock::at(SystemTime::now() + Duration::from_secs(1));
        Self { duely: clock.connect(&store.url).await.unwrap(), clock }
    }

    pub(crate) fn queue(&self, name: &str) -> Queue<String> {
        self.duely.queue(name)
    }

    /// Finishes every job that can start now, and returns their payloads in that order.
    pub(crate) async fn drain(&self, name: &str) -> Vec<String> {
        let queue = self.queue(name);
        let mut payloads = Vec::new();
        loop {
            let claimed = queue.claim(500, Duration::ZERO).await.unwrap();
            if claimed.is_empty() {
                return payloads;
            }
            queue.settle(claimed.iter().map(|it| (&it.token, Settle::Done))).await.unwrap();
            for job in claimed.into_iter().map(|it| it.job) {
                assert!(job.due <= self.clock.now(), "{job:?} ran early");
                payloads.push(job.decode().unwrap());
            }
        }
    }
}

pub(crate) fn sorted(mut payloads: Vec<String>) -> Vec<String> {
    payloads.sort();
    payloads
}
