//! Printing jobs into a pipe or a socket, whose reader may leave at any time, as `head` does.
//!
//! A reader takes all that is waiting for it, even if it wants one line, and what it leaves unread
//! is lost. So one line waits at a time, and that job is done once the reader has taken it.

use super::stdout::wait_until_closed;
use crate::output::{self, Closed};
use crate::stop::Stop;
use anyhow::Result;
use duely::{Bytes, Job, Listener};
use std::time::{Duration, Instant};

/// An empty pipe or socket takes this many bytes whole and at once, so a write never blocks.
const PART: usize = 4096;
/// A reader that is waiting for a line takes it sooner than a sleep could end.
const QUICK_READ: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// `is_taken` says whether the reader has all that was written, and fails if it has left without.
pub(super) fn listener(
    queue: &str,
    stop: Stop,
    is_taken: impl Fn() -> Result<bool> + Send + Sync + 'static,
) -> Listener {
    let when_closed = stop.clone();
    // Otherwise an idle `recv` would outlive its reader until the next job came.
    std::thread::spawn(move || {
        if wait_until_closed().is_ok() {
            when_closed.fail(Closed.into());
        }
    });
    // A blocking handler is not dropped at the queue's `timeout`, so a slow reader fails no job.
    Listener::blocking(queue, move |job: Job<Bytes>| match print(&job, &stop, &is_taken) {
        Ok(()) => job.done(),
        Err(error) => {
            job.hand_back();
            stop.fail(error);
        }
    })
}

/// Returns once the reader has taken the whole line.
fn print(job: &Job<Bytes>, stop: &Stop, is_taken: impl Fn() -> Result<bool>) -> Result<()> {
    let mut line = Vec::new();
    output::push_json(&mut line, job.info().with_secrets())?;
    for part in line.chunks(PART) {
        output::write(part)?;
        wait_until_taken(&is_taken, || stop.is_asked() && job.is_cancelled())?;
    }
    Ok(())
}

/// No event says that a pipe has become empty, so this looks again, less often as time passes.
fn wait_until_taken(
    is_taken: impl Fn() -> Result<bool>,
    is_out_of_time: impl Fn() -> bool,
) -> Result<()> {
    let began = Instant::now();
    while !is_taken()? {
        if is_out_of_time() {
            return Err(Closed.into());
        }
        match began.elapsed() {
            waited if waited < QUICK_READ => std::thread::yield_now(),
            waited => std::thread::sleep(LONGEST_PAUSE.min(waited / 4)),
        }
    }
    Ok(())
}
