//! Cancelling, moving and replaying jobs, one at a time or all that match.

use super::filter::only_in_state;
use super::{Filter, Queue};
use crate::model::id;
use crate::model::time::from_millis;
use crate::store::{Acted, Action, Due, End, Listed, MAX_JOBS, START, Section, Status, Target};
use crate::{Error, ErrorKind, JobState, Payload, Result, When};
use serde::Serialize;
use std::time::SystemTime;

/// What a cancel found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cancel {
    /// The job is gone, and will not run.
    Cancelled,
    /// The job is running. Its handler is told, and no retry follows.
    WasRunning,
    /// No unfinished job has this id.
    NotFound,
}

impl<T> Queue<T> {
    /// Cancels the unfinished job with this id.
    pub async fn cancel(&self, id: impl AsRef<str>) -> Result<Cancel> {
        Ok(match self.act("cancelling", Action::Cancel, id.as_ref()).await? {
            Acted::Done(_) => Cancel::Cancelled,
            Acted::Running => Cancel::WasRunning,
            Acted::NotFound | Acted::Taken => Cancel::NotFound,
        })
    }

    /// Cancels the job that was sent as `unique` with this payload, and with no key or secret header.
    pub async fn cancel_unique(&self, payload: impl Payload<T>) -> Result<Cancel> {
        self.cancel(self.unique_id(None, payload)?).await
    }

    /// The id that a `unique` job with this key and payload has, unless it has a secret header.
    pub fn unique_id(&self, key: Option<&str>, payload: impl Payload<T>) -> Result<String> {
        Ok(id::unique(key, &payload.encode()?))
    }

    /// Gives a waiting job a new due time, and returns it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// let sent = mail.send("your trial ends").after(Duration::from_secs(60)).await?;
    /// assert!(mail.reschedule(&sent.id, Duration::from_secs(3600)).await? > sent.due);
    /// # Ok(()) }
    /// ```
    pub async fn reschedule(
        &self,
        id: impl AsRef<str>,
        when: impl Into<When>,
    ) -> Result<SystemTime> {
        let (id, action) = (id.as_ref(), Action::Move(when.into().checked()?));
        self.due(self.act("rescheduling", action, id).await?, "waiting", id)
    }

    /// Makes a dead job ready again, with all its attempts and no expiry.
    pub async fn retry(&self, id: impl AsRef<str>) -> Result<()> {
        let id = id.as_ref();
        self.due(self.act("retrying one job", Action::Revive, id).await?, "dead", id).map(drop)
    }

    /// Removes a dead job.
    pub async fn discard(&self, id: impl AsRef<str>) -> Result<()> {
        let id = id.as_ref();
        self.due(self.act("removing one job", Action::Discard, id).await?, "dead", id).map(drop)
    }

    /// Cancels every unfinished job that matches, and counts them.
    pub async fn cancel_all(&self, filter: &Filter) -> Result<u64> {
        let sections = filter.sections_that(|it| !matches!(it, Section::Ended(..)));
        self.act_on_all(filter, sections, Action::Cancel).await
    }

    /// Gives every waiting job that matches a new due time, and counts them.
    pub async fn reschedule_all(&self, filter: &Filter, when: impl Into<When>) -> Result<u64> {
        let due = match when.into().checked()? {
            // One time for all, by which a job that was moved is known when the scan meets it again.
            Due::After(delay) => {
                let (_, now) = self.store()?.config(self.name()).await?;
                Due::At(now + delay + delay.min(1))
            }
            due => due,
        };
        let sections =
            filter.sections_that(|it| !matches!(it, Section::Ended(..) | Section::Running));
        self.act_on_all(filter, sections, Action::Move(due)).await
    }

    /// Retries every dead job that matches, and counts them. One whose id is taken stays dead.
    pub async fn retry_all(&self, filter: &Filter) -> Result<u64> {
        let sections = filter.sections_that(|it| matches!(it, Section::Ended(End::Dead, _)));
        self.act_on_all(filter, sections, Action::Revive).await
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
        let ended = filter.sections_that(|it| matches!(it, Section::Ended(..)));
        let count = self.cancel_all(filter).await?
            + self.act_on_all(filter, ended, Action::Discard).await?;
        if matches!(filter.state, None | Some(JobState::Done)) {
            let spent = Section::Ended(End::Spent, filter.key.clone());
            self.act_on_all(filter, vec![spent], Action::Discard).await?;
        }
        Ok(count)
    }

    async fn act(&self, feature: &str, action: Action, id: &str) -> Result<Acted> {
        let target = Target { handle: self.handle(id)?, serial: None };
        if let (Some(broker), Action::Revive | Action::Discard) = (self.broker()?, action) {
            let count = broker.act_on_dead(self.name(), action, Some(id)).await?;
            return Ok(if count == 0 { Acted::NotFound } else { Acted::Done(0) });
        }
        let acted = self.catalog(feature)?.act(self.name(), action, vec![target]).await?;
        acted.first().copied().ok_or_else(|| Error::damaged("reply"))
    }

    fn due(&self, acted: Acted, state: &str, id: &str) -> Result<SystemTime> {
        let (kind, message) = match acted {
            Acted::Done(due) => return Ok(from_millis(due)),
            Acted::NotFound => {
                (ErrorKind::NotFound, format!("queue `{}` has no {state} job {id:?}", self.name()))
            }
            Acted::Running => (ErrorKind::Conflict, format!("job {id:?} is already running")),
            Acted::Taken => {
                (ErrorKind::Conflict, format!("an unfinished job now has the id {id:?}"))
            }
        };
        Err(Error::new(kind, message))
    }

    async fn act_on_all(
        &self,
        filter: &Filter,
        sections: Vec<Section>,
        action: Action,
    ) -> Result<u64> {
        // Half a call's worth, as each job is both read and changed.
        const STEP: usize = MAX_JOBS / 2;
        if let (Some(broker), Action::Revive) = (self.broker_for(filter)?, action) {
            return match sections.is_empty() {
                true => Ok(0),
                false => broker.act_on_dead(self.name(), action, None).await,
            };
        }
        let catalog = self.catalog("cancelling or rescheduling")?;
        let (mut count, mut began) = (0, None);
        for section in sections {
            let mut next = Some(START);
            while let Some(after) = next {
                let found = catalog.scan(self.name(), section.clone(), after, STEP).await?;
                let began = *began.get_or_insert(found.now);
                next = found.jobs.last().filter(|_| found.more).map(|job| job.cursor);
                // Each of these ends a scan that would chase the jobs it has changed.
                let untouched = |job: &Listed| match (action, &job.status) {
                    (Action::Revive, Status::Ended(_, at)) => *at <= began,
                    (Action::Move(Due::At(due)), _) => {
                        due.max(found.now) != job.record.due.max(found.now)
                    }
                    _ => true,
                };
                let targets = (found.jobs.into_iter())
                    .filter(|job| filter.matches(job, found.now) && untouched(job))
                    .map(|Listed { record, .. }| Target {
                        handle: record.handle,
                        serial: Some(record.serial),
                    });
                let acted = catalog.act(self.name(), action, targets.collect()).await?;
                count += acted.iter().filter(|&&acted| took_effect(action, acted)).count() as u64;
            }
        }
        Ok(count)
    }
}

/// A cancel reaches a running job too.
fn took_effect(action: Action, acted: Acted) -> bool {
    matches!((action, acted), (_, Acted::Done(_)) | (Action::Cancel, Acted::Running))
}
