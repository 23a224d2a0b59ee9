//! What `duely work` does as the first process of a container.
//!
//! That process inherits every orphan, and each stays a zombie until it is waited for. Waiting for
//! any child would also take the exit statuses of the worker's commands, so the worker runs in a
//! process of its own.

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use std::os::unix::process::CommandExt;
use std::process::Command;
use tokio::signal::unix::{SignalKind, signal};

/// Runs this command line again in a child, and returns the code that it exits with.
pub(super) async fn run_worker() -> Result<i32> {
    let mut child_ended = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    // In our group, the worker would get a terminal's Ctrl-C twice, and so end at once.
    command.args(std::env::args_os().skip(1)).process_group(0);
    let worker = Pid::from_child(&command.spawn().context("cannot start the worker")?);
    loop {
        tokio::select! {
            _ = terminate.recv() => kill_process(worker, Signal::TERM)?,
            _ = interrupt.recv() => kill_process(worker, Signal::INT)?,
            _ = child_ended.recv() => {}
        }
        while let Some((child, status)) = wait(WaitOptions::NOHANG)? {
            if child == worker {
                let killed = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(status.exit_status().or(killed).unwrap_or(1));
            }
        }
    }
}
