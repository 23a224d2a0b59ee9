//! `duely recv`.

mod file;
#[cfg(unix)]
mod pipe;

use crate::options::{Global, name};
use crate::stop::Stop;
use crate::usage::usage;
use anyhow::Result;
use duely::Listener;
use std::num::NonZeroU64;
use std::time::Duration;

/// Print each job as a line of JSON when it is due, and settle it once its reader has it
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
        let listener = listener(&self.queue, stop.clone()).concurrency(1).guest();
        let listener = listener.stop_after(self.count.map_or(u64::MAX, u64::from));
        let worker = global.connect_or_create().await?.worker().listen(listener);
        let deadline = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX));
        stop.run(worker.grace(Duration::from_secs(1)), deadline).await
    }
}

fn listener(queue: &str, stop: Stop) -> Listener {
    #[cfg(unix)]
    if pipe::is_stdout() {
        return pipe::listener(queue, stop);
    }
    file::listener(queue, stop)
}
