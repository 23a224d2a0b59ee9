//! Cancelling, moving, replaying and removing all the jobs that match a filter.
//!
//! That takes many calls, beside live workers. An action touches only the jobs that were there when
//! it began, names each by its serial, and freezes whatever could otherwise start too soon.
//! Actions on unfinished jobs take turns, as one would move jobs out of the other's way.

use super::filter::only_in_state;
use super::walk::{Walk, WalkPage};
use super::{Filter, Queue};
use crate::model::time::Millis;
use crate::store::{
    Act, Acted, ActedAll, Action, Due, End, Freezing, JobRef, Listed, NUMBER_LIMIT,
};
use crate::store::{FREEZE_FOR, Section, Standing, Status};
use crate::{JobState, Result, When};
use bytes::Bytes;
use std::collections::HashSet;
use std::time::Duration;

const FEATURE: &str = "cancelling or rescheduling";

/// How often an action asks whether its turn has come.
const ASK_EVERY: Duration = Duration::from_millis(50);

impl<T> Queue<T> {
    /// Cancels every unfinished job that matches, and counts them. None of them starts meanwhile.
    pub async fn cancel_all(&self, filter: &Filter) -> Result<u64> {
        self.broker_for(filter)?;
        let mut bulk = Bulk::new(self, filter, Action::Cancel);
        let starts_matter =
            filter.includes(JobState::Ready) || filter.includes(JobState::Scheduled);
        bulk.take_turn(starts_matter).await?;
        let cancelled = bulk.cancel().await;
        bulk.end(cancelled).await
    }

    /// Gives every waiting job that matches a new due time, and counts them. They keep their order.
    ///
    /// A job that would expire before that time is left as it is. So is one that is already due, if
    /// the time is now.
    pub async fn reschedule_all(&self, filter: &Filter, when: impl Into<When>) -> Result<u64> {
        self.broker_for(filter)?;
        let due = when.into().checked()?;
        let mut bulk = Bulk::new(self, filter, Action::Move(due));
        let now = bulk.take_turn(false).await?.now;
        let due = due.resolve(now.micros(), 0);
        let moved = match due > now.millis() {
            true => bulk.move_to(due).await,
            false => bulk.move_to_now().await,
        };
        bulk.end(moved).await
    }

    /// Retries every dead job that matches, and counts them.
    ///
    /// A dead job stays dead if its id is unfinished again, or a later job with its id has ended.
    pub async fn retry_all(&self, filter: &Filter) -> Result<u64> {
        let broker = self.broker_for(filter)?;
        if !filter.includes(JobState::Dead) {
            return Ok(0);
        }
        match broker {
            Some(broker) => broker.act_on_dead(self.name(), Action::Revive, None).await,
            None => self.act_on_ended(filter, End::Dead, Action::Revive).await,
        }
    }

    /// Removes every job that matches, dead and done ones too, and counts them.
    ///
    /// On RabbitMQ the filter must name the state `ready` or `dead`.
    pub async fn purge(&self, filter: &Filter) -> Result<u64> {
        if let Some(broker) = self.broker_for(filter)? {
            return match filter.state {
                Some(JobState::Ready) => broker.purge_ready(self.name()).await,
                Some(JobState::Dead) => {
                    broker.act_on_dead(self.name(), Action::Discard, None).await
                }
                _ => Err(only_in_state("purge", "`ready` or `dead`")),
            };
        }
        let mut count = self.cancel_all(filter).await?;
        if filter.includes(JobState::Dead) {
            count += self.act_on_ended(filter, End::Dead, Action::Discard).await?;
        }
        if filter.includes(JobState::Done) {
            count += self.act_on_ended(filter, End::Done, Action::Discard).await?;
            // These only keep their ids taken, and nobody sees them as jobs.
            self.act_on_ended(filter, End::Spent, Action::Discard).await?;
        }
        Ok(count)
    }

    async fn act_on_ended(&self, filter: &Filter, end: End, action: Action) -> Result<u64> {
        let mut bulk = Bulk::new(self, filter, action);
        bulk.begin().await?;
        bulk.walk(Walk::new([Section::Ended(end, filter.key.clone())])).await
    }
}

/// One bulk action.
struct Bulk {
    queue: Queue<Bytes>,
    filter: Filter,
    action: Action,
    /// Names its freeze, while it has one.
    freeze: Option<u64>,
    /// Whether that keeps jobs from starting, or only other actions.
    stops_jobs: bool,
    /// Where the filter means the jobs that were scheduled when the action began, that time.
    scheduled_at: Option<Millis>,
    /// The queue's last serial when the action began. A job with a later serial was sent since. One
    /// with a later rank was moved or revived since, and must be skipped or the walk would not end.
    last_serial: u64,
    /// The jobs that it has moved and that kept their rank, as those that wait for a retry do.
    moved_holders: HashSet<u64>,
}

impl Bulk {
    fn new<T>(queue: &Queue<T>, filter: &Filter, action: Action) -> Self {
        Self {
            queue: queue.untyped(),
            filter: filter.clone(),
            action,
            freeze: None,
            stops_jobs: false,
            scheduled_at: None,
            last_serial: 0,
            moved_holders: HashSet::new(),
        }
    }

