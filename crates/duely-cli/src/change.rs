//! `duely cancel`, `reschedule` and `retry`: for one job, or for all that match.

use crate::options::{Due, Global, Matching, name};
use crate::usage::usage;
use crate::{output, text};
use anyhow::{Result, ensure};
use duely::JobState::{self, Dead, Ready, Running, Scheduled};
use duely::{Bytes, Filter, Queue};
use serde_json::json;

#[derive(clap::Args)]
struct Jobs {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// The id of one job, or the address of one of its records
    #[arg(allow_negative_numbers = true, conflicts_with_all = ["all", "state", "key"])]
    id: Option<String>,
    /// Every job that this can be done to
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    matching: Matching,
}

enum Chosen {
    One(String),
    All(Filter),
}

impl Jobs {
    /// Refuses a state that the command does not act on, which would silently match nothing.
    async fn open(self, global: &Global, states: &[JobState]) -> Result<(Queue<Bytes>, Chosen)> {
        if let Some(state) = self.matching.state.filter(|state| !states.contains(state)) {
            let states = states.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(" or ");
            return Err(usage(format!(
                "this acts on {states} jobs, not {state} ones; `duely queue purge` removes any"
            )));
        }
        if self.id.is_none() && !self.all && self.matching.is_everything() {
            return Err(usage("give a job's id, or choose jobs with --all, --state or --key"));
        }
        let chosen = self.id.map_or_else(|| Chosen::All(self.matching.filter()), Chosen::One);
        Ok((global.queue(&self.queue).await?, chosen))
    }
}

/// Prints how many jobs something was `done` to.
pub(crate) fn report(global: &Global, done: &str, count: u64) -> Result<()> {
    output::answer(global, json!({ done: count }), format!("{done} {}", text::jobs(count)))
}

/// Cancel a job, or all that match
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely cancel orders order-7
  duely cancel orders --key user-7 --state scheduled")]
pub(crate) struct Cancel {
    #[command(flatten)]
    jobs: Jobs,
}

impl Cancel {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        match self.jobs.open(global, &[Scheduled, Ready, Running]).await? {
            (queue, Chosen::One(id)) => {
                let outcome = queue.cancel(&id).await?;
                let json = json!({ "id": id, "outcome": outcome });
                output::answer(global, json, text::word(outcome))?;
                let found = outcome != duely::Cancel::NotFound;
                ensure!(found, "queue `{}` has no unfinished job {id:?}", queue.name());
                Ok(())
            }
            (queue, Chosen::All(filter)) => {
                report(global, "cancelled", queue.cancel_all(&filter).await?)
            }
        }
    }
}

/// Give a waiting job, or all that match, a new due time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely reschedule orders order-7 --in 10m
  duely reschedule orders --state scheduled --in 0")]
pub(crate) struct Reschedule {
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    due: Due,
}

impl Reschedule {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let when = self.due.when(global)?.ok_or_else(|| usage("give a time, with --in or --at"))?;
        match self.jobs.open(global, &[Scheduled, Ready]).await? {
            (queue, Chosen::One(id)) => {
                let due = queue.reschedule(&id, when).await?;
                let json = json!({ "id": id, "due": duely_syntax::format_time(due) });
                output::answer(global, json, format!("due {}", text::moment(due, &global.zone())))
            }
            (queue, Chosen::All(filter)) => {
                report(global, "rescheduled", queue.reschedule_all(&filter, when).await?)
            }
        }
    }
}

/// Make a dead job, or all that match, ready again
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely retry orders order-7
  duely retry orders --all")]
pub(crate) struct Retry {
    #[command(flatten)]
    jobs: Jobs,
}

impl Retry {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let count = match self.jobs.open(global, &[Dead]).await? {
            (queue, Chosen::One(id)) => queue.retry(id).await.map(|()| 1)?,
            (queue, Chosen::All(filter)) => queue.retry_all(&filter).await?,
        };
        report(global, "retried", count)
    }
}
