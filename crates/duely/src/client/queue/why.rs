//! Why a job is where it is.

use super::{Counts, Queue};
use crate::model::time::{self, Rfc3339};
use crate::{JobInfo, JobState, Result};
use serde::Serialize;
use std::time::SystemTime;

/// What a job is waiting for, or what became of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Why {
    /// For programs.
    pub reason: Reason,
    /// For people: one sentence.
    #[serde(rename = "why")]
    pub sentence: String,
    /// When this reason ends, if that is known.
    #[serde(serialize_with = "time::serialize_option")]
    pub until: Option<SystemTime>,
}

/// The kinds of [`Why`]. In JSON each is in snake case, as `not_due`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Its time has not come.
    NotDue,
    /// An attempt failed or was put off for a reason, and the next is not due.
    Retrying,
    /// Its queue is paused.
    Paused,
    /// Another job of its key goes first.
    Behind,
    /// A limit of its queue or its key holds it back.
    Throttled,
    /// Nobody listens to its queue.
    NoWorker,
    /// It waits for a free worker.
    Ready,
    /// A worker has it.
    Running,
    /// It is dead.
    Dead,
    /// It is done.
    Done,
}

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sentence)
    }
}

fn why(reason: Reason, sentence: String, until: Option<SystemTime>) -> Why {
    Why { reason, sentence, until }
}

impl<T> Queue<T> {
    /// Says why the job with this id has not run, or what became of it.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// let why = mail.why(mail.send("welcome").await?.id).await?.unwrap();
    /// assert_eq!(why.reason, duely::Reason::NoWorker);
    /// assert_eq!(why.sentence, "Due, but no worker has listened to queue mail yet.");
    /// # Ok(()) }
    /// ```
    pub async fn why(&self, id: impl AsRef<str>) -> Result<Option<Why>> {
        let Some(job) = self.get(id).await? else { return Ok(None) };
        let due = Rfc3339(job.due);
        let ended = Rfc3339(job.ended_at.unwrap_or(job.due));
        let attempt = job.attempt;
        let worker = job.worker.as_deref().unwrap_or_default();
        let error = job.last_error().unwrap_or("no reason was recorded");
        let has_failed = attempt > 0 && job.errors.last().is_none_or(|last| last.spent_attempt);
        Ok(Some(match job.state {
            JobState::Scheduled if has_failed => why(
                Reason::Retrying,
                format!("Waiting for a retry at {due}, after attempt {attempt} failed: {error}"),
                Some(job.due),
            ),
            JobState::Scheduled => self.why_scheduled(&job).await?,
            JobState::Ready => self.why_ready(&job).await?,
            JobState::Running => {
                let sentence = format!("Running on worker {worker}, in attempt {attempt}.");
                why(Reason::Running, sentence, None)
            }
            JobState::Dead => why(Reason::Dead, format!("Dead since {ended}: {error}"), None),
            JobState::Done => why(Reason::Done, format!("Done at {ended}."), None),
        }))
    }

    /// For a job whose last error, if it has any, is the reason for a hold or a snooze.
    async fn why_scheduled(&self, job: &JobInfo) -> Result<Why> {
        let due = Rfc3339(job.due);
        // A handler that holds its key back makes the job due when the hold ends.
        let held = self.why_key(job).await?.filter(|held| held.until == Some(job.due));
        Ok(match (held, job.last_error()) {
            (Some(held), None) => held,
            (Some(held), Some(error)) => {
                let sentence = format!("{}, after: {error}", held.sentence.trim_end_matches('.'));
                Why { sentence, ..held }
            }
            (None, Some(error)) => {
                let sentence = format!("Waiting for a retry at {due}, after: {error}");
                why(Reason::Retrying, sentence, Some(job.due))
            }
            (None, None) => why(Reason::NotDue, format!("Not due until {due}."), Some(job.due)),
        })
    }

    async fn why_ready(&self, job: &JobInfo) -> Result<Why> {
        let name = self.name();
        let counts = self.stats().await?;
        if counts.paused {
            return Ok(why(Reason::Paused, format!("Due, but queue {name} is paused."), None));
        }
        let holder = self.get(&job.id).await?.filter(|holder| holder.address != job.address);
        if holder.is_some_and(|holder| holder.state == JobState::Running) {
            return Ok(why(
                Reason::Behind,
                "Behind the running job that it replaces.".into(),
                None,
            ));
        }
        if let Some(why) = self.why_key(job).await? {
            return Ok(why);
        }
        let workers = self.workers().await?;
        if !workers.iter().any(|worker| worker.is_listening(counts.at)) {
            let since = workers.first().map(|last| format!(" since {}", Rfc3339(last.seen)));
            let since = since.unwrap_or_else(|| " yet".into());
            let sentence = format!("Due, but no worker has listened to queue {name}{since}.");
            return Ok(why(Reason::NoWorker, sentence, None));
        }
        Ok(match counts.throttled_until {
            Some(until) => {
                let sentence = format!("Throttled by the queue's rate until {}.", Rfc3339(until));
                why(Reason::Throttled, sentence, Some(until))
            }
            None => {
                let Counts { ready, running, .. } = counts;
                let sentence = format!(
                    "Due, and waiting for a free worker: {ready} ready, {running} running."
                );
                why(Reason::Ready, sentence, None)
            }
        })
    }

    async fn why_key(&self, job: &JobInfo) -> Result<Option<Why>> {
        let Some(key) = &job.key else { return Ok(None) };
        let Some(lane) = self.keys(key, 1).await?.pop().filter(|lane| lane.key == *key) else {
            return Ok(None);
        };
        if lane.first != job.id {
            let sentence = format!("Behind job {} in key {key}.", lane.first);
            return Ok(Some(why(Reason::Behind, sentence, None)));
        }
        Ok(lane.throttled_until.map(|until| {
            let sentence = format!("Throttled in key {key} until {}.", Rfc3339(until));
            why(Reason::Throttled, sentence, Some(until))
        }))
    }
}
