//! Which of a queue's jobs a call is about.

use super::Queue;
use crate::model::time::Millis;
use crate::store::{Broker, End, Listed, Section};
use crate::{Error, ErrorKind, JobState, Result};

/// Which jobs of a queue are meant. The default is all of them.
///
/// ```
/// # use duely::{Filter, JobState};
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
/// mail.send("welcome").key("ann").await?;
/// mail.send("welcome").key("bob").await?;
/// assert_eq!(mail.cancel_all(&Filter::all().state(JobState::Ready).key("ann")).await?, 1);
/// # Ok(()) }
/// ```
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

    pub(super) fn sections_that(&self, keep: fn(&Section) -> bool) -> Vec<Section> {
        self.sections().into_iter().filter(keep).collect()
    }

    pub(super) fn matches(&self, job: &Listed, now: Millis) -> bool {
        self.state.is_none_or(|wanted| wanted == job.status.state(job.record.due, now))
            && (self.key.is_none() || self.key == job.record.key)
    }
}

impl<T> Queue<T> {
    /// Checks a filter, and gives the broker if the store is one.
    pub(super) fn broker_for(&self, filter: &Filter) -> Result<Option<&dyn Broker>> {
        if let Some(key) = &filter.key {
            crate::client::new_job::check_key(key)?;
            self.catalog("keys")?;
        }
        self.broker()
    }
}

pub(super) fn only_in_state(verb: &str, states: &str) -> Error {
    let message = format!(
        "RabbitMQ can {verb} only the state {states}; name it, or use a SQLite or Redis store, \
         with the relay to deliver to RabbitMQ"
    );
    Error::new(ErrorKind::Unsupported, message)
}
