//! `duely schedule`.

use crate::options::{Global, name, queues};
use crate::usage::usage;
use crate::{output, table, text};
use anyhow::{Result, ensure};
use duely::{Bytes, Schedule, ScheduleInfo};
use duely_syntax::{Cron, format_time, local_zone, parse_zone};
use jiff::Timestamp;
use serde::Serialize;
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
    /// Five cron fields, six with seconds first, or seven with a year, in the zone of --tz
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

/// When a schedule ticks.
enum Rule {
    Cron { cron: Cron, line: String, zone: String },
    Every(Duration),
}

impl Rule {
    fn of_line(line: String, global: &Global) -> Result<Self> {
        let given = Cron::zone_of(&line).or(global.tz.as_deref()).map(String::from);
        let known_zone = given.or_else(local_zone::name);
        // A mistake in the line is reported first, and a period needs no zone.
        let zone = known_zone.as_deref().unwrap_or("UTC");
        Cron::check(&line, zone).map_err(usage)?;
        let cron = Cron::new(&line, zone)?;
        if let Some(period) = cron.period() {
            return Ok(Self::Every(period));
        }
        if cron.next_after(Timestamp::now()).is_none() {
            return Err(usage("the cron line's last tick has passed, so it would never fire"));
        }
        let zone = known_zone.ok_or_else(|| {
            usage("cannot tell the name of the local zone; give it, as in --tz Asia/Shanghai")
        })?;
        Ok(Self::Cron { cron, line, zone })
    }

    fn schedule(&self) -> Schedule<Bytes> {
        match self {
            Self::Cron { line, zone, .. } => Schedule::cron(line, zone),
            Self::Every(period) => Schedule::every(*period),
        }
    }

    /// The tick that follows `tick`. One job catches up for all the ticks before `now`.
    fn after(&self, tick: Timestamp, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron { cron, .. } => cron.next_after(tick.max(now)),
            Self::Every(period) => {
                let overdue = Duration::try_from(now.duration_since(tick)).unwrap_or_default();
                let since_last = Duration::from_nanos_u128(overdue.as_nanos() % period.as_nanos());
                tick.checked_add(overdue - since_last + *period).ok()
            }
        }
    }
}

#[derive(Serialize)]
struct Added {
    #[serde(flatten)]
    schedule: ScheduleInfo,
    next_ticks: Vec<String>,
}

impl Add {
    async fn run(self, global: &Global) -> Result<()> {
        let rule = match self.cron {
            Some(line) => Rule::of_line(line, global)?,
            None => Rule::Every(self.every.unwrap_or_default()),
        };
        let mut schedule = rule.schedule().payload(self.payload.unwrap_or_default().into_bytes());
        if let Some(key) = self.key {
            schedule = schedule.key(key);
        }
        let Named { queue, name } = self.named;
        let added = global.queue_or_create(&queue).await?.schedule(&name, schedule).await?;
        show_ticks(global, &rule, added)
    }
}

/// Shows the next three ticks, in which a misread weekday or zone is plain to see.
fn show_ticks(global: &Global, rule: &Rule, schedule: ScheduleInfo) -> Result<()> {
    let now = Timestamp::now();
    let first = Timestamp::try_from(schedule.next)?;
    let ticks = std::iter::successors(Some(first), |&tick| rule.after(tick, now)).take(3);
    if global.json {
        let times = ticks.map(|tick| SystemTime::try_from(tick).map(format_time));
        let next_ticks = times.collect::<Result<_, _>>()?;
        return output::json_lines([Added { schedule, next_ticks }]);
    }
    let (zone, zone_name) = match rule {
        Rule::Cron { zone, .. } => (parse_zone(zone)?, Some(zone.clone())),
        Rule::Every(_) => (global.zone(), global.tz.clone().or_else(local_zone::name)),
    };
    let zone_name = zone_name.as_deref().unwrap_or("local time");
    output::line(format!("{} next ticks at:", schedule.name))?;
    for tick in ticks {
        let local = tick.to_zoned_datetime(zone.clone());
        let distance = text::relative(tick.try_into()?, now.try_into()?);
        output::line(format!("  {} {zone_name} ({distance})", local.strftime("%a %F %T %:z")))?;
    }
    Ok(())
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
