//! Finding and listing a queue's jobs, keys and workers.

use super::filter::only_in_state;
use super::{Filter, Queue};
use crate::model::time::{self, from_millis};
use crate::store::{Cursor, End, MAX_BYTES, MAX_JOBS, NUMBER_LIMIT, START, Section};
use crate::{Error, JobInfo, Result, WorkerInfo};
use serde::Serialize;
use std::time::SystemTime;

/// The fewest jobs to read at a time where only some will match.
const SIFT: usize = 50;
const MAX_WORKERS: usize = 200;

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
    /// The unfinished job with this id, or else the latest that is dead or done. Or the record at
    /// an [`address`](JobInfo::address).
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Option<JobInfo>> {
        let job = self.job_ref(id.as_ref())?;
        let mut found = self.catalog("finding a job")?.find(self.name(), job).await?;
        Ok(found.jobs.pop().map(|job| self.info(job.record, job.status, found.now)))
    }

    /// Lists up to `limit` jobs (at most 1,000), from the start or from a page's `next`.
    ///
    /// Waiting jobs come first, in due order; then running, dead and done ones. RabbitMQ lists
    /// only the state `dead`.
    ///
    /// ```
    /// # use duely::{Filter, NewJob};
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let orders = duely::Duely::connect("memory://").await?.queue::<u64>("orders");
    /// orders.send_all([1, 2, 3].map(NewJob::new)).await?;
    /// let first = orders.list(&Filter::all(), None, 2).await?;
    /// let last = orders.list(&Filter::all(), first.next.as_deref(), 2).await?;
    /// assert_eq!((first.jobs.len(), last.jobs.len(), last.next), (2, 1, None));
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, filter: &Filter, cursor: Option<&str>, limit: usize) -> Result<Page> {
        let broker = self.broker_for(filter)?;
        let sections = filter.sections();
        let (mut section, mut after) = cursor.map_or(Ok((0, START)), parse_cursor)?;
        let limit = limit.clamp(1, MAX_JOBS);
        let mut bytes = 0;
        let mut jobs = Vec::new();
        while let Some(current) = sections.get(section) {
            // The store cannot select by both a key and a state, nor successors by key. Those jobs
            // are filtered here, and few of them may match.
            let sifted =
                filter.key.is_some() && (filter.state.is_some() || *current == Section::Successors);
            // One more than fits, to learn whether there is a next page.
            let step = if sifted { limit.max(SIFT) } else { limit - jobs.len() } + 1;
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
                    return Ok(Page { jobs, next: Some(spell_cursor(section, after)) });
                }
                after = job.cursor;
                if wanted {
                    bytes += job.record.payload.len();
                    jobs.push(self.info(job.record, job.status, found.now));
                }
            }
            if !found.more {
                section += 1;
                after = START;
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
        let reports = self.catalog("listing workers")?.reports(self.name(), MAX_WORKERS).await?;
        Ok(reports.iter().filter_map(|report| WorkerInfo::parse(report)).collect())
    }
}

fn spell_cursor(section: usize, (time, rank): Cursor) -> String {
    format!("{section}-{time}-{rank}")
}

fn parse_cursor(text: &str) -> Result<(usize, Cursor)> {
    let numbers =
        text.splitn(3, '-').map(|part| part.parse().ok().filter(|&it: &u64| it < NUMBER_LIMIT));
    match numbers.collect::<Option<Vec<_>>>().as_deref() {
        Some(&[section @ 0..4, time, rank]) => Ok((section as usize, (time, rank))),
        _ => Err(Error::invalid(format!("{text:?} is not a cursor from a listing"))),
    }
}
