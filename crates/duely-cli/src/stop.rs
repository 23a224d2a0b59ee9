//! What ends a worker: a signal, or a fault that no further job would escape.

use anyhow::{Error, Result, bail};
use duely::{StopSignals, Worker};
use parking_lot::Mutex;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub(crate) struct Stop {
    request: CancellationToken,
    first_fault: Arc<Mutex<Option<Error>>>,
}

impl Stop {
    /// Shuts the worker down, and makes `error` the command's result.
    pub(crate) fn fail(&self, error: Error) {
        self.first_fault.lock().get_or_insert(error);
        self.request.cancel();
    }

    /// Runs `worker` until a signal, a fault or `deadline`, and then shuts it down cleanly.
    pub(crate) async fn run(&self, worker: Worker, deadline: impl Future) -> Result<()> {
        let stop = async {
            self.request.run_until_cancelled(deadline).await;
            self.request.cancel();
        };
        self.watch(async { Ok(worker.run_until(stop).await?) }).await
    }

    /// Whether the worker has begun to shut down.
    #[cfg(unix)]
    pub(crate) fn is_asked(&self) -> bool {
        self.request.is_cancelled()
    }

    /// Completes at the first signal or fault.
    pub(crate) async fn asked(&self) {
        self.request.cancelled().await;
    }

    /// Listens for signals while `work` runs, which should end once it is [`asked`](Self::asked).
    pub(crate) async fn watch(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let mut signals = StopSignals::new()?;
        let insisted = async {
            signals.asked().await;
            self.request.cancel();
            if io::stderr().is_terminal() {
                crate::output::note("finishing what is running; Ctrl-C again ends it at once");
            }
            signals.insisted().await;
        };
        tokio::select! {
            ended = work => ended?,
            () = insisted => bail!("interrupted; unfinished jobs run again when their leases lapse"),
        }
        self.first_fault.lock().take().map_or(Ok(()), Err)
    }
}
