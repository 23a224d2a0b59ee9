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

    pub(super) fn includes(&self, state: JobState) -> bool {
        self.state.is_none_or(|wanted| wanted == state)
    }

    /// The sections that hold the waiting jobs that match. A key's also hold its running jobs.
    pub(super) fn waiting_sections(&self) -> Vec<Section> {
        match (self.state, self.key.clone()) {
            (Some(JobState::Running | JobState::Dead | JobState::Done), _) => Vec::new(),
            (_, Some(key)) => vec![Section::Lane(key), Section::Successors],
            (Some(JobState::Ready), None) => vec![Section::Ready],
            (Some(JobState::Scheduled), None) => vec![Section::Scheduled],
            (None, None) => vec![Section::Waiting],
        }
    }

    /// Whether the running jobs that match must be looked for in their own section.
    pub(super) fn needs_running_section(&self) -> bool {
        self.state.map_or(self.key.is_none(), |state| state == JobState::Running)
    }

    /// In the order that jobs pass through them, so that a listing does not miss one that moves on.
    pub(super) fn sections(&self) -> Vec<Section> {
        let mut sections = self.waiting_sections();
        sections.extend(self.needs_running_section().then_some(Section::Running));
        for (state, end) in [(JobState::Dead, End::Dead), (JobState::Done, End::Done)] {
            sections.extend(self.includes(state).then(|| Section::Ended(end, self.key.clone())));
        }
        sections
    }

    pub(super) fn matches(&self, job: &Listed, now: Millis) -> bool {
        self.includes(job.status.state(job.record.due, now))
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
        "RabbitMQ can {verb} only the state {states}; name it, or use a SQLite, PostgreSQL \
         or Redis store, with the relay to deliver to RabbitMQ"
    );
    Error::new(ErrorKind::Unsupported, message)
}
