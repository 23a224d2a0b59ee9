//! Where claimed jobs wait for a handler and run.

use super::job::ClaimedJob;
use super::listener::Listener;
use crate::client::connection::Consumer;
use crate::client::ending::Ending;
use crate::model::policy::Policy;
use duely_syntax::format_duration;
use futures_util::FutureExt;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tracing::Instrument;

/// A job that has left the executor.
pub(super) struct Finished {
    pub job: Arc<ClaimedJob>,
    pub ending: Ending,
    /// `None` if it never started.
    pub took: Option<Duration>,
}

impl Finished {
    fn unstarted(job: Arc<ClaimedJob>) -> Self {
        Self { job, ending: Ending::Unstarted, took: None }
    }
}

pub(super) struct Executor {
    pub listener: Listener,
    consumer: Arc<Consumer>,
    jobs: Mutex<Jobs>,
    /// Notified when a job has finished, or a runner has ended.
    pub has_news: Notify,
}

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<Arc<ClaimedJob>>,
    finished: Vec<Finished>,
    /// Tasks that take from `waiting` until it is empty. Reusing one costs less than a spawn.
    runners: usize,
    /// Those of them that have yet to take their first batch.
    starting: usize,
}

impl Executor {
    pub(super) fn new(listener: Listener, consumer: Arc<Consumer>) -> Arc<Self> {
        Arc::new(Self { listener, consumer, jobs: Mutex::default(), has_news: Notify::new() })
    }

    pub(super) fn add(self: &Arc<Self>, new: Vec<Arc<ClaimedJob>>, runners: &mut JoinSet<()>) {
        let mut jobs = self.jobs.lock();
        let more = new.len().min(self.listener.concurrency - jobs.runners);
        jobs.waiting.extend(new);
        jobs.runners += more;
        jobs.starting += more;
        drop(jobs);
        while runners.try_join_next().is_some() {}
        for _ in 0..more {
            runners.spawn(self.clone().run());
        }
    }

    pub(super) fn take_finished(&self) -> Vec<Finished> {
        let mut jobs = self.jobs.lock();
        let room = jobs.finished.len();
        std::mem::replace(&mut jobs.finished, Vec::with_capacity(room))
    }

    /// Handlers that could start now.
    pub(super) fn free_runners(&self) -> usize {
        self.listener.concurrency - self.jobs.lock().runners
    }

