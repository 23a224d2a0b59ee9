//! Cancelling, rescheduling and retrying a whole lane.
//!
//! Each scenario first builds a lane in which no job can start, so that it knows what the action
//! must count. Each returns whether the store's answer was certain.

use super::common::{Operator, Stored, wait_until};
use crate::history::{Action, Bulk, Event};
use crate::time::{HOUR, Micros, SECOND, now};
use crate::workload::{QueueKind, Task, is_outage, until_answered};
use anyhow::Result;
use duely::{Filter, JobState, NewJob, Queue};
use std::time::{Duration, UNIX_EPOCH};

/// A bulk action changes this many jobs in one call to the store. Every lane here is deeper.
const STEP: usize = 500;

/// Cancels a failed job and the thousands that are due behind it. None of them may start.
pub(super) async fn cancel(operator: &mut Operator<'_>) -> Result<bool> {
    let mut lane = Lane::new(operator).await?;
    let built = lane.block(operator).await? && lane.fill(operator, 4 * STEP, |job| job).await?;
    if !built {
        return lane.abandon(operator).await;
    }
    lane.act(operator, Action::Cancel).await
}

/// Moves a failed job and those that are due behind it to one later time.
pub(super) async fn postpone(operator: &mut Operator<'_>) -> Result<bool> {
    let mut lane = Lane::new(operator).await?;
    let built = lane.block(operator).await? && lane.fill(operator, STEP, |job| job).await?;
    if !built {
        return lane.abandon(operator).await;
    }
    lane.act(operator, Action::Reschedule { delay: SECOND / 2 }).await
}

/// Moves to now jobs that were sent in one order and are due in another.
pub(super) async fn bring_forward(operator: &mut Operator<'_>) -> Result<bool> {
    let mut lane = Lane::new(operator).await?;
    let mut tasks = Vec::new();
    for _ in 0..deeper_than(STEP, operator) {
        let delay: Micros = operator.rng.u64(2 * HOUR..3 * HOUR);
        tasks.push(operator.task(delay));
    }
    let options = |task: &Task, job: NewJob<Task>| {
        job.key(&lane.key).at(UNIX_EPOCH + Duration::from_micros(task.not_before))
    };
    let Some(stored) = operator.send_all(&lane.queue, tasks, options).await? else {
        return lane.abandon(operator).await;
    };
    lane.jobs = stored;
    lane.jobs.sort_by_key(|it| (it.sent.due, it.job));
    lane.act(operator, Action::Reschedule { delay: 0 }).await
}

/// Retries jobs that have expired behind a failed one.
pub(super) async fn retry(operator: &mut Operator<'_>) -> Result<bool> {
    let mut lane = Lane::new(operator).await?;
    let expiring = |job: NewJob<Task>| job.expires_in(Duration::from_millis(100));
    let built = lane.block(operator).await? && lane.fill(operator, STEP, expiring).await?;
    if !built {
        return lane.abandon(operator).await;
    }
    let ready = lane.filter().state(JobState::Ready);
    let have_expired = async || Ok(lane.queue.list(&ready, None, 1).await?.jobs.is_empty());
    wait_until("a lane's jobs had expired", have_expired).await?;

    let failed = lane.jobs.remove(0);
    operator.give_up_on([&failed]);
    until_answered(async || lane.queue.cancel(&failed.sent.id).await).await?;
    lane.act(operator, Action::Retry).await
}

fn deeper_than(depth: usize, operator: &mut Operator<'_>) -> usize {
    depth + operator.rng.usize(1..STEP / 2)
}

/// The jobs of a key that is used only once.
struct Lane {
    queue: Queue<Task>,
    key: String,
    /// In the order in which they are to run.
    jobs: Vec<Stored>,
}

impl Lane {
    /// Waits until the workers have nearly caught up with the earlier lanes.
    async fn new(operator: &mut Operator<'_>) -> Result<Self> {
        let queue = QueueKind::Operated.queue(&operator.duely);
        let has_room = async || Ok(queue.stats().await?.ready < 4 * STEP as u64);
        wait_until("the earlier lanes had drained", has_room).await?;
        Ok(Self { queue, key: now().to_string(), jobs: Vec::new() })
    }

    fn filter(&self) -> Filter {
        Filter::all().key(&self.key)
    }

    /// Sends a job that fails and then waits a day for its retry. Returns whether it came to that.
    async fn block(&mut self, operator: &mut Operator<'_>) -> Result<bool> {
        let task = Task { failures: 1, ..operator.task(0) };
        let sending = operator.send_all(&self.queue, vec![task], |_, job| job.key(&self.key));
        let Some(stored) = sending.await? else { return Ok(false) };
        self.jobs.extend(stored);

        let id = &self.jobs[0].sent.id;
        let mut state = None;
        let has_run = async || {
            state = self.queue.get(id).await?.map(|job| job.state);
            Ok(!matches!(state, Some(JobState::Ready | JobState::Running)))
        };
        wait_until("a lane's first job had failed", has_run).await?;
        Ok(state == Some(JobState::Scheduled))
    }

    /// Adds somewhat more than `depth` jobs that are due. Returns whether all were accepted.
    async fn fill(
        &mut self,
        operator: &mut Operator<'_>,
        depth: usize,
        options: impl Fn(NewJob<Task>) -> NewJob<Task>,
    ) -> Result<bool> {
        let tasks = (0..deeper_than(depth, operator)).map(|_| operator.task(0)).collect();
        let sending = operator.send_all(&self.queue, tasks, |_, job| options(job.key(&self.key)));
        let Some(stored) = sending.await? else { return Ok(false) };
        self.jobs.extend(stored);
        Ok(true)
    }

    /// Removes a lane that a fault has left half built.
    async fn abandon(self, operator: &Operator<'_>) -> Result<bool> {
        operator.give_up_on(&self.jobs);
        until_answered(async || self.queue.purge(&self.filter()).await).await?;
        Ok(false)
    }

    async fn act(self, operator: &Operator<'_>, action: Action) -> Result<bool> {
        let from = now();
        let counted = match self.call(action).await {
            Ok(count) => Some(count),
            // Some of the jobs may have been changed. The rest must follow, but count for nothing.
            Err(error) if is_outage(&error) => {
                until_answered(async || self.call(action).await).await?;
                None
            }
            Err(error) => return Err(error.into()),
        };
        let jobs = self.jobs.iter().map(|it| it.job).collect();
        operator.log.write([Event::Bulk(Bulk { action, jobs, counted, from, to: now() })]);
        Ok(counted.is_some())
    }

    async fn call(&self, action: Action) -> duely::Result<u64> {
        let filter = self.filter();
        match action {
            Action::Cancel => self.queue.cancel_all(&filter).await,
            Action::Reschedule { delay } => {
                self.queue.reschedule_all(&filter, Duration::from_micros(delay)).await
            }
            Action::Retry => self.queue.retry_all(&filter).await,
        }
    }
}
