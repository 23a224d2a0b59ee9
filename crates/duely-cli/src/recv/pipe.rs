//! Printing jobs into a pipe, whose reader may leave at any time, as `head` does.
//!
//! A reader takes all that the pipe holds, even if it wants one line, and what is left in the pipe
//! is lost. So the pipe holds one line at a time, and that job is done once the pipe is empty.

use crate::output::{self, Closed};
use crate::stop::Stop;
use anyhow::Result;
use duely::{Bytes, Job, Listener};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use std::io::{self, stdout};
use std::time::{Duration, Instant};

/// An empty pipe takes this many bytes whole and at once, so a write never blocks.
const PART: usize = 4096;
/// A reader that is waiting for a line takes it sooner than a sleep could end.
const QUICK_READ: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub(super) fn is_stdout() -> bool {
    fstat(stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo)
}

pub(super) fn listener(queue: &str, stop: Stop) -> Listener {
    let when_closed = stop.clone();
    // Otherwise an idle `recv` would outlive its reader until the next job came.
    std::thread::spawn(move || {
        if is_closed(None).unwrap_or(false) {
            when_closed.fail(Closed.into());
        }
    });
    // A blocking handler is not dropped at the queue's `timeout`, so a slow reader fails no job.
    Listener::blocking(queue, move |job: Job<Bytes>| match print(&job, &stop) {
        Ok(()) => job.done(),
        Err(error) => {
            job.hand_back();
            stop.fail(error);
        }
    })
}

/// Returns once the reader has taken the whole line.
fn print(job: &Job<Bytes>, stop: &Stop) -> Result<()> {
    let mut line = Vec::new();
    output::push_json(&mut line, job.info().with_secrets())?;
    for part in line.chunks(PART) {
        output::write(part)?;
        wait_until_taken(|| stop.is_asked() && job.is_cancelled())?;
    }
    Ok(())
}

/// No event says that a pipe has become empty, so this looks again, less often as time passes.
fn wait_until_taken(is_out_of_time: impl Fn() -> bool) -> Result<()> {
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

/// Whether the pipe is empty. It is an error if the reader has left without emptying it.
#[cfg(target_os = "linux")]
fn is_taken() -> Result<bool> {
    // In this order, a reader that takes the line and leaves at once is seen to have taken it.
    let has_left = is_closed(Some(&Timespec::default()))?;
    match rustix::io::ioctl_fionread(stdout())? {
        0 => Ok(true),
        _ if has_left => Err(Closed.into()),
        _ => Ok(false),
    }
}

/// Here the count of unread bytes may leave with the reader, so it is trusted only before that.
#[cfg(not(target_os = "linux"))]
fn is_taken() -> Result<bool> {
    let unread = fstat(stdout())?.st_size;
    if is_closed(Some(&Timespec::default()))? { Err(Closed.into()) } else { Ok(unread == 0) }
}

/// Waits for the last reader to close the pipe, for ever if there is no `timeout`.
fn is_closed(timeout: Option<&Timespec>) -> io::Result<bool> {
    let stdout = stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::HUP)];
    rustix::io::retry_on_intr(|| poll(&mut watched, timeout))?;
    Ok(watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP))
}