    /// When the oldest job that still waits for a busy handler was claimed.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        let jobs = self.jobs.lock();
        let oldest = jobs.waiting.get(self.about_to_start(&jobs));
        oldest.filter(|_| jobs.runners == self.listener.concurrency).map(|job| job.claim.asked)
    }

    /// Ends the jobs that wait for a busy handler as unstarted. With `all`, it also ends those that
    /// were about to start.
    pub(super) fn hand_back(&self, all: bool) {
        let jobs = &mut *self.jobs.lock();
        let kept = if all { 0 } else { self.about_to_start(jobs) };
        jobs.finished.extend(jobs.waiting.drain(kept..).map(Finished::unstarted));
    }

    /// How many of the waiting jobs are about to start, however long their claim took.
    fn about_to_start(&self, jobs: &Jobs) -> usize {
        jobs.waiting.len().min(jobs.starting * self.listener.batch)
    }

    async fn run(self: Arc<Self>) {
        let mut batch = Vec::new();
        let mut ended = Vec::new();
        let mut lease = None;
        let mut config = self.consumer.config();
        while self.next(lease.is_none(), &mut ended, &mut batch) {
            // Yield now and then, or handlers that never wait would keep the pump off this thread.
            tokio::task::coop::consume_budget().await;
            // The settings can only have changed with a new claim.
            if lease != Some(batch[0].token.lease) {
                lease = Some(batch[0].token.lease);
                config = self.consumer.config();
            }
            let began = Instant::now();
            // A process that was frozen may wake with jobs that are no longer its own.
            let lost = |job: &mut Arc<ClaimedJob>| {
                job.is_stopped() || began.duration_since(job.claim.asked) >= config.policy.lease
            };
            ended.extend(batch.extract_if(.., lost).map(Finished::unstarted));
            if !batch.is_empty() {
                let outcome = self.call(&batch, &config.policy).await;
                let took = Some(began.elapsed());
                for job in batch.drain(..) {
                    let ending = ending(&job, &outcome, &config.policy);
                    let took = took.filter(|_| !matches!(ending, Ending::Unstarted));
                    ended.push(Finished { job, ending, took });
                }
            }
        }
    }

    /// Hands in what has `ended`, and takes the next batch. False ends the runner.
    fn next(
        &self,
        is_new: bool,
        ended: &mut Vec<Finished>,
        batch: &mut Vec<Arc<ClaimedJob>>,
    ) -> bool {
        let mut jobs = self.jobs.lock();
        jobs.starting -= usize::from(is_new);
        let is_first_news = !ended.is_empty() && jobs.finished.is_empty();
        jobs.finished.append(ended);
        batch.extend(jobs.waiting.pop_front());
        while let Some(first) = batch.first().filter(|_| batch.len() < self.listener.batch) {
            let joins = |next: &mut Arc<ClaimedJob>| match self.listener.by_key {
                true => next.record.key.is_some() && next.record.key == first.record.key,
                false => !first.record.is_suspect() && !next.record.is_suspect(),
            };
            let Some(next) = jobs.waiting.pop_front_if(joins) else { break };
            batch.push(next);
        }
        jobs.runners -= usize::from(batch.is_empty());
        // The pump counted on a new runner to take a whole batch. If it took less, the jobs that
        // are left now wait for a busy handler, and the pump must start timing that wait.
        let leaves_jobs = is_new && batch.len() < self.listener.batch && !jobs.waiting.is_empty();
        drop(jobs);
        if is_first_news || leaves_jobs || batch.is_empty() {
            self.has_news.notify_one();
        }
        !batch.is_empty()
    }

    /// `Err` is an ending that the worker imposed.
    async fn call(&self, batch: &[Arc<ClaimedJob>], policy: &Policy) -> Result<Ending, Ending> {
        let first = &batch[0];
        let queue = self.listener.queue.as_str();
        let span = tracing::info_span!(
            "job",
            queue,
            id = first.id(),
            key = first.record.key,
            attempt = first.attempt(),
            batch = (self.listener.batch > 1).then_some(batch.len()),
        );
        // The handler is dropped in here too, since that can panic as well.
        let attempt = AssertUnwindSafe(self.call_in_time(batch, policy.timeout)).catch_unwind();
        attempt.instrument(span).await.unwrap_or_else(|panic| Err(Ending::of_panic(panic)))
    }

    async fn call_in_time(
        &self,
        batch: &[Arc<ClaimedJob>],
        limit: Duration,
    ) -> Result<Ending, Ending> {
        let mut handler = (self.listener.handler)(batch);
        if let Ok(ending) = tokio::time::timeout(limit, &mut handler).await {
            return Ok(ending);
        }
        for job in batch {
            job.stop();
        }
        if self.listener.blocking {
            // Its thread cannot be stopped, so the job stays ours until that returns.
            handler.await;
        }
        Err(Ending::failed(format!("timed out after {}", format_duration(limit))))
    }
}

fn ending(job: &ClaimedJob, outcome: &Result<Ending, Ending>, policy: &Policy) -> Ending {
    let ending = match (job.ending.get(), outcome) {
        (Some(own), _) => own,
        (None, Ok(_)) if job.is_stopped() => &Ending::Stopped,
        (None, Ok(ending) | Err(ending)) => ending,
    };
    let ending = match ending {
        // A move costs no attempt, so a move to the job's own key would repeat for ever.
        Ending::Assigned(key) if job.record.key.as_ref() == Some(key) => {
            Ending::failed("`move_to_key` named the key that the job has")
        }
        ending => ending.clone(),
    };
    if let Some(error) = ending.error() {
        let queue = job.claim.queue.name();
        let id = job.id();
        let attempt = job.attempt();
        let fate = if ending.is_fatal(attempt, policy) { ", and is dead" } else { "" };
        tracing::warn!(queue, id, attempt, error, "a job failed{fate}");
    }
    ending
}
