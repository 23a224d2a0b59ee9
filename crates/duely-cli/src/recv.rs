//! `duely recv`.

use crate::options::{Global, name};
use crate::output;
use crate::stop::Stop;
use crate::usage::usage;
use anyhow::Result;
use duely::{Bytes, Job, Listener};
use std::num::NonZeroU64;
use std::time::Duration;

/// Print each job as a line of JSON when it is due, and settle it once it is written
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely recv mail --count 1 --timeout 30s
  duely recv events >> events.jsonl")]
pub(crate) struct Args {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// End after this many jobs
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<NonZeroU64>,
    /// End after this long, however many jobs have come
    #[arg(long, value_name = "DURATION", value_parser = duely_syntax::parse_duration)]
    timeout: Option<Duration>,
}

impl Args {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        if self.timeout == Some(Duration::ZERO) {
            return Err(usage(
                "--timeout 0 would end before any job came; give a time, such as 1s",
            ));
        }
        let stop = Stop::default();
        let handler = {
            let stop = stop.clone();
            move |jobs| receive(jobs, stop.clone())
        };
        let listener = Listener::batched(&self.queue, 1000, handler).concurrency(1).guest();
        let listener = listener.stop_after(self.count.map_or(u64::MAX, u64::from));
        let worker = global.connect().await?.worker().listen(listener);
        let deadline = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX));
        stop.run(worker.grace(Duration::from_secs(1)), deadline).await
    }
}

async fn receive(jobs: Vec<Job<Bytes>>, stop: Stop) -> Result<()> {
    if let Err(error) = tokio::task::spawn_blocking(move || print(&jobs)).await? {
        stop.fail(error);
        // The shutdown hands back what was not written, in its old place and at no cost.
        std::future::pending::<()>().await;
    }
    Ok(())
}

fn print(jobs: &[Job<Bytes>]) -> Result<()> {
    /// A pipe takes a write of this size whole or not at all, so an exit tears no line.
    const ATOMIC: usize = 4096;

    let (mut lines, mut unwritten) = (Vec::new(), Vec::new());
    let flush = |lines: &[u8], jobs: &mut Vec<&Job<Bytes>>| {
        output::write(lines).map(|()| jobs.drain(..).for_each(Job::done))
    };
    for job in jobs.iter().filter(|job| !job.is_cancelled()) {
        let before = lines.len();
        output::push_json(&mut lines, job.info().with_secrets())?;
        if lines.len() > ATOMIC {
            flush(lines.drain(..before).as_slice(), &mut unwritten)?;
        }
        unwritten.push(job);
    }
    flush(&lines, &mut unwritten)
}
