//! Printing jobs to a file or a terminal, where a line that is written has arrived.

use crate::output;
use crate::stop::Stop;
use anyhow::Result;
use duely::{Bytes, Job, Listener};

pub(super) fn listener(queue: &str, stop: Stop) -> Listener {
    Listener::batched(queue, 1000, move |jobs| receive(jobs, stop.clone()))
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
    /// Lines are written in groups of about this many bytes, so that a full disk repeats few.
    const GROUP: usize = 4096;

    let mut lines = Vec::new();
    let mut unwritten = Vec::new();
    for job in jobs.iter().filter(|job| !job.is_cancelled()) {
        output::push_json(&mut lines, job.info().with_secrets())?;
        unwritten.push(job);
        if lines.len() >= GROUP {
            flush(&mut lines, &mut unwritten)?;
        }
    }
    flush(&mut lines, &mut unwritten)
}

fn flush(lines: &mut Vec<u8>, jobs: &mut Vec<&Job<Bytes>>) -> Result<()> {
    output::write(&lines)?;
    lines.clear();
    for job in jobs.drain(..) {
        job.done();
    }
    Ok(())
}
