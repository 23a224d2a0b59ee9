//! What ends a worker: a signal, or a fault that no further job would escape.

use anyhow::{Error, Result, bail};
use duely::{StopSignals, Worker};
use parking_lot::Mutex;
use std::io::{self, IsTerminal};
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
        let stop = async {
            tokio::select! { () = self.asked() => {}, _ = deadline => {} }
        };
        self.watch(async { Ok(worker.run_until(stop).await?) }).await
    }

    /// Completes, for one caller, at the first signal or fault.
    pub(crate) async fn asked(&self) {
        self.0.0.notified().await;
    }

    /// Listens for signals while `work` runs, which should end once it is [`asked`](Self::asked).
    pub(crate) async fn watch(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let (bell, fault) = &*self.0;
        let mut signals = StopSignals::new()?;
        let insisted = async {
            signals.asked().await;
            bell.notify_one();
            if io::stderr().is_terminal() {
                crate::output::note("finishing what is running; Ctrl-C again ends it at once");
            }
            signals.insisted().await;
        };
        tokio::select! {
            ended = work => ended?,
            () = insisted => bail!("interrupted; unfinished jobs run again when their leases lapse"),
        }
        fault.lock().take().map_or(Ok(()), Err)
    }
}
