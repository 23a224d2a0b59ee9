//! `duely stats`, `keys` and `workers`.

use crate::options::{Global, name, queues};
use crate::text::relative;
use crate::{output, table};
use anyhow::Result;
use duely::{Counts, Duely, JobState, WorkerInfo};
use serde::Serialize;
use std::io::{IsTerminal, stdout};
use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

/// Count the jobs in each state, for one queue or all
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely stats --watch
  duely stats orders --json | jq .dead")]
pub(crate) struct Stats {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: Option<String>,
    /// Count again every second, until Ctrl-C
    #[arg(long, short)]
    watch: bool,
}

#[derive(Serialize)]
struct Counted {
    queue: String,
    #[serde(flatten)]
    counts: Counts,
}

impl Stats {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let duely = global.connect().await?;
        if !self.watch {
            return print_counts(global, &self.count(&duely).await?);
        }
        loop {
            let counted = self.count(&duely).await;
            if !global.json {
                output::write(if stdout().is_terminal() { "\x1b[H\x1b[J" } else { "\n" })?;
            }
            match counted {
                Ok(counted) => print_counts(global, &counted)?,
                // An outage is when people watch most closely.
                Err(error) => output::note(format!("error: {}", output::describe(&error))),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn count(&self, duely: &Duely) -> Result<Vec<Counted>> {
        let mut counted = Vec::new();
        for queue in queues(duely, self.queue.as_deref()).await? {
            counted.push(Counted { queue: queue.name().into(), counts: queue.stats().await? });
        }
        Ok(counted)
    }
}

fn print_counts(global: &Global, counted: &[Counted]) -> Result<()> {
    let titles =
        ["QUEUE", ">SCHEDULED", ">READY", ">RUNNING", ">DEAD", ">DONE", "OLDEST DUE", "STATUS"];
    table::print(global, counted, "no queues", titles, |Counted { queue, counts }| {
        let count = |state| counts.of(state).map_or("unknown".into(), |count| count.to_string());
        [
            queue.clone(),
            count(JobState::Scheduled),
            count(JobState::Ready),
            count(JobState::Running),
            count(JobState::Dead),
            count(JobState::Done),
            counts.oldest_due.map(|due| relative(due, counts.at)).unwrap_or_default(),
            status(counts.paused.then_some("paused"), counts.throttled_until, counts.at),
        ]
    })
}

fn status(known: Option<&str>, throttled_until: Option<SystemTime>, now: SystemTime) -> String {
    let throttled = throttled_until.map(|end| format!("throttled, resumes {}", relative(end, now)));
    known.map(String::from).or(throttled).unwrap_or_default()
}

/// List the keys that have jobs, and what holds each back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duely keys alerts --from robot-")]
pub(crate) struct Keys {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// Start at this key; keys are in byte order
    #[arg(long, value_name = "KEY")]
    from: Option<String>,
    /// List at most this many [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl Keys {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let queue = global.queue(&self.queue).await?;
        let limit = self.limit.map_or(if global.json { usize::MAX } else { 100 }, usize::from);
        let mut keys = Vec::new();
        let mut from = self.from.unwrap_or_default();
        while keys.len() <= limit {
            let page = queue.keys(&from, (limit - keys.len()).saturating_add(1)).await?;
            let Some(last) = page.last() else { break };
            // No key holds a NUL, so none lies between the last and this.
            from = format!("{}\u{1}", last.key);
            keys.extend(page);
        }
        let (shown, rest) = keys.split_at(limit.min(keys.len()));
        table::print(global, shown, "no keys", ["KEY", ">JOBS", "FIRST JOB", "STATUS"], |it| {
            let running = it.running.then_some("running");
            let status = status(running, it.throttled_until, SystemTime::now());
            [it.key.clone(), it.jobs.to_string(), it.first.clone(), status]
        })?;
        if let Some(next) = rest.first().filter(|_| !global.json) {
            output::note(format!("these are the first {limit}; --from {:?} goes on", next.key));
        }
        Ok(())
    }
}

/// List the workers of the last hour, for one queue or all
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duely workers orders")]
pub(crate) struct Workers {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: Option<String>,
}

#[derive(Serialize)]
struct Seen {
    queue: String,
    status: &'static str,
    #[serde(flatten)]
    worker: WorkerInfo,
    #[serde(skip)]
    now: SystemTime,
}

impl Workers {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let mut seen = Vec::new();
        for queue in queues(&global.connect().await?, self.queue.as_deref()).await? {
            let now = queue.stats().await?.at;
            for worker in queue.workers().await? {
                let absent = if worker.stopped { "stopped" } else { "silent" };
                let status = if worker.is_listening(now) { "listening" } else { absent };
                seen.push(Seen { queue: queue.name().into(), status, worker, now });
            }
        }
        let titles = ["QUEUE", "WORKER", "STATUS", "SEEN", ">CONCURRENCY", ">DONE", ">FAILED"];
        table::print(global, &seen, "no workers", titles, |Seen { queue, status, worker, now }| {
            [
                queue.clone(),
                worker.name.clone(),
                status.to_string(),
                relative(worker.seen, *now),
                worker.concurrency.to_string(),
                worker.minutes.iter().map(|minute| minute.done).sum::<u64>().to_string(),
                worker.minutes.iter().map(|minute| minute.failed).sum::<u64>().to_string(),
            ]
        })
    }
}
