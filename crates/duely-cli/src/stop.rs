//! What ends a worker: a signal, or a fault that no further job would escape.

use anyhow::{Context, Error, Result};
use duely::Worker;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub(crate) struct Stop(Arc<(Notify, Mutex<Option<Error>>)>);

impl Stop {
    /// Shuts the worker down, and makes `error` the command's result.
    pub(crate) fn fail(&self, error: Error) {
        let (bell, fault) = &*self.0;
        fault.lock().get_or_insert(error);
        bell.notify_one();
    }

    /// Runs `worker` until a signal, a fault or `deadline`, and then shuts it down cleanly.
    pub(crate) async fn run(&self, worker: Worker, deadline: impl Future) -> Result<()> {
        let (bell, fault) = &*self.0;
        let signal = signal().context("cannot listen for signals")?;
        let stop = async {
            tokio::select! { () = signal => {}, () = bell.notified() => {}, _ = deadline => {} }
        };
        worker.run_until(stop).await?;
        fault.lock().take().map_or(Ok(()), Err)
    }
}

#[cfg(unix)]
fn signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(windows)]
fn signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
