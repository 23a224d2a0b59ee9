//! Counting a queue's jobs.

use super::Queue;
use crate::model::time::{self, from_millis};
use crate::store::{HORIZONS, Tally};
use crate::{JobState, Result};
use serde::Serialize;
use std::time::{Duration, SystemTime};

/// How many jobs a queue has in each state.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Not yet due.
    pub scheduled: u64,
    /// Due, and not yet claimed.
    pub ready: u64,
    /// Claimed.
    pub running: u64,
    /// Dead.
    pub dead: u64,
    /// Done within `keep_done`.
    pub done: u64,
    /// Since when the oldest ready job has been due.
    #[serde(serialize_with = "time::serialize_option")]
    pub oldest_due: Option<SystemTime>,
    /// When the queue's `rate` next allows a start, if it allows none now.
    #[serde(serialize_with = "time::serialize_option")]
    pub throttled_until: Option<SystemTime>,
    /// Whether the queue is paused.
    pub paused: bool,
    /// When these were counted, by the store's clock.
    #[serde(serialize_with = "time::serialize")]
    pub at: SystemTime,
    /// The states that this store cannot count, whose 0 means nothing. RabbitMQ cannot count
    /// scheduled or running jobs.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub uncounted: &'static [JobState],
}

impl Counts {
    /// The count for one state, or `None` if the store cannot know it.
    pub fn of(&self, state: JobState) -> Option<u64> {
        let count = match state {
            JobState::Scheduled => self.scheduled,
            JobState::Ready => self.ready,
            JobState::Running => self.running,
            JobState::Dead => self.dead,
            JobState::Done => self.done,
        };
        (!self.uncounted.contains(&state)).then_some(count)
    }
}

/// One step of a [`Queue::timeline`]: the jobs that fall due after the step before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upcoming {
    /// How long from now the step ends. Zero is for the jobs that are due; the last has no end.
    pub within: Option<Duration>,
    /// How many jobs.
    pub jobs: u64,
}

impl<T> Queue<T> {
    /// Counts the jobs in each state.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// mail.send("welcome").await?;
    /// let counts = mail.stats().await?;
    /// assert_eq!((counts.ready, counts.dead), (1, 0));
    /// # Ok(()) }
    /// ```
    pub async fn stats(&self) -> Result<Counts> {
        let tally = self.tally(1).await?;
        Ok(Counts {
            scheduled: tally.waiting - tally.due_by[0],
            ready: tally.due_by[0],
            running: tally.running,
            dead: tally.dead,
            done: tally.done,
            oldest_due: tally.first_due.filter(|&due| due <= tally.now).map(from_millis),
            throttled_until: tally.throttled_until.map(from_millis),
            paused: tally.paused,
            at: from_millis(tally.now),
            uncounted: self.broker()?.map_or(&[], |_| &[JobState::Scheduled, JobState::Running]),
        })
    }

    /// Counts the waiting jobs by when they fall due: now, and then in steps that end 1m, 10m,
    /// 1h, 6h, 1d, 7d and 30d from now. The last step, with no end, has all the later ones.
    pub async fn timeline(&self) -> Result<Vec<Upcoming>> {
        self.catalog("a timeline")?;
        let tally = self.tally(HORIZONS.len()).await?;
        let ends = HORIZONS.into_iter().map(|end| Some(Duration::from_millis(end))).chain([None]);
        let totals = tally.due_by.into_iter().chain([tally.waiting]);
        let mut steps = Vec::new();
        let mut before = 0;
        for (within, total) in ends.zip(totals) {
            steps.push(Upcoming { within, jobs: total - before });
            before = total;
        }
        Ok(steps)
    }

    async fn tally(&self, horizons: usize) -> Result<Tally> {
        loop {
            let tally = self.store()?.tally(self.name(), horizons).await?;
            if !tally.untidy {
                return Ok(tally);
            }
        }
    }
}
