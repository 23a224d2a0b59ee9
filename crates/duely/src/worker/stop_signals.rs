//! The signals that ask a process to stop.

use crate::{Error, Result};
#[cfg(unix)]
use tokio::signal::unix::{Signal as Interrupt, Signal as Terminate, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Interrupt, CtrlClose as Terminate, ctrl_c, ctrl_close};

/// SIGTERM and Ctrl-C as a [`Worker`](crate::Worker) hears them, for what runs beside it.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let serve = std::future::pending::<()>();
/// let mut signals = duely::StopSignals::new()?;
/// tokio::select! { () = serve => {}, () = signals.asked() => {} }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct StopSignals {
    terminate: Terminate,
    interrupt: Interrupt,
}

impl StopSignals {
    /// Starts listening. From now on these signals no longer end the process by themselves.
    pub fn new() -> Result<Self> {
        #[cfg(unix)]
        let terminate = signal(SignalKind::terminate());
        #[cfg(unix)]
        let interrupt = signal(SignalKind::interrupt());
        #[cfg(windows)]
        let terminate = ctrl_close();
        #[cfg(windows)]
        let interrupt = ctrl_c();
        let failed = |error| Error::invalid(error).context("cannot listen for signals");
        Ok(Self { terminate: terminate.map_err(failed)?, interrupt: interrupt.map_err(failed)? })
    }

    /// Completes at the next SIGTERM or Ctrl-C.
    pub async fn asked(&mut self) {
        tokio::select! {
            // If both have come, the Ctrl-C is left for `insisted`.
            biased;
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// Completes at the next Ctrl-C. A second SIGTERM means nothing, as it often comes twice:
    /// `timeout` sends it to its child and then to its group.
    pub async fn insisted(&mut self) {
        self.interrupt.recv().await;
    }
}
