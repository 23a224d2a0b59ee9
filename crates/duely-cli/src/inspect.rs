//! `duely get`, `why` and `list`.

use crate::options::{Global, Matching, name};
use crate::{output, table, text};
use anyhow::{Context, Result};
use duely::{Bytes, ErrorKind, Filter, JobInfo, Queue};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::collections::HashMap;
use std::time::SystemTime;

#[derive(clap::Args)]
struct OneJob {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// The job's id, or the address of one of its records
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
            ("address", Some(job.address)),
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
            let title = match it.spent_attempt {
                true => format!("error {}", it.attempt),
                false => "unfinished".into(),
            };
            [title, format!("{}: {}", moment(it.at), it.error)]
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

/// List jobs: waiting ones in due order, then running, dead and done ones
#[derive(clap::Args)]
#[command(after_help = "Where an id has several records, the table shows their addresses. Each \
command that takes an id takes an address.

Examples:
  duely list orders --state dead
  duely list orders --key user-7 --json | jq -r .id")]
pub(crate) struct List {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    #[command(flatten)]
    matching: Matching,
    /// List at most this many [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
}

impl List {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let queue = global.queue(&self.queue).await?;
        let filter = self.matching.filter();
        if global.json {
            let limit = self.limit.map_or(usize::MAX, usize::from);
            return each_page(&queue, &filter, limit, output::json_lines).await.map(drop);
        }
        let limit = self.limit.map_or(100, usize::from);
        let now = SystemTime::now();
        let mut rows = Vec::new();
        let add = |jobs: Vec<JobInfo>| {
            rows.extend(jobs.into_iter().map(|job| Row::new(job, now)));
            Ok(())
        };
        let more = each_page(&queue, &filter, limit, add).await?;
        let titles = ["ID", "STATE", "DUE", "KEY", ">ATTEMPTS", "PAYLOAD", "LAST ERROR"];
        table::print_rows("no jobs", titles, named(&queue, rows).await?)?;
        if more {
            output::note(format!("these are the first {limit}; --limit shows more"));
        }
        Ok(())
    }
}

/// A job in the table.
struct Row {
    id: String,
    address: String,
    details: [String; 6],
}

impl Row {
    fn new(job: JobInfo, now: SystemTime) -> Self {
        let details = [
            job.state.to_string(),
            text::relative(job.due, now),
            job.key.clone().unwrap_or_default(),
            job.attempt.to_string(),
            table::excerpt(&job.payload),
            table::excerpt(job.last_error().unwrap_or_default().as_bytes()),
        ];
        Self { id: job.id, address: job.address, details }
    }

    /// Whether its id means another record, which a filter or the limit may have left out.
    async fn is_shadowed(&self, queue: &Queue<Bytes>) -> Result<bool> {
        match queue.get(&self.id).await {
            Ok(holder) => Ok(holder.is_some_and(|holder| holder.address != self.address)),
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

/// Starts each row with what a person should type to mean that record: its id, or else its address.
async fn named(queue: &Queue<Bytes>, rows: Vec<Row>) -> Result<Vec<[String; 7]>> {
    let mut rows_by_id = HashMap::<_, usize>::new();
    for row in &rows {
        *rows_by_id.entry(row.id.clone()).or_default() += 1;
    }
    let cells = async |row: Row| {
        let is_ambiguous = rows_by_id[&row.id] > 1 || row.is_shadowed(queue).await?;
        let name = if is_ambiguous { row.address } else { row.id };
        let [state, due, key, attempts, payload, error] = row.details;
        Ok([name, state, due, key, attempts, payload, error])
    };
    stream::iter(rows).map(&cells).buffered(16).try_collect().await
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
        let queue = queue.clone();
        let filter = filter.clone();
        let next = tokio::spawn(async move { queue.list(&filter, Some(&cursor), left).await });
        take(page.jobs)?;
        page = next.await??;
    }
}
