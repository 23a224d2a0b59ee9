//! A process that runs jobs.

use crate::crew::Role;
use crate::history::{Ending, Event, Log, Micros, Start, micros, now};
use crate::workload::{BACKOFF, LEASE, Line, Task, filler};
use anyhow::{Result, bail};
use duely::{Duely, Job, Listener, Queue, Settle};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::sleep;

/// A silence this long is a stall.
const STALL: Micros = 50_000;

struct Witness {
    log: Log,
    last_seen: AtomicU64,
}

/// Works until SIGTERM.
pub(crate) async fn work(role: &Role, duely: Duely, log: Log) -> Result<()> {
    let witness = Arc::new(Witness { log, last_seen: now().into() });
    tokio::spawn(witness.clone().keep_watch());
    let mut worker = duely.worker().name("worker").grace(Duration::from_millis(100));
    for &line in Line::all(role.on_broker) {
        if line == Line::Polled {
            tokio::spawn(witness.clone().poll(line.queue(&duely)));
            continue;
        }
        let witness = witness.clone();
        let listener = Listener::new(line.name(), move |job| witness.clone().handle(line, job));
        worker = worker.listen(listener.concurrency(64));
    }
    Ok(worker.run_until_signal().await?)
}

impl Witness {
    /// The time, and whether this process has just come out of a stall. It has one thread, so
    /// whatever stalls this stalls the library too.
    fn look(&self) -> (Micros, bool) {
        let to = now();
        let from = self.last_seen.swap(to, Relaxed);
        let stalled = to > from + STALL;
        if stalled {
            self.log.write([Event::Stalled { from, to }]);
        }
        (to, stalled)
    }

    async fn keep_watch(self: Arc<Self>) {
        loop {
            sleep(Duration::from_micros(STALL / 3)).await;
            self.look();
        }
    }

    fn start(&self, line: Line, task: &Task, attempt: u32, due: Micros) -> Start {
        let (&Task { job, first, not_before, .. }, (at, stalled)) = (task, self.look());
        if task.filler != filler(job) {
            self.log.write([Event::Trouble(format!("the payload of job {job} has changed"))]);
        }
        Start { job, first, line, key: None, attempt, not_before, due, claimed: None, at, stalled }
    }

    fn end(&self, job: u64, started: Micros, ending: Ending) -> Ending {
        self.log.write([Event::Ended { job, started, ending, at: self.look().0 }]);
        ending
    }

    async fn handle(self: Arc<Self>, line: Line, job: Job<Task>) -> Result<()> {
        let task = job.payload();
        let start = self.start(line, task, job.attempt(), micros(job.due()));
        let started = start.at;
        self.log.write([Event::Started(Start { key: job.key().map(Into::into), ..start })]);
        if task.takes_ms > 0 {
            tokio::time::timeout(Duration::from_millis(task.takes_ms), job.cancelled()).await.ok();
        }
        let ending = match fastrand::u32(..500) {
            _ if job.is_cancelled() => Ending::Stopped,
            0 => Ending::GaveUp,
            1..5 => Ending::Snoozed,
            _ => planned(task, job.attempt()),
        };
        match self.end(task.job, started, ending) {
            Ending::Done | Ending::Stopped => Ok(()),
            Ending::Failed => bail!("failed"),
            Ending::GaveUp => Err(duely::give_up("gave up"))?,
            Ending::Snoozed => Err(duely::snooze(Duration::from_micros(BACKOFF)))?,
        }
    }

    /// Claims and settles by hand. A verdict that does not arrive is made up for by the lease.
    async fn poll(self: Arc<Self>, queue: Queue<Task>) {
        loop {
            let Ok(claimed) = queue.claim(10, Duration::from_secs(1)).await else {
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let held = claimed.into_iter().filter(|it| now() < micros(it.lease_until));
            let verdicts = held.map(|it| {
                let task = it.job.decode().expect("a task");
                let start = self.start(Line::Polled, &task, it.job.attempt, micros(it.job.due));
                let (started, claimed) = (start.at, Some(micros(it.lease_until) - LEASE));
                self.log.write([Event::Started(Start { claimed, ..start })]);
                match self.end(task.job, started, planned(&task, it.job.attempt)) {
                    Ending::Done => (it.token, Settle::Done),
                    _ => (it.token, Settle::Retry { after: None, error: "failed".into() }),
                }
            });
            queue.settle(verdicts.collect::<Vec<_>>()).await.ok();
        }
    }
}

fn planned(task: &Task, attempt: u32) -> Ending {
    if attempt <= task.failures { Ending::Failed } else { Ending::Done }
}
