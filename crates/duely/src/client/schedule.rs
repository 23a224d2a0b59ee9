//! Schedules: a job for each tick of a cron line or a fixed period.

use crate::client::new_job::Draft;
use crate::model::codec::{Headers, encode_headers};
use crate::model::id::Spelling;
use crate::model::time::{self, LATEST, Millis, from_millis, millis, timestamp};
use crate::store::{Due, Outgoing, ScheduleChange, StoredSchedule, Tick};
use crate::{Error, Payload, Result};
use bytes::Bytes;
use data_encoding::BASE64;
use duely_syntax::{Cron, format_duration};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::time::{Duration, SystemTime};

/// The name of the schedule that a listener brings.
pub(crate) const OWN_SCHEDULE: &str = "listener";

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
    rule: ScheduleRule,
    payload: Result<Bytes>,
    key: Option<String>,
    queue: PhantomData<fn() -> T>,
}

impl<T> Schedule<T> {
    /// Ticks by a cron line of five fields, or six with seconds first, in an IANA time zone.
    pub fn cron(line: &str, zone: &str) -> Self {
        Self::new(ScheduleRule::Cron { line: line.into(), zone: zone.into() })
    }

    /// Ticks at a fixed period, first one period from now.
    pub fn every(period: Duration) -> Self {
        Self::new(ScheduleRule::Every(millis(period)))
    }

    fn new(rule: ScheduleRule) -> Self {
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

    /// Its stored form, as of the store's time `now`.
    pub(crate) fn stored(
        self,
        spelling: Spelling,
        max_payload: usize,
        name: &str,
        now: Millis,
    ) -> Result<StoredSchedule> {
        /// Small, since hundreds of schedules are read in one call.
        const MAX_PAYLOAD: usize = 16 * 1024;
        let draft = Draft { key: self.key, ..Draft::new(self.payload) };
        let job = draft.check(spelling, MAX_PAYLOAD.min(max_payload))?;
        let job = TickJob { payload: BASE64.encode(&job.payload), key: job.key };
        job.stored(name, &self.rule.checked()?, now)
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
pub(crate) enum ScheduleRule {
    Cron { line: String, zone: String },
    Every(Millis),
}

impl ScheduleRule {
    /// Its stored form, if it is one that a user may add.
    pub(crate) fn checked(&self) -> Result<String> {
        if let Self::Cron { line, zone } = self {
            Cron::check(line, zone)?;
        }
        // Working out a tick refuses a period that is out of range.
        self.after(0, 0)?;
        serde_json::to_string(self).map_err(Error::invalid)
    }

    /// The first tick after `now`. A period keeps in step with the tick at `last`.
    fn after(&self, last: Millis, now: Millis) -> Result<Millis> {
        Ok(match self {
            Self::Every(period @ 1..=LATEST) => last + ((now - last) / period + 1) * period,
            Self::Every(_) => return Err(Error::invalid("a period is from 1ms to 8,000 years")),
            Self::Cron { line, zone } => Cron::new(line, zone)?
                .next_after(timestamp(now))
                .map_or(LATEST, |tick| tick.as_millisecond() as Millis),
        })
    }
}

/// What each tick sends, as it is stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TickJob {
    /// In base 64.
    payload: String,
    key: Option<String>,
}

impl TickJob {
    fn stored(&self, name: &str, rule: &str, now: Millis) -> Result<StoredSchedule> {
        Ok(StoredSchedule {
            name: name.into(),
            rule: rule.into(),
            job: serde_json::to_string(self).map_err(Error::invalid)?,
            next: parse::<ScheduleRule>(rule)?.after(now, now)?,
        })
    }

    fn payload(&self) -> Result<Vec<u8>> {
        BASE64.decode(self.payload.as_bytes()).map_err(|_| Error::damaged("schedule"))
    }
}

fn parse<T: serde::de::DeserializeOwned>(stored: &str) -> Result<T> {
    serde_json::from_str(stored).map_err(|_| Error::damaged("schedule"))
}

/// Gives the listeners' own schedule this stored rule, or removes it.
pub(crate) fn own_schedule(rule: Option<&str>, now: Millis) -> Result<ScheduleChange> {
    Ok(match rule {
        Some(rule) => ScheduleChange::Put(TickJob::default().stored(OWN_SCHEDULE, rule, now)?),
        None => ScheduleChange::Remove(OWN_SCHEDULE.into()),
    })
}

/// Makes the job for the tick that is due, and moves the cursor past `now`.
pub(crate) fn tick(stored: StoredSchedule, now: Millis) -> Result<Tick> {
    let job: TickJob = parse(&stored.job)?;
    let headers = Headers::from([("duely-schedule".into(), stored.name.clone())]);
    Ok(Tick {
        due: stored.next,
        next: parse::<ScheduleRule>(&stored.rule)?.after(stored.next, now)?,
        job: Outgoing {
            due: Due::Exactly(stored.next),
            key: job.key.clone(),
            headers: encode_headers(&headers),
            ..Outgoing::new(job.payload()?.into())
        },
        name: stored.name,
        rule: stored.rule,
    })
}

impl ScheduleInfo {
    pub(crate) fn new(queue: &str, stored: StoredSchedule) -> Result<Self> {
        let job: TickJob = parse(&stored.job)?;
        let mut info = Self {
            name: stored.name,
            queue: queue.into(),
            cron: None,
            tz: None,
            every: None,
            payload: String::from_utf8_lossy(&job.payload()?).into_owned(),
            key: job.key,
            next: from_millis(stored.next),
        };
        match parse(&stored.rule)? {
            ScheduleRule::Cron { line, zone } => {
                info.cron = Some(line);
                info.tz = Some(zone);
            }
            ScheduleRule::Every(period) => {
                info.every = Some(format_duration(Duration::from_millis(period)))
            }
        }
        Ok(info)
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
