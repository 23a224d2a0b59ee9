//! Running listeners.
//!
//! Each listener has a [`Pump`] that talks to the store, and an executor where its handlers run.

mod blocking;
mod executor;
mod job;
mod listener;
mod pump;
mod state;
mod stop_signals;

pub use job::Job;
pub use listener::Listener;
pub(crate) use pump::Pump;
pub use state::State;
pub use stop_signals::StopSignals;

use crate::client::ending::{Ending, HandlerResult};
use crate::{Duely, Error, ErrorKind, Result};
use futures_util::future::{BoxFuture, try_join_all};
use pump::Phase;
use state::States;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

/// A listener that `#[listener]` has registered.
#[derive(Debug)]
pub struct Discovered(pub fn() -> Listener);

inventory::collect!(Discovered);

type Hook = Box<dyn FnOnce(Duely) -> BoxFuture<'static, Ending> + Send>;

/// Runs listeners until it is told to stop.
///
/// ```
/// # use duely::{Job, Listener};
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// let audit = Listener::new("audit", |job: Job<String>| async move {
///     println!("{}", job.payload());
/// });
/// # let audit = audit.stop_after(1);
/// # audit.queue::<String>(&duely).send("signed in").await?;
/// duely.worker().listen(audit).run_until_signal().await
/// # }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    duely: Duely,
    name: String,
    listeners: Vec<Listener>,
    states: States,
    on_start: Vec<Hook>,
    grace: Duration,
    found_none: bool,
}

impl Duely {
    /// A worker with no listeners yet.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }
}

impl Worker {
    fn new(duely: Duely) -> Self {
        Self {
            duely,
            name: crate::model::report::default_name(),
            listeners: Vec::new(),
            states: States::default(),
            on_start: Vec::new(),
            grace: Duration::from_secs(25),
            found_none: false,
        }
    }

