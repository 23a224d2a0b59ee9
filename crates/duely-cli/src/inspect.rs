//! `duely get`, `why`, `list` and `export`.

use crate::options::{Global, Matching, name};
use crate::{output, table, text};
use anyhow::{Context, Result};
use duely::{Bytes, Filter, JobInfo, Queue};
use std::time::SystemTime;

#[derive(clap::Args)]
struct OneJob {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// The job's id
    #[arg(allow_negative_numbers = true)]
    id: String,
}

impl OneJob {
    fn missing(&self) -> String {
        let Self { queue, id } = self;
        format!("queue `{queue}` has no job {id:?}; one that is done stays only for `keep_done`")
    }
}

/// Show one job, with its errors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duely get orders order-7 --json")]
pub(crate) struct Get {
    #[command(flatten)]
    job: OneJob,
}

impl Get {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let job = global.queue(&self.job.queue).await?.get(&self.job.id).await?;
        let job = job.with_context(|| self.job.missing())?;
        if global.json {
            return output::json_lines([job]);
        }
        let zone = global.zone();
        let moment = |time| text::moment(time, &zone);
        let header = |(name, value)| ["header".into(), format!("{name}={value}")];
        let headers: Vec<_> = job.shown_headers().into_iter().map(header).collect();
        let facts = [
            ("id", Some(job.id)),
            ("queue", Some(job.queue)),
            ("state", Some(job.state.to_string())),
            ("key", job.key),
            ("priority", Some(job.priority.to_string())),
            ("sent", Some(moment(job.sent_at))),
            ("due", Some(moment(job.due))),
            ("expires", job.expires_at.map(moment)),
            ("ended", job.ended_at.map(moment)),
            ("worker", job.worker),
            ("attempts", Some(job.attempt.to_string())),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some([name.into(), value?]));
        let errors = job.errors.iter().map(|it| {
            [format!("error {}", it.attempt), format!("{}: {}", moment(it.at), it.error)]
        });
        let payload = ["payload".into(), text::payload(&job.payload)];
        output::write(table::align(facts.chain(headers).chain(errors).chain([payload])))
    }
}

/// Say why a job has not run, or what became of it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  duely why orders order-7")]
pub(crate) struct Why {
    #[command(flatten)]
    job: OneJob,
}

impl Why {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let why = global.queue(&self.job.queue).await?.why(&self.job.id).await?;
        let why = why.with_context(|| self.job.missing())?;
        output::answer(global, &why, &why.sentence)
    }
}

#[derive(clap::Args)]
struct Jobs {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    #[command(flatten)]
    matching: Matching,
}

/// List jobs: waiting ones in due order, then running, dead and done ones
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely list orders --state dead
  duely list orders --key user-7 --json | jq -r .id")]
pub(crate) struct List {
    #[command(flatten)]
    jobs: Jobs,
    /// List at most this many [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
}

impl List {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let queue = global.queue(&self.jobs.queue).await?;
        let (filter, limit) = (self.jobs.matching.filter(), self.limit.map(usize::from));
        if global.json {
            let limit = limit.unwrap_or(usize::MAX);
            return each_page(&queue, &filter, limit, output::json_lines).await.map(drop);
        }
        let (limit, now, mut rows) = (limit.unwrap_or(100), SystemTime::now(), Vec::new());
        let row = |job: JobInfo| {
            [
                job.id.clone(),
                job.state.to_string(),
                text::relative(job.due, now),
                job.key.clone().unwrap_or_default(),
                job.attempt.to_string(),
                table::excerpt(&job.payload),
                table::excerpt(job.last_error().unwrap_or_default().as_bytes()),
            ]
        };
        let add = |jobs: Vec<_>| {
            rows.extend(jobs.into_iter().map(row));
            Ok(())
        };
        let more = each_page(&queue, &filter, limit, add).await?;
        let titles = ["ID", "STATE", "DUE", "KEY", ">ATTEMPTS", "PAYLOAD", "LAST ERROR"];
        table::print_rows("no jobs", titles, rows)?;
        if more {
            output::note(format!("these are the first {limit}; --limit shows more"));
        }
        Ok(())
    }
}

/// Print jobs whole as JSON Lines, for `duely import`, secret headers included
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely export orders --state dead > dead.jsonl
  duely export orders | duely --store redis://127.0.0.1 import orders -")]
pub(crate) struct Export {
    #[command(flatten)]
    jobs: Jobs,
}

impl Export {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let queue = global.queue(&self.jobs.queue).await?;
        let print = |jobs: Vec<_>| output::json_lines(jobs.iter().map(JobInfo::with_secrets));
        each_page(&queue, &self.jobs.matching.filter(), usize::MAX, print).await.map(drop)
    }
}

/// Hands `take` up to `left` jobs, a page at a time, and returns whether there are more.
async fn each_page(
    queue: &Queue<Bytes>,
    filter: &Filter,
    mut left: usize,
    mut take: impl FnMut(Vec<JobInfo>) -> Result<()>,
) -> Result<bool> {
    let mut page = queue.list(filter, None, left).await?;
    loop {
        left -= page.jobs.len();
        let Some(cursor) = page.next.take_if(|_| left > 0) else {
            take(page.jobs)?;
            return Ok(page.next.is_some());
        };
        // The store reads the next page while this one is written.
        let (queue, filter) = (queue.clone(), filter.clone());
        let next = tokio::spawn(async move { queue.list(&filter, Some(&cursor), left).await });
        take(page.jobs)?;
        page = next.await??;
    }
}
