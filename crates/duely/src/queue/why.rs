//! Why a job is where it is.

use super::Queue;
use crate::time::{self, Rfc3339};
use crate::{JobInfo, JobState, Result};
use serde::Serialize;
use std::time::SystemTime;

/// What a job is waiting for, or what became of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Why {
    /// For programs: `not_due`, `retrying`, `paused`, `behind`, `throttled`, `no_worker`, `ready`,
    /// `running`, `dead` or `done`.
    pub reason: &'static str,
    /// For people: one sentence.
    #[serde(rename = "why")]
    pub sentence: String,
    /// When this reason ends, if that is known.
    #[serde(serialize_with = "time::serialize_option")]
    pub until: Option<SystemTime>,
}

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sentence)
    }
}

fn why(reason: &'static str, sentence: String, until: Option<SystemTime>) -> Why {
    Why { reason, sentence, until }
}

impl<T> Queue<T> {
    /// Says why the job with this id has not run, or what became of it.
    pub async fn why(&self, id: impl AsRef<str>) -> Result<Option<Why>> {
        let Some(job) = self.get(id).await? else { return Ok(None) };
        let (due, ended) = (Rfc3339(job.due), Rfc3339(job.ended_at.unwrap_or(job.due)));
        let (attempt, worker) = (job.attempt, job.worker.as_deref().unwrap_or_default());
        let error = job.last_error().unwrap_or("no reason was recorded");
        Ok(Some(match job.state {
            JobState::Scheduled if attempt > 0 => why(
                "retrying",
                format!("Waiting for a retry at {due}, after attempt {attempt} failed: {error}"),
                Some(job.due),
            ),
            JobState::Scheduled => match self.why_key(&job).await? {
                // A handler that holds its key back makes the job due when the hold ends.
                Some(held) if held.until == Some(job.due) => held,
                _ => why("not_due", format!("Not due until {due}."), Some(job.due)),
            },
            JobState::Ready => self.why_ready(&job).await?,
            JobState::Running => {
                why("running", format!("Running on worker {worker}, in attempt {attempt}."), None)
            }
            JobState::Dead => why("dead", format!("Dead since {ended}: {error}"), None),
            JobState::Done => why("done", format!("Done at {ended}."), None),
        }))
    }

    async fn why_ready(&self, job: &JobInfo) -> Result<Why> {
        let (counts, name) = (self.stats().await?, self.name());
        if counts.paused {
            return Ok(why("paused", format!("Due, but queue {name} is paused."), None));
        }
        if let Some(why) = self.why_key(job).await? {
            return Ok(why);
        }
        let workers = self.workers().await?;
        if !workers.iter().any(|worker| worker.is_listening(counts.at)) {
            let since = workers.first().map(|last| format!(" since {}", Rfc3339(last.seen)));
            let since = since.unwrap_or_else(|| " yet".into());
            let sentence = format!("Due, but no worker has listened to queue {name}{since}.");
            return Ok(why("no_worker", sentence, None));
        }
        Ok(match counts.throttled_until {
            Some(until) => {
                let sentence = format!("Throttled by the queue's rate until {}.", Rfc3339(until));
                why("throttled", sentence, Some(until))
            }
            None => {
                let (ready, running) = (counts.ready, counts.running);
                let sentence = format!(
                    "Due, and waiting for a free worker: {ready} ready, {running} running."
                );
                why("ready", sentence, None)
            }
        })
    }

    async fn why_key(&self, job: &JobInfo) -> Result<Option<Why>> {
        let Some(key) = &job.key else { return Ok(None) };
        let Some(lane) = self.keys(key, 1).await?.pop().filter(|lane| lane.key == *key) else {
            return Ok(None);
        };
        if lane.first != job.id {
            return Ok(Some(why(
                "behind",
                format!("Behind job {} in key {key}.", lane.first),
                None,
            )));
        }
        Ok(lane.throttled_until.map(|until| {
            why(
                "throttled",
                format!("Throttled in key {key} until {}.", Rfc3339(until)),
                Some(until),
            )
        }))
    }
}