    /// Waits for the actions that began earlier, and then begins.
    async fn take_turn(&mut self, stops_jobs: bool) -> Result<ActedAll> {
        self.freeze = Some(fastrand::u64(1..NUMBER_LIMIT));
        self.stops_jobs = stops_jobs;
        loop {
            let began = self.begin().await?;
            if !began.must_wait {
                return Ok(began);
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }

    async fn begin(&mut self) -> Result<ActedAll> {
        let began = self.act(Vec::new()).await?;
        self.last_serial = began.last_serial;
        if self.stops_jobs && self.filter.state == Some(JobState::Scheduled) {
            self.scheduled_at = Some(began.now.millis());
        }
        Ok(began)
    }

    async fn end(mut self, count: Result<u64>) -> Result<u64> {
        if let Some(thaw) = self.thaw() {
            // The action is done either way, and a freeze that is not ended soon lapses.
            thaw.await.ok();
        }
        count
    }

    fn thaw(&mut self) -> Option<impl Future<Output = Result<ActedAll>> + use<>> {
        let act = Act {
            key: self.filter.key.clone(),
            freezing: Some(Freezing::End(self.freeze.take()?)),
            ..Act::on(self.action, Vec::new())
        };
        let queue = self.queue.clone();
        Some(async move { queue.catalog(FEATURE)?.act(queue.name(), act).await })
    }

    async fn cancel(&mut self) -> Result<u64> {
        let mut total = 0;
        loop {
            let mut count = 0;
            // Under a freeze a running job can become a waiting one, and not the other way round.
            if self.filter.needs_running_section() {
                count += self.walk(Walk::new([Section::Running])).await?;
            }
            count += self.walk(self.waiting()).await?;
            total += count;
            // A job that came back from a worker may lie where the walk has already been.
            if count == 0 || !self.filter.includes(JobState::Ready) {
                return Ok(total);
            }
        }
    }

    async fn move_to(&mut self, due: Millis) -> Result<u64> {
        // A delay has become one fixed time for the whole action. If each call counted it anew, the
        // jobs of later calls would get later times, and could land among jobs that were not moved.
        self.action = Action::Move(Due::Exactly(due));
        self.stops_jobs = true;
        self.begin().await?;
        let mut count = 0;
        if self.filter.key.is_none() && self.filter.includes(JobState::Ready) {
            // Move the heads of lanes first. A head is filed under the time when it became the head,
            // so a walk in due order could meet it after the jobs that follow it.
            count += self.walk(Walk::new([Section::Claimable])).await?;
        }
        Ok(count + self.walk(self.waiting()).await?)
    }

    /// Each call moves its jobs to its own time, so they pass none that has fallen due meanwhile.
    async fn move_to_now(&mut self) -> Result<u64> {
        if !self.filter.includes(JobState::Scheduled) {
            return Ok(0);
        }
        self.action = Action::Move(Due::After(0));
        self.filter.state = Some(JobState::Scheduled);
        self.walk(self.waiting()).await
    }

    fn waiting(&self) -> Walk {
        match (self.scheduled_at, &self.filter.key) {
            (Some(time), None) => Walk::after((time + 1, 0), [Section::Waiting]),
            _ => Walk::new(self.filter.waiting_sections()),
        }
    }

    /// Acts on the jobs that are meant, and counts those that it changed.
    async fn walk(&mut self, mut walk: Walk) -> Result<u64> {
        let queue = self.queue.clone();
        let catalog = queue.catalog(FEATURE)?;
        let mut count = 0;
        while let Some(page) = walk.next(catalog, queue.name()).await? {
            self.let_others_run(&page);
            let mut jobs = Vec::new();
            for job in page.jobs {
                if self.filter.matches(&job, self.scheduled_at.unwrap_or(page.now))
                    && self.takes(&job)
                {
                    jobs.push(job_ref(job));
                }
            }
            // Even with no job, the call renews the freeze.
            if !jobs.is_empty() || self.freeze.is_some() {
                let answers = self.act(jobs).await?.answers;
                let changed = |acted: &&Acted| matches!(acted, Acted::Done(_) | Acted::Stopped);
                count += answers.iter().filter(changed).count() as u64;
            }
        }
        Ok(count)
    }

    /// An action on scheduled jobs stops the queue only while some could fall due before its next call.
    fn let_others_run(&mut self, page: &WalkPage) {
        if self.scheduled_at.is_some()
            && self.filter.key.is_none()
            && let Some(first) = page.jobs.first()
        {
            self.stops_jobs = first.record.due <= page.now + FREEZE_FOR;
        }
    }

    /// Whether the action applies to this job. It notes a holder, so as to take it only once.
    fn takes(&mut self, job: &Listed) -> bool {
        let record = &job.record;
        match self.action {
            Action::Cancel => record.serial <= self.last_serial && !record.cancelled,
            Action::Discard => record.serial <= self.last_serial,
            Action::Revive => record.rank <= self.last_serial,
            Action::Move(_) if job.status != Status::Waiting || record.rank > self.last_serial => {
                false
            }
            Action::Move(_) => {
                record.standing != Standing::Holding || self.moved_holders.insert(record.serial)
            }
        }
    }

    async fn act(&self, jobs: Vec<JobRef>) -> Result<ActedAll> {
        // A scheduled job that has fallen due under the freeze is still meant.
        let takes_due_jobs = self.scheduled_at.is_some() && self.stops_jobs;
        let freezing = if self.stops_jobs { Freezing::Keep } else { Freezing::Yield };
        let act = Act {
            action: self.action,
            jobs,
            state: if takes_due_jobs { None } else { self.filter.state },
            key: self.filter.key.clone(),
            freezing: self.freeze.map(freezing),
        };
        self.queue.catalog(FEATURE)?.act(self.queue.name(), act).await
    }
}

impl Drop for Bulk {
    /// Its caller gave up halfway, and the queue should not wait for the freeze to lapse.
    fn drop(&mut self) {
        if let (Some(thaw), Ok(runtime)) = (self.thaw(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(thaw);
        }
    }
}

fn job_ref(job: Listed) -> JobRef {
    let ended = match job.status {
        Status::Ended(end, _) => Some((end, job.cursor)),
        _ => None,
    };
    JobRef { handle: job.record.handle, serial: Some(job.record.serial), ended }
}
