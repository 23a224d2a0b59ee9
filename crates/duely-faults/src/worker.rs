//! A process that runs jobs.

use crate::history::{Ending, Event, Log, Start};
use crate::role::Role;
use crate::time::{DAY, Micros, micros, now};
use crate::workload::{BACKOFF, LEASE, QueueKind, Task, filler, lapses};
use anyhow::{Result, bail};
use duely::{Claimed, Duely, Job, JobInfo, Listener, Priority, Queue, Settle};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::sleep;

/// A process that has not looked at the clock for this long has stalled.
const STALL: Micros = 50_000;

/// Runs jobs, and writes down each attempt and each stall of this process.
struct Recorder {
    log: Log,
    last_seen: AtomicU64,
}

/// Works until SIGTERM.
pub(crate) async fn work(role: &Role, duely: Duely, log: Log) -> Result<()> {
    let recorder = Arc::new(Recorder { log, last_seen: now().into() });
    tokio::spawn(recorder.clone().watch_for_stalls());
    let mut worker = duely.worker().name("worker").grace(Duration::from_millis(100));
    for &kind in QueueKind::all(role.on_broker) {
        if kind == QueueKind::Polled {
            tokio::spawn(recorder.clone().poll(kind.queue(&duely)));
            continue;
        }
        let recorder = recorder.clone();
        let listener = Listener::new(kind.name(), move |job| recorder.clone().handle(kind, job));
        let concurrency = if kind == QueueKind::Busy { 1 } else { 64 };
        worker = worker.listen(listener.concurrency(concurrency));
    }
    Ok(worker.run_until_signal().await?)
}

impl Recorder {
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

    async fn watch_for_stalls(self: Arc<Self>) {
        loop {
            sleep(Duration::from_micros(STALL / 3)).await;
            self.look();
        }
    }

    /// Writes down that an attempt begins, and returns the time.
    fn start(
        &self,
        kind: QueueKind,
        job: &JobInfo,
        task: &Task,
        claimed: Option<Micros>,
    ) -> Micros {
        let (at, stalled) = self.look();
        if task.filler != filler(task.job) {
            self.log
                .write([Event::Trouble(format!("the payload of job {} has changed", task.job))]);
        }
        self.log.write([Event::Started(Start {
            job: task.job,
            first: task.first,
            kind,
            key: job.key.clone(),
            priority: match job.priority {
                Priority::High => 0,
                Priority::Normal => 1,
                Priority::Low => 2,
            },
            suspect: lapses(job) >= 2,
            last_error_at: job.errors.last().map_or(0, |failure| micros(failure.at)),
            attempt: job.attempt,
            not_before: task.not_before,
            due: micros(job.due),
            claimed,
            at,
            stalled,
        })]);
        at
    }

    fn end(&self, job: u64, started: Micros, ending: Ending) {
        let (at, _) = self.look();
        self.log.write([Event::Ended { job, started, ending, at }]);
    }

    async fn handle(self: Arc<Self>, kind: QueueKind, job: Job<Task>) -> Result<()> {
        let task = job.payload();
        let started = self.start(kind, &job.info(), task, None);
        if task.takes_ms > 0 {
            tokio::time::timeout(Duration::from_millis(task.takes_ms), job.cancelled()).await.ok();
        }
        let ending = match fastrand::u32(..500) {
            _ if job.is_cancelled() => Ending::Stopped,
            // The operator must know what is in its lanes.
            _ if kind == QueueKind::Operated => planned(task, job.attempt()),
            0 => Ending::GaveUp,
            1..5 => Ending::Snoozed,
            _ => planned(task, job.attempt()),
        };
        self.end(task.job, started, ending);
        match ending {
            Ending::Done | Ending::Stopped => Ok(()),
            // It blocks its lane until the operator acts.
            Ending::Failed if kind == QueueKind::Operated => {
                Err(duely::retry_in(Duration::from_micros(DAY)))?
            }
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
            let mut verdicts = Vec::new();
            for job in claimed {
                if now() < micros(job.lease_until) {
                    verdicts.push((job.token.clone(), self.run_claimed(&job)));
                }
            }
            queue.settle(verdicts).await.ok();
        }
    }

    fn run_claimed(&self, claimed: &Claimed) -> Settle {
        let task: Task = claimed.job.decode().expect("a task");
        let claimed_at = micros(claimed.lease_until) - LEASE;
        let started = self.start(QueueKind::Polled, &claimed.job, &task, Some(claimed_at));
        let ending = planned(&task, claimed.job.attempt);
        self.end(task.job, started, ending);
        match ending {
            Ending::Done => Settle::Done,
            _ => Settle::Retry { after: None, error: "failed".into() },
        }
    }
}

fn planned(task: &Task, attempt: u32) -> Ending {
    if attempt <= task.failures { Ending::Failed } else { Ending::Done }
}
