//! Real workers: one that takes `by_key` batches, and idle ones that only declare their builds.
//!
//! The tests run on one thread, so a worker does nothing between two awaits of the driver.

use super::Driver;
use super::words::{self, QUEUE, instant};
use crate::promises::Certainty::Surely;
use crate::step::{Build, Ending, Number, Shift, Text, Time};
use anyhow::{Context, Result, ensure};
use duely::{Duely, Job, Listener};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// How long a worker may take to do what it must, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// A live worker reports at least once in this many seconds.
const BETWEEN_REPORTS: Time = 5;
const SHIFT_WORKER: Text = "shift";

/// Dropping it kills the worker.
pub(super) struct LiveWorker {
    /// Never used again, as a real worker's is not.
    name: String,
    task: JoinSet<duely::Result<()>>,
    stop: oneshot::Sender<Option<Call>>,
}

/// One call of a handler, which returns when this is dropped.
struct Call {
    jobs: Vec<Job<u64>>,
    _unfinished: oneshot::Sender<()>,
}

impl LiveWorker {
    /// Returns once the worker has declared its queue.
    async fn start(duely: &Duely, name: Text, listener: Listener) -> Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (declared, has_declared) = oneshot::channel();
        let name = format!("{name}-{}", fastrand::u64(..));
        let worker = duely.worker().name(&name).listen(listener);
        let worker = worker.on_start(async move |_| declared.send(()).unwrap_or_default());
        let mut task = JoinSet::new();
        task.spawn(worker.run_until(stopped));
        has_declared.await.context("the worker did not start")?;
        Ok(Self { name, task, stop })
    }

    /// The worker itself ends its `last` call as it hears the order, and so claims nothing more.
    async fn stop(mut self, last: Option<Call>) -> Result<()> {
        self.stop.send(last).ok().context("the worker ended by itself")?;
        self.task.join_next().await.context("the worker has no task")???;
        Ok(())
    }

    async fn kill(mut self) {
        self.task.shutdown().await;
    }
}

impl Driver<'_> {
    /// Does nothing unless a job must start, since nobody can tell when a worker has found none.
    pub(super) async fn work(&mut self, shift: &Shift) -> Result<()> {
        let mut model = self.model.clone();
        if let Some(build) = shift.build {
            model.settings.start_worker(SHIFT_WORKER, build);
            model.catch_up();
        }
        if !model.can_start_any(Surely) {
            return Ok(());
        }
        self.model = model;
        self.model.change_consumer();

        let (listener, mut calls) = batch_listener(shift);
        let worker = LiveWorker::start(&self.duely, SHIFT_WORKER, listener).await?;
        let mut endings = shift.endings.iter().copied().cycle();
        for count in 1..=shift.calls {
            let call = timeout(PATIENCE, calls.recv()).await.ok().flatten();
            let call = call.context("a job can start, and the worker got none")?;
            let numbers = self.follow_batch(shift.batch, &call)?;
            if count == shift.calls && shift.killed {
                worker.kill().await;
                self.model.settings.kill_worker(SHIFT_WORKER, self.model.now);
                break;
            }
            self.end_batch(&call, &numbers, &mut endings);
            if count == shift.calls || !self.model.can_start_any(Surely) {
                worker.stop(Some(call)).await?;
                if shift.build.is_some() {
                    self.model.settings.stop_worker(SHIFT_WORKER);
                }
                break;
            }
        }
        self.model.change_consumer();
        Ok(())
    }

    fn follow_batch(&mut self, size: usize, call: &Call) -> Result<Vec<Number>> {
        let numbers = call.jobs.iter().map(|job| self.number_of(&job.info()));
        let numbers: Vec<Number> = numbers.collect::<Result<_>>()?;
        self.model.claim_batch(size, &numbers)?;
        for (&number, job) in numbers.iter().zip(&call.jobs) {
            self.check_record(number, &job.info())?;
        }
        Ok(numbers)
    }

    fn end_batch(&mut self, call: &Call, numbers: &[Number], plan: impl Iterator<Item = Ending>) {
        let mut endings = Vec::new();
        for ((&number, job), planned) in numbers.iter().zip(&call.jobs).zip(plan) {
            let ending = match planned {
                // A job cannot move to the key that it has.
                Ending::MoveToKey(key) if job.key() == Some(key) => Ending::HandBack,
                planned => planned,
            };
            words::end_in_handler(job, ending);
            endings.push((number, ending));
        }
        let lease = self.model.jobs[&numbers[0]].lease().expect("the batch is running");
        self.model.settle(lease, &endings);
    }

    pub(super) async fn start_worker(&mut self, name: Text, build: Build) -> Result<()> {
        if !self.workers.contains_key(name) {
            let worker = LiveWorker::start(&self.duely, name, words::idle_listener(build)).await?;
            self.workers.insert(name, worker);
            self.model.settings.start_worker(name, build);
        }
        Ok(())
    }

    pub(super) async fn stop_worker(&mut self, name: Text) -> Result<()> {
        if let Some(worker) = self.workers.remove(name) {
            worker.stop(None).await?;
            self.model.settings.stop_worker(name);
        }
        Ok(())
    }

    pub(super) async fn kill_worker(&mut self, name: Text) {
        if let Some(worker) = self.workers.remove(name) {
            worker.kill().await;
            self.model.settings.kill_worker(name, self.model.now);
        }
    }

    pub(super) async fn wait(&mut self, length: Time) -> Result<()> {
        let end = self.model.now + length;
        // Over a long leap even a live worker would have been silent.
        let stride = if self.workers.is_empty() { length } else { BETWEEN_REPORTS };
        while self.model.now < end {
            self.model.now = end.min(self.model.now + stride);
            self.clock.set(instant(self.model.now));
            if !self.workers.is_empty() {
                self.model.catch_up();
                soon(async || self.check_reports().await).await?;
                soon(async || self.check_settings().await).await?;
            }
        }
        Ok(())
    }

    async fn check_reports(&self) -> Result<()> {
        let reports = self.queue.workers().await?;
        for LiveWorker { name, .. } in self.workers.values() {
            let is_fresh = reports.iter().any(|it| it.name == *name && it.seen == self.clock.now());
            ensure!(is_fresh, "worker {name} is silent");
        }
        Ok(())
    }
}

/// Waits for the live workers to make a check pass.
async fn soon(check: impl AsyncFn() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    loop {
        let checked = check().await;
        if checked.is_ok() || began.elapsed() > PATIENCE {
            return checked;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// A listener that hands each of its calls to the driver.
fn batch_listener(shift: &Shift) -> (Listener, mpsc::UnboundedReceiver<Call>) {
    let (to_driver, calls) = mpsc::unbounded_channel();
    let handler = move |jobs| {
        let (_unfinished, finished) = oneshot::channel();
        to_driver.send(Call { jobs, _unfinished }).ok();
        async { finished.await.unwrap_or_default() }
    };
    let listener = Listener::batched(QUEUE, shift.batch, handler).by_key().concurrency(1);
    match shift.build {
        Some(build) => (words::built_as(build, listener), calls),
        None => (listener.guest(), calls),
    }
}
