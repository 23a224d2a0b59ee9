//! Tests with no server and no sleep.
//!
//! ```
//! use duely::{Job, Listener, testing::Harness};
//! use std::time::Duration;
//!
//! # #[tokio::main] async fn main() -> duely::Result<()> {
//! let mut test = Harness::new().await?;
//! let duely = test.duely().clone();
//! let mail = duely.queue::<String>("mail");
//! test.start(duely.worker().listen(Listener::new("mail", |_: Job<String>| async {}))).await?;
//!
//! mail.send("your trial ends").after(Duration::from_secs(86_400)).await?;
//! test.assert_sent(&mail, "your trial ends");
//! assert_eq!(test.advance(Duration::from_secs(86_399)).await?, 0);
//! assert_eq!(test.advance(Duration::from_secs(1)).await?, 1);
//! # Ok(()) }
//! ```

pub use crate::model::clock::Clock;

use crate::client::connection::Journal;
use crate::model::time::{LATEST, Millis, Rfc3339, from_millis, millis};
use crate::worker::Pump;
use crate::{Duely, JobInfo, Payload, Queue, Result, Worker};
use futures_util::future::try_join_all;
use std::fmt;
use std::time::{Duration, SystemTime};

impl Clock {
    /// Connects to any store but RabbitMQ, and has it keep this clock's time.
    pub async fn connect(&self, url: impl AsRef<str>) -> Result<Duely> {
        Duely::open(url.as_ref(), Some(self.clone()), None).await
    }
}

/// An in-memory store on a [`Clock`], and workers that run only when the test says so.
///
/// The [module](self) has an example.
pub struct Harness {
    duely: Duely,
    clock: Clock,
    journal: Journal,
    pumps: Vec<Pump>,
}

impl Harness {
    /// An empty store, with its clock at the start of the present second.
    pub async fn new() -> Result<Self> {
        Self::at(Clock::default().now()).await
    }

    /// An empty store, with its clock at this time.
    pub async fn at(time: SystemTime) -> Result<Self> {
        let clock = Clock::at(time);
        let journal = Journal::default();
        let duely = Duely::open("memory://", Some(clock.clone()), Some(journal.clone())).await?;
        Ok(Self { duely, clock, journal, pumps: Vec::new() })
    }

    /// The connection to hand to the code under test.
    pub fn duely(&self) -> &Duely {
        &self.duely
    }

    /// The store's clock.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Starts a worker: its listeners declare their queues, and its `on_start` runs.
    pub async fn start(&mut self, worker: Worker) -> Result<()> {
        self.pumps.extend(worker.start().await?);
        Ok(())
    }

    /// Runs every job that is due, and those that they send for now. Returns how many ran.
    pub async fn run_due(&mut self) -> Result<u64> {
        self.advance(Duration::ZERO).await
    }

    /// Moves the clock forward, stopping at each time when something is due to run it. Returns
    /// how many jobs ran, counting each attempt.
    pub async fn advance(&mut self, by: Duration) -> Result<u64> {
        let end = self.clock.millis().saturating_add(millis(by)).min(LATEST);
        let mut total = 0;
        loop {
            let rounds = try_join_all(self.pumps.iter_mut().map(Pump::run_until_idle)).await?;
            let ran: u64 = rounds.iter().map(|round| round.ran).sum();
            total += ran;
            // A handler may have sent to a queue whose round had already ended.
            if ran > 0 {
                continue;
            }
            if self.clock.millis() >= end {
                return Ok(total);
            }
            let next = rounds.iter().filter_map(|round| round.next).fold(end, Millis::min);
            self.clock.set(from_millis(next.max(self.clock.millis() + 1)));
        }
    }

    /// Every job that was sent to this queue, as it was then, whether or not it has run since.
    pub fn sent<T>(&self, queue: &Queue<T>) -> Vec<JobInfo> {
        self.journal.of(queue.name())
    }

    /// Returns the latest job that was sent to this queue with this payload.
    ///
    /// # Panics
    /// If there is none, listing what was sent.
    #[track_caller]
    pub fn assert_sent<T>(&self, queue: &Queue<T>, payload: impl Payload<T>) -> JobInfo {
        let payload = payload.encode().expect("the expected payload cannot be encoded");
        let digest = |payload: &[u8]| crate::model::id::unique(None, payload);
        let sent = self.sent(queue);
        match sent.iter().rfind(|job| digest(&job.payload) == digest(&payload)) {
            Some(job) => job.clone(),
            None => panic!(
                "{} was not sent to queue `{}`; {}",
                String::from_utf8_lossy(&payload),
                queue.name(),
                describe(&sent)
            ),
        }
    }

    /// Checks that no job was sent to this queue.
    ///
    /// # Panics
    /// If any was, listing them.
    #[track_caller]
    pub fn assert_nothing_sent<T>(&self, queue: &Queue<T>) {
        let sent = self.sent(queue);
        let name = queue.name();
        assert!(sent.is_empty(), "expected no jobs in queue `{name}`; {}", describe(&sent));
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("clock", &self.clock).finish_non_exhaustive()
    }
}

fn describe(jobs: &[JobInfo]) -> String {
    let line = |job: &JobInfo| {
        format!(
            "\n  {} due {}: {}",
            job.id,
            Rfc3339(job.due),
            String::from_utf8_lossy(&job.payload)
        )
    };
    format!("found {}{}", jobs.len(), jobs.iter().map(line).collect::<String>())
}
