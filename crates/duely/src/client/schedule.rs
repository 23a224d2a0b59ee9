//! Schedules: a job for each tick of a cron line or a fixed period.

use crate::client::new_job::Draft;
use crate::model::codec::Headers;
use crate::model::time::{self, LATEST, Millis, from_millis, millis, timestamp};
use crate::store::Outgoing;
use crate::{Error, Payload, Queue, Result};
use bytes::Bytes;
use data_encoding::BASE64;
use duely_syntax::{Cron, format_duration};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::time::{Duration, SystemTime};

/// A rule that makes one job for each tick, however many processes run.
///
/// The queue's consumers make the jobs. After a time with none, one job catches up.
///
/// ```
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let reports = duely::Duely::connect("memory://").await?.queue::<String>("reports");
/// let mondays = duely::Schedule::cron("0 6 * * MON", "Europe/Paris").payload("sales");
/// let stored = reports.schedule("weekly", mondays).await?;
/// assert!(stored.next > std::time::SystemTime::now());
/// # Ok(()) }
/// ```
#[must_use = "a schedule does nothing until it is added to a queue"]
pub struct Schedule<T> {
    rule: Rule,
    payload: Result<Bytes>,
    key: Option<String>,
    queue: PhantomData<fn() -> T>,
}

impl<T> Schedule<T> {
    /// Ticks by a cron line of five fields, or six with seconds first, in an IANA time zone.
    pub fn cron(line: &str, zone: &str) -> Self {
        Self::new(Rule::Cron { line: line.into(), zone: zone.into() })
    }

    /// Ticks at a fixed period, first one period from now.
    pub fn every(period: Duration) -> Self {
        Self::new(Rule::Every(millis(period)))
    }

    pub(crate) fn new(rule: Rule) -> Self {
        Self { rule, payload: Ok(Bytes::new()), key: None, queue: PhantomData }
    }

    /// The payload of each job. Without this it is empty.
    pub fn payload(mut self, payload: impl Payload<T>) -> Self {
        self.payload = payload.encode();
        self
    }

    /// The key of each job, which keeps two ticks from running at once.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    pub(crate) fn check(self, queue: &Queue<Bytes>) -> Result<Ticker> {
        /// Small, since every tick rewrites the schedule, payload included.
        const MAX_PAYLOAD: usize = 16 * 1024;
        let draft = Draft { key: self.key, ..Draft::new(self.payload) };
        let job = draft.check(queue.spelling(), MAX_PAYLOAD.min(queue.duely().max_payload()))?;
        // Working out a tick is what proves the rule.
        self.rule.after(0, 0)?;
        Ok(Ticker { rule: self.rule, payload: BASE64.encode(&job.payload), key: job.key, next: 0 })
    }
}

impl<T> std::fmt::Debug for Schedule<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Schedule")
            .field("rule", &self.rule)
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Rule {
    Cron { line: String, zone: String },
    Every(Millis),
}

impl Rule {
    /// The first tick after `now`. A period keeps in step with the tick at `last`.
    pub(crate) fn after(&self, last: Millis, now: Millis) -> Result<Millis> {
        Ok(match self {
            Self::Every(period @ 1..=LATEST) => last + ((now - last) / period + 1) * period,
            Self::Every(_) => return Err(Error::invalid("a period is from 1ms to 8,000 years")),
            Self::Cron { line, zone } => Cron::new(line, zone)?
                .next_after(timestamp(now))
                .map_or(LATEST, |tick| tick.as_millisecond() as Millis),
        })
    }
}

/// A schedule as it is stored, with its cursor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ticker {
    pub rule: Rule,
    /// In base 64.
    payload: String,
    key: Option<String>,
    pub next: Millis,
}

impl Ticker {
    fn payload(&self) -> Bytes {
        BASE64.decode(self.payload.as_bytes()).unwrap_or_default().into()
    }

    /// Makes the job for the tick that is due, and moves the cursor past `now`.
    pub(crate) fn tick(&mut self, name: &str, now: Millis) -> Result<Outgoing> {
        let headers = Headers::from([("duely-schedule".into(), name.into())]);
        let job = Outgoing::tick(self.next, self.key.clone(), &headers, self.payload());
        self.next = self.rule.after(self.next, now)?;
        Ok(job)
    }

    pub(crate) fn info(&self, queue: &str, name: &str) -> ScheduleInfo {
        let (cron, tz, every) = match self.rule.clone() {
            Rule::Cron { line, zone } => (Some(line), Some(zone), None),
            Rule::Every(period) => {
                (None, None, Some(format_duration(Duration::from_millis(period))))
            }
        };
        ScheduleInfo {
            name: name.into(),
            queue: queue.into(),
            cron,
            tz,
            every,
            payload: String::from_utf8_lossy(&self.payload()).into_owned(),
            key: self.key.clone(),
            next: from_millis(self.next),
        }
    }
}

/// A stored schedule.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// Its name within the queue. A listener's own is called `listener`.
    pub name: String,
    /// The queue that gets its jobs.
    pub queue: String,
    /// Its cron line.
    pub cron: Option<String>,
    /// The time zone of that line.
    pub tz: Option<String>,
    /// Its period, if it has no cron line.
    pub every: Option<String>,
    /// The payload of each job, as text.
    pub payload: String,
    /// The key of each job.
    pub key: Option<String>,
    /// Its next tick.
    #[serde(serialize_with = "time::serialize")]
    pub next: SystemTime,
}
