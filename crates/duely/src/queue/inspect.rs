//! Looking at a queue without changing it.

use super::Queue;
use crate::codec::decode_headers;
use crate::store::{
    Broker, Cursor, End, HORIZONS, Listed, MAX_BYTES, MAX_JOBS, Section, Status, Tally,
};
use crate::time::{self, Millis, from_millis};
use crate::{Error, ErrorKind, Failure, JobInfo, JobState, Result, WorkerInfo};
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

/// Which jobs of a queue are meant. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Filter {
    /// Only jobs in this state.
    pub state: Option<JobState>,
    /// Only jobs with this key.
    pub key: Option<String>,
}

impl Filter {
    /// All jobs.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only jobs in this state.
    pub fn state(self, state: impl Into<Option<JobState>>) -> Self {
        Self { state: state.into(), ..self }
    }

    /// Only jobs with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// In the order that jobs pass through them, so that a scan does not miss one that moves on.
    pub(super) fn sections(&self) -> Vec<Section> {
        let [dead, done] = [End::Dead, End::Done].map(|end| Section::Ended(end, self.key.clone()));
        match (self.state, self.key.clone()) {
            (Some(JobState::Dead), _) => vec![dead],
            (Some(JobState::Done), _) => vec![done],
            (Some(JobState::Running), _) => vec![Section::Running],
            (Some(_), Some(key)) => vec![Section::Lane(key)],
            (Some(JobState::Ready), None) => vec![Section::Ready],
            (Some(JobState::Scheduled), None) => vec![Section::Scheduled],
            (None, Some(key)) => vec![Section::Lane(key), dead, done],
            (None, None) => vec![Section::Waiting, Section::Running, dead, done],
        }
    }

    pub(super) fn matches(&self, job: &Listed, now: Millis) -> bool {
        self.state.is_none_or(|wanted| wanted == state(job, now))
            && (self.key.is_none() || self.key == job.record.key)
    }
}

/// A part of a listing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// The jobs. Large payloads make a page shorter than was asked.
    pub jobs: Vec<JobInfo>,
    /// The cursor for the next page, unless this is the last.
    pub next: Option<String>,
}

/// A key that has unfinished jobs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KeyInfo {
    /// The key.
    pub key: String,
    /// How many unfinished jobs it has.
    pub jobs: u64,
    /// The id of the job that is running, or else runs next.
    pub first: String,
    /// Whether that job is running.
    pub running: bool,
    /// When the key may next start a job, if not now.
    #[serde(serialize_with = "time::serialize_option")]
    pub throttled_until: Option<SystemTime>,
}

impl<T> Queue<T> {
    /// Counts the jobs in each state.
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
    /// 1h, 6h, 1d, 7d and 30d from now. The last count, with no end, is of all the later ones.
    pub async fn timeline(&self) -> Result<Vec<(Option<Duration>, u64)>> {
        self.catalog("a timeline")?;
        let tally = self.tally(HORIZONS.len()).await?;
        let ends = HORIZONS.into_iter().map(|end| Some(Duration::from_millis(end))).chain([None]);
        let totals = tally.due_by.into_iter().chain([tally.waiting]);
        let steps = totals.scan(0, |before, total| Some(total - std::mem::replace(before, total)));
        Ok(ends.zip(steps).collect())
    }

    async fn tally(&self, horizons: usize) -> Result<Tally> {
        loop {
            let tally = self.store()?.tally(self.name(), horizons).await?;
            if !tally.untidy {
                return Ok(tally);
            }
        }
    }

    /// The unfinished job with this id, or else the latest that is dead or done.
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Option<JobInfo>> {
        let handle = self.handle(id.as_ref())?;
        let mut found = self.catalog("finding a job")?.find(self.name(), handle).await?;
        Ok(found.jobs.pop().map(|job| self.info(job, found.now)))
    }

