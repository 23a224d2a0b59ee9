//! `duely recv`.

mod file;
#[cfg(unix)]
mod paced;
#[cfg(unix)]
mod pipe;
#[cfg(target_os = "linux")]
mod socket;
#[cfg(unix)]
mod stdout;

use crate::options::{Global, name};
use crate::stop::Stop;
use crate::usage::usage;
use anyhow::Result;
use duely::Listener;
#[cfg(unix)]
use rustix::fs::FileType;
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
        let listener = listener(&self.queue, stop.clone())?.concurrency(1).guest();
        let listener = listener.stop_after(self.count.map_or(u64::MAX, u64::from));
        let worker = global.connect_or_create().await?.worker().listen(listener);
        let deadline = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX));
        stop.run(worker.grace(Duration::from_secs(1)), deadline).await
    }
}

fn listener(queue: &str, stop: Stop) -> Result<Listener> {
    #[cfg(unix)]
    match stdout::file_type() {
        Some(FileType::Fifo) => return Ok(paced::listener(queue, stop, pipe::is_taken)),
        Some(FileType::Socket) => return socket_listener(queue, stop),
        _ => {}
    }
    Ok(file::listener(queue, stop))
}

/// Node's `spawn` and ksh make their pipes of Unix sockets.
#[cfg(unix)]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn socket_listener(queue: &str, stop: Stop) -> Result<Listener> {
    #[cfg(target_os = "linux")]
    if let Ok(socket) = socket::UnixSocket::of_stdout() {
        return Ok(paced::listener(queue, stop, move || socket.is_taken()));
    }
    Err(usage(
        "the output is a socket that cannot say what its reader has taken, so jobs could be lost; \
         write to a pipe or a file, or use `duely work`",
    ))
}
