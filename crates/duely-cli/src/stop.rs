//! What ends a worker: a signal, or a fault that no further job would escape.

use anyhow::{Context, Error, Result, bail};
use duely::Worker;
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
        let mut signals = Signals::new().context("cannot listen for signals")?;
        let insisted = async {
            signals.next().await;
            bell.notify_one();
            if io::stderr().is_terminal() {
                crate::output::note("finishing what is running; Ctrl-C again ends it at once");
            }
            // SIGTERM often comes twice: `timeout` sends it to its child and then to its group.
            while signals.next().await != Signal::Interrupt {}
        };
        tokio::select! {
            ended = work => ended?,
            () = insisted => bail!("interrupted; unfinished jobs run again when their leases lapse"),
        }
        fault.lock().take().map_or(Ok(()), Err)
    }
}

#[derive(PartialEq)]
enum Signal {
    Interrupt,
    #[cfg(unix)]
    Terminate,
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) -> Signal {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::Interrupt,
            _ = terminate.recv() => Signal::Terminate,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Interrupt
    }
}
