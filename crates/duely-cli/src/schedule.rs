//! `duely schedule`.

use crate::options::{Global, name, queues};
use crate::usage::usage;
use crate::{output, table, text};
use anyhow::{Result, ensure};
use duely::{Bytes, Schedule};
use serde_json::json;
use std::time::{Duration, SystemTime};

/// Make a job at each tick of a cron line or a period
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  duely schedule add reports weekly --cron '0 6 * * MON' --tz Europe/Paris
  duely schedule add checks ping --every 30s --payload db-1
  duely schedule remove checks ping")]
pub(crate) enum Command {
    /// Add a schedule, or change the one of this name
    Add(Add),
    /// List the schedules of one queue, or of all
    List {
        /// The queue
        #[arg(value_parser = name("queue"))]
        queue: Option<String>,
    },
    /// Remove a schedule; the jobs that it has made stay
    Remove(Named),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The queue that gets the jobs
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// The schedule's name within that queue
    #[arg(value_parser = name("schedule"))]
    name: String,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true))]
pub(crate) struct Add {
    #[command(flatten)]
    named: Named,
    /// Five cron fields, or six with seconds first, in the zone of --tz
    #[arg(long, group = "rule", value_name = "LINE")]
    cron: Option<String>,
    /// A fixed period, such as 30s
    #[arg(long, group = "rule", value_name = "DURATION")]
    #[arg(value_parser = duely_syntax::parse_duration)]
    every: Option<Duration>,
    /// The payload of each job [default: empty]
    #[arg(long)]
    payload: Option<String>,
    /// The key of each job, which keeps two ticks from running at once
    #[arg(long)]
    key: Option<String>,
}

impl Command {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Add(add) => add.run(global).await,
            Self::List { queue } => list(global, queue.as_deref()).await,
            Self::Remove(Named { queue, name }) => {
                let found = global.queue(&queue).await?.unschedule(&name).await?;
                ensure!(found, "queue `{queue}` has no schedule `{name}`");
                let json = json!({ "queue": queue, "name": name });
                output::answer(global, json, format!("removed {name}"))
            }
        }
    }
}

impl Add {
    async fn run(self, global: &Global) -> Result<()> {
        let zone = global.zone();
        let schedule = match self.cron {
            Some(line) => {
                let zone = global.tz.as_deref().or(zone.iana_name());
                let zone = zone.ok_or_else(|| usage("the local zone has no name; give --tz"))?;
                Schedule::<Bytes>::cron(&line, zone)
            }
            None => Schedule::every(self.every.unwrap_or_default()),
        };
        let schedule = schedule.payload(self.payload.unwrap_or_default().into_bytes());
        let schedule = self.key.into_iter().fold(schedule, Schedule::key);
        let Named { queue, name } = self.named;
        let added = global.queue(&queue).await?.schedule(&name, schedule).await?;
        let next = text::moment(added.next, &zone);
        output::answer(global, added, format!("{name} next ticks at {next}"))
    }
}

async fn list(global: &Global, queue: Option<&str>) -> Result<()> {
    let mut schedules = Vec::new();
    for queue in queues(&global.connect().await?, queue).await? {
        schedules.extend(queue.schedules().await?);
    }
    let titles = ["QUEUE", "NAME", "RULE", "ZONE", "NEXT", "KEY", "PAYLOAD"];
    table::print(global, &schedules, "no schedules", titles, |it| {
        let period = it.every.as_ref().map(|period| format!("every {period}"));
        [
            it.queue.clone(),
            it.name.clone(),
            it.cron.clone().or(period).unwrap_or_default(),
            it.tz.clone().unwrap_or_default(),
            text::relative(it.next, SystemTime::now()),
            it.key.clone().unwrap_or_default(),
            table::excerpt(it.payload.as_bytes()),
        ]
    })
}
