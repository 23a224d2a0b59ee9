//! Cancelling, moving and replaying one job.

use super::Queue;
use crate::model::id;
use crate::model::time::from_millis;
use crate::store::{Act, Acted, Action, DeadJob};
use crate::{Error, ErrorKind, Payload, Result, When};
use serde::Serialize;
use std::time::SystemTime;

/// What a cancel found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cancel {
    /// The job is gone, and will not run.
    Cancelled,
    /// The job is running. Its handler is told, and no retry follows.
    WasRunning,
    /// No unfinished job has this id.
    NotFound,
}

impl<T> Queue<T> {
    /// Cancels the unfinished job with this id, and the job that waits to replace it.
    ///
    /// Here and in every method that takes an id, an [`address`](crate::JobInfo::address) means one
    /// record alone.
    pub async fn cancel(&self, id: impl AsRef<str>) -> Result<Cancel> {
        Ok(match self.act("cancelling", Action::Cancel, id.as_ref()).await? {
            Acted::Done(_) => Cancel::Cancelled,
            Acted::Stopped | Acted::Running => Cancel::WasRunning,
            _ => Cancel::NotFound,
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
        let id = id.as_ref();
        let action = Action::Move(when.into().checked()?);
        self.due(self.act("rescheduling", action, id).await?, "waiting", id)
    }

    /// Makes a dead job ready again, with all its attempts and no expiry. An id means the last job
    /// to have died with it.
    pub async fn retry(&self, id: impl AsRef<str>) -> Result<()> {
        let id = id.as_ref();
        self.due(self.act("retrying one job", Action::Revive, id).await?, "dead", id).map(drop)
    }

    /// Removes a dead job.
    pub async fn discard(&self, id: impl AsRef<str>) -> Result<()> {
        let id = id.as_ref();
        self.due(self.act("removing one job", Action::Discard, id).await?, "dead", id).map(drop)
    }

    async fn act(&self, feature: &str, action: Action, id: &str) -> Result<Acted> {
        let job = self.job_ref(id)?;
        if let (Some(broker), Action::Revive | Action::Discard) = (self.broker()?, action) {
            let job = DeadJob { id: self.spelling().id(&job.handle), serial: job.serial };
            let count = broker.act_on_dead(self.name(), action, Some(job)).await?;
            return Ok(if count == 0 { Acted::NotFound } else { Acted::Done(0) });
        }
        let acted = self.catalog(feature)?.act(self.name(), Act::on(action, vec![job])).await?;
        acted.answers.first().copied().ok_or_else(|| Error::damaged("reply"))
    }

    fn due(&self, acted: Acted, state: &str, id: &str) -> Result<SystemTime> {
        let (kind, message) = match acted {
            Acted::Done(due) => return Ok(from_millis(due)),
            Acted::NotFound => {
                (ErrorKind::NotFound, format!("queue `{}` has no {state} job {id:?}", self.name()))
            }
            Acted::Running | Acted::Stopped => {
                (ErrorKind::Conflict, format!("job {id:?} is already running"))
            }
            Acted::Taken => {
                (ErrorKind::Conflict, format!("an unfinished job now has the id of {id:?}"))
            }
            Acted::Superseded => {
                let cause = "a later job with its id has succeeded within `dedupe_for`";
                (ErrorKind::Conflict, format!("job {id:?} stays dead: {cause}"))
            }
            Acted::ExpiresFirst => {
                let advice = "to change its expiry too, send it again with `replace`";
                (ErrorKind::Invalid, format!("job {id:?} would expire before it is due; {advice}"))
            }
        };
        Err(Error::new(kind, message))
    }
}