    /// Lists up to `limit` jobs (at most 1,000), from the start or from a page's `next`.
    ///
    /// Waiting jobs come first, in due order; then running, dead and done ones. RabbitMQ lists
    /// only the state `dead`.
    pub async fn list(&self, filter: &Filter, cursor: Option<&str>, limit: usize) -> Result<Page> {
        let (broker, sections) = (self.broker_for(filter)?, filter.sections());
        let (mut section, mut after) = cursor.map_or(Ok((0, (0, 0))), parse_cursor)?;
        let (limit, mut bytes, mut jobs) = (limit.clamp(1, MAX_JOBS), 0, Vec::new());
        while let Some(current) = sections.get(section) {
            // One more than fits, to learn whether there is a next page.
            // A key and a state together are sifted here, and few may pass.
            let sifted = filter.key.is_some() && filter.state.is_some();
            let step = if sifted { limit.max(50) } else { limit - jobs.len() } + 1;
            let found = match (broker, current) {
                (None, _) => {
                    self.catalog("listing")?.scan(self.name(), current.clone(), after, step)
                }
                (Some(broker), Section::Ended(End::Dead, _)) => {
                    broker.scan_dead(self.name(), after, step)
                }
                (Some(_), _) => return Err(only_in_state("list", "`dead`")),
            };
            let found = found.await?;
            for job in found.jobs {
                let wanted = filter.matches(&job, found.now);
                if wanted && (jobs.len() == limit || bytes >= MAX_BYTES) {
                    return Ok(Page {
                        jobs,
                        next: Some(format!("{section}-{}-{}", after.0, after.1)),
                    });
                }
                after = job.cursor;
                if wanted {
                    bytes += job.record.payload.len();
                    jobs.push(self.info(job, found.now));
                }
            }
            if !found.more {
                (section, after) = (section + 1, (0, 0));
            }
        }
        Ok(Page { jobs, next: None })
    }

    /// Lists up to `limit` (at most 1,000) of the keys that have jobs, in byte order, starting at
    /// `from`.
    pub async fn keys(&self, from: &str, limit: usize) -> Result<Vec<KeyInfo>> {
        let lanes = self.catalog("keys")?.lanes(self.name(), from, limit.min(MAX_JOBS)).await?;
        let keys = lanes.into_iter().map(|lane| KeyInfo {
            key: lane.key,
            jobs: lane.jobs,
            first: self.spelling().id(&lane.first),
            running: lane.running,
            throttled_until: lane.throttled_until.map(from_millis),
        });
        Ok(keys.collect())
    }

    /// The consumers of the last hour (at most 200), the latest first. The very last is kept
    /// however long ago it was seen.
    pub async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        let reports = self.catalog("listing workers")?.reports(self.name(), 200).await?;
        Ok(reports.iter().filter_map(|report| WorkerInfo::parse(report)).collect())
    }

    /// Checks a filter, and gives the broker if the store is one.
    pub(super) fn broker_for(&self, filter: &Filter) -> Result<Option<&dyn Broker>> {
        if let Some(key) = &filter.key {
            crate::new_job::check_key(key)?;
            self.catalog("keys")?;
        }
        self.broker()
    }

    pub(crate) fn info(&self, job: Listed, now: Millis) -> JobInfo {
        let state = state(&job, now);
        let Listed { record, status, .. } = job;
        let (worker, ended_at) = match status {
            Status::Waiting => (None, None),
            Status::Running { worker } => (Some(worker), None),
            Status::Ended(_, at) => (None, Some(from_millis(at))),
        };
        JobInfo {
            id: self.spelling().id(&record.handle),
            queue: self.name().into(),
            state,
            payload: record.payload,
            key: record.key,
            priority: record.priority,
            headers: decode_headers(&record.headers),
            due: from_millis(record.due),
            sent_at: from_millis(record.sent_at),
            expires_at: record.expires.map(from_millis),
            attempt: record.attempts.saturating_add(worker.is_some().into()),
            errors: Failure::decode(&record.errors),
            ended_at,
            worker,
        }
    }
}

pub(super) fn only_in_state(verb: &str, states: &str) -> Error {
    let message = format!(
        "RabbitMQ can {verb} only the state {states}; name it, or use a SQLite or Redis store, \
         with the relay to deliver to RabbitMQ"
    );
    Error::new(ErrorKind::Unsupported, message)
}

fn state(job: &Listed, now: Millis) -> JobState {
    match job.status {
        Status::Waiting if job.record.due > now => JobState::Scheduled,
        Status::Waiting => JobState::Ready,
        Status::Running { .. } => JobState::Running,
        Status::Ended(End::Dead, _) => JobState::Dead,
        Status::Ended(..) => JobState::Done,
    }
}

fn parse_cursor(text: &str) -> Result<(usize, Cursor)> {
    let numbers =
        text.splitn(3, '-').map(|part| part.parse().ok().filter(|&it: &u64| it < 1 << 53));
    match numbers.collect::<Option<Vec<_>>>().as_deref() {
        Some(&[section @ 0..4, time, serial]) => Ok((section as usize, (time, serial))),
        _ => Err(Error::invalid(format!("{text:?} is not a cursor from a listing"))),
    }
}