    /// Shares a value with the handlers that take a [`State`] of its type.
    pub fn state<S: Send + Sync + 'static>(mut self, value: S) -> Self {
        self.states.insert(value);
        self
    }

    /// Adds a listener.
    pub fn listen(mut self, listener: Listener) -> Self {
        self.listeners.push(listener);
        self
    }

    /// Adds every `#[listener]` in the program. Finding none is an error at start-up.
    pub fn discover(mut self) -> Self {
        let before = self.listeners.len();
        self.listeners.extend(inventory::iter::<Discovered>().map(|found| found.0()));
        self.found_none |= self.listeners.len() == before;
        self
    }

    /// Runs `hook` once, after the queues are declared and before any job. If it fails, the
    /// worker does not start.
    pub fn on_start<F, R>(mut self, hook: impl FnOnce(Duely) -> F + Send + 'static) -> Self
    where
        F: Future<Output = R> + Send + 'static,
        R: HandlerResult,
    {
        self.on_start.push(Box::new(|duely| Box::pin(async { Ending::of(hook(duely).await) })));
        self
    }

    /// Names the worker in listings, in place of its host and process.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// How long running jobs may take to finish at shutdown, before they are stopped and handed
    /// back. The default is 25 seconds.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Runs until SIGTERM or Ctrl-C, then shuts down cleanly. Ctrl-C after that ends the grace
    /// period.
    pub async fn run_until_signal(self) -> Result<()> {
        self.run_until_signal_or(std::future::pending::<()>()).await
    }

    /// As [`run_until_signal`](Self::run_until_signal), but also shuts down when `stop` completes.
    pub async fn run_until_signal_or(self, stop: impl Future) -> Result<()> {
        let mut first = StopSignals::new()?;
        let mut all = StopSignals::new()?;
        let stop = async {
            tokio::select! { () = first.asked() => {}, () = async { drop(stop.await) } => {} }
        };
        let hurry = async {
            all.asked().await;
            all.insisted().await;
        };
        self.run(stop, hurry).await
    }

    /// Runs until `stop` completes, then shuts down cleanly.
    ///
    /// Only a mistake found at start-up is an error. While the store is away, the worker waits.
    pub async fn run_until(self, stop: impl Future) -> Result<()> {
        self.run(async { drop(stop.await) }, std::future::pending()).await
    }

    async fn run(
        self,
        stop: impl Future<Output = ()>,
        hurry: impl Future<Output = ()>,
    ) -> Result<()> {
        /// How long after the grace period the store has to take jobs back.
        const HAND_BACK_TIME: Duration = Duration::from_secs(1);

        let grace = self.grace;
        let mut stop = std::pin::pin!(stop);
        let pumps = tokio::select! {
            // `start` is polled first, so that a mistake is reported even if `stop` is ready at once.
            biased;
            pumps = self.start() => pumps?,
            () = &mut stop => return Ok(()),
        };
        let (phase, phases) = watch::channel(Phase::Open);
        let mut pumps: JoinSet<_> = pumps.into_iter().map(|it| it.run(phases.clone())).collect();
        let shut_down = async {
            let graceful = async {
                stop.await;
                phase.send_replace(Phase::Grace);
                tokio::time::sleep(grace).await;
            };
            // `hurry` is polled from the start, so that it counts the first signal too.
            tokio::select! { () = graceful => {}, () = hurry => {} }
            phase.send_replace(Phase::Over);
            tokio::time::sleep(HAND_BACK_TIME).await;
        };
        tokio::select! { () = join(&mut pumps) => {}, () = shut_down => {} }
        // A blocking handler cannot be stopped, and its pump must keep the lease until it returns.
        pumps.detach_all();
        Ok(())
    }

    pub(crate) async fn start(self) -> Result<Vec<Pump>> {
        self.check()?;
        let states = Arc::new(self.states);
        let suspects = Arc::new(Semaphore::new(1));
        let mut pumps = Vec::new();
        for listener in self.listeners {
            pumps.push(Pump::new(&self.duely, &self.name, listener, &states, &suspects)?);
        }
        // Declarations that are made together share their round trips and their syncs to disk. A
        // broker makes its queues one at a time anyway.
        let at_once = if self.duely.0.store.broker().is_some() { 1 } else { 64 };
        for some in pumps.chunks_mut(at_once) {
            try_join_all(some.iter_mut().map(declare_patiently)).await?;
        }
        for hook in self.on_start {
            if let Some(error) = hook(self.duely.clone()).await.error() {
                return Err(Error::invalid(error).context("`on_start` failed"));
            }
        }
        Ok(pumps)
    }

    fn check(&self) -> Result<()> {
        if self.found_none {
            return Err(Error::invalid(
                "`discover` found no `#[listener]`; if they are in another crate, name one with \
                 `listen`, so that it is linked",
            ));
        }
        if self.listeners.is_empty() {
            return Err(Error::invalid("the worker has no listener; call `listen` or `discover`"));
        }
        let mut queues = HashSet::new();
        for listener in &self.listeners {
            let queue = &listener.queue;
            listener
                .check(&self.states)
                .map_err(|e| e.context(format!("listener on {queue:?}")))?;
            if !queues.insert(queue) {
                return Err(Error::invalid(format!(
                    "two listeners read queue `{queue}`, and each job would reach only one; to \
                     give every job to both, put each on its own queue with the same topic"
                )));
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker")
            .field("name", &self.name)
            .field("listeners", &self.listeners)
            .field("grace", &self.grace)
            .finish_non_exhaustive()
    }
}

/// Waits for a store that is away. Any other failure is a mistake, and ends the start.
async fn declare_patiently(pump: &mut Pump) -> Result<()> {
    let mut failures = 0;
    while let Err(error) = pump.declare().await {
        if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Uncertain) {
            return Err(error);
        }
        tracing::warn!(%error, "waiting for the store");
        failures += 1;
        tokio::time::sleep(pump::pause_after(failures)).await;
    }
    Ok(())
}

async fn join(pumps: &mut JoinSet<()>) {
    while let Some(result) = pumps.join_next().await {
        if let Err(Ok(panic)) = result.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
    }
}
