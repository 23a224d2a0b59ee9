//! What every scenario of the operator uses.

use crate::history::{Event, Log};
use crate::time::{Micros, PATIENCE, micros, now};
use crate::workload::{Task, filler, is_outage, until_answered};
use anyhow::{Result, ensure};
use duely::{Duely, NewJob, Queue, Sent};
use fastrand::Rng;
use std::time::{Duration, Instant};

pub(super) struct Operator<'a> {
    pub duely: Duely,
    pub log: &'a Log,
    pub rng: Rng,
    /// The number of its last job. Those of the senders are far higher.
    last_job: u64,
}

/// A job that the store has accepted from the operator.
pub(super) struct Stored {
    pub job: u64,
    pub sent: Sent,
}

impl<'a> Operator<'a> {
    pub(super) fn new(duely: Duely, log: &'a Log, rng: Rng) -> Self {
        Self { duely, log, rng, last_job: 0 }
    }

    /// A job that succeeds at once, and may start `delay` from now.
    pub(super) fn task(&mut self, delay: Micros) -> Task {
        self.last_job += 1;
        let job = self.last_job;
        Task {
            job,
            first: job,
            not_before: now() + delay,
            failures: 0,
            takes_ms: 0,
            filler: filler(job),
        }
    }

    /// Sends the tasks in order, and writes that down. Gives `None` if a fault got in the way.
    pub(super) async fn send_all(
        &self,
        queue: &Queue<Task>,
        tasks: Vec<Task>,
        options: impl Fn(&Task, NewJob<Task>) -> NewJob<Task>,
    ) -> Result<Option<Vec<Stored>>> {
        let jobs: Vec<_> = tasks.iter().map(|task| options(task, NewJob::new(task))).collect();
        let answers = match queue.send_all(jobs).await {
            Ok(answers) => answers,
            Err(error) if is_outage(&error) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let stored = tasks.iter().zip(answers).map(|(task, sent)| Stored { job: task.job, sent });
        let stored: Vec<_> = stored.collect();
        let at = now();
        self.log.write(stored.iter().map(|it| Event::Accepted {
            job: it.job,
            call: stored[0].job,
            due: micros(it.sent.due),
            expires: false,
            at,
        }));
        Ok(Some(stored))
    }

    /// Writes down that these jobs may be removed at any time from now on.
    pub(super) fn give_up_on<'s>(&self, jobs: impl IntoIterator<Item = &'s Stored>) {
        self.log.write(jobs.into_iter().map(|it| Event::Withdrawing { job: it.job }));
    }
}

/// Asks the store until the answer is yes.
pub(super) async fn wait_until(
    what: &str,
    mut condition: impl AsyncFnMut() -> duely::Result<bool>,
) -> Result<()> {
    let began = Instant::now();
    while !until_answered(&mut condition).await? {
        ensure!(began.elapsed() < 5 * PATIENCE, "the operator waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
