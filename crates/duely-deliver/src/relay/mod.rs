//! Delays for applications that publish to RabbitMQ.
//!
//! The intake stores what arrives at `from` as jobs, and the outlet publishes them to `to` when
//! they are due. Each has a connection of its own and outlives the other's faults: an alarm, for
//! one, blocks only a connection that publishes.

mod broker;
mod intake;
mod message;
mod outlet;

use crate::error::{Error, Result};
use crate::secret::Secret;
use broker::Broker;
use duely::{Bytes, Duely, ErrorKind};
use serde::Deserialize;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

/// The most messages in one call to the store or one wait for confirms.
const BATCH: usize = 500;
/// The longest wait before trying the broker or the store again.
const PAUSE: Duration = Duration::from_secs(1);
/// How long connecting and declaring may take.
const OPENING: Duration = Duration::from_secs(30);

/// Holds each message that is published to the exchange `from` for its `x-delay`, in milliseconds,
/// and then publishes it to the exchange `to`: a config file's `[[relay]]` table.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let duely = duely::Duely::connect("sqlite://duely.db").await?;
/// let relay = duely_deliver::Relay::new("amqp://127.0.0.1", "orders.delayed", "orders");
/// relay.run(duely, tokio::signal::ctrl_c()).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Relay {
    url: Secret,
    from: String,
    to: String,
}

impl Relay {
    /// A relay on the broker at `url`. An empty `to` is the default exchange.
    pub fn new(url: impl Into<String>, from: impl Into<String>, to: impl Into<String>) -> Self {
        Self { url: Secret::new(url), from: from.into(), to: to.into() }
    }

    /// The queue that holds its messages. No other relay or listener may use it.
    pub fn queue(&self) -> &str {
        &self.from
    }

    /// Refuses a URL or an exchange's name that cannot work.
    pub fn check(&self) -> Result<()> {
        self.broker().map(drop).map_err(|error| self.blame(error))
    }

    /// Relays until `stop` completes, reconnecting for ever.
    ///
    /// Only a mistake in the configuration is an error.
    pub fn run<S: Future>(
        &self,
        duely: Duely,
        stop: S,
    ) -> impl Future<Output = Result<()>> + use<S> {
        let relay = self.clone();
        async move {
            let stopping = CancellationToken::new();
            let watching = async {
                stop.await;
                stopping.cancel();
                // For messages under way. What is cut off then was not acknowledged, and stays.
                tokio::time::sleep(Duration::from_secs(25)).await;
            };
            tokio::select! {
                result = relay.relay(&duely, &stopping) => result.map_err(|e| relay.blame(e)),
                () = watching => Ok(()),
            }
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("relay from {:?}", self.from))
    }

    fn broker(&self) -> Result<Broker> {
        duely_syntax::check_name("exchange", &self.from).map_err(Error::new)?;
        let mistake = match () {
            () if self.from.starts_with("amq.") => "RabbitMQ keeps names that start with `amq.`",
            () if self.from == self.to => "`to` is the same exchange, so messages would circle",
            () if self.to.len() > 255 => "`to` is longer than 255 bytes",
            () => return Broker::new(self.url.reveal()),
        };
        Err(Error::new(mistake))
    }

    async fn relay(&self, duely: &Duely, stopping: &CancellationToken) -> Result<()> {
        let (broker, queue) = (&self.broker()?, &duely.queue::<Bytes>(&self.from));
        if let Some(Err(error)) = stopping.run_until_cancelled(queue.get("any")).await
            && error.kind() == ErrorKind::Unsupported
        {
            return Err(Error::new("a relay holds its messages in a SQLite or Redis store"));
        }
        tracing::info!(from = self.from, to = self.to, %broker, "relaying");
        let intake =
            self.keep_up("take messages", stopping, || intake::run(broker, queue, stopping));
        let outlet = || outlet::run(broker, self, duely, stopping);
        let (taken, published) = tokio::join!(intake, self.keep_up("publish", stopping, outlet));
        taken.and(published)
    }

    /// Runs one half again each time its connection fails. When it ends, so does the other.
    async fn keep_up<F: Future<Output = Result<(), Fault>>>(
        &self,
        task: &str,
        stopping: &CancellationToken,
        half: impl Fn() -> F,
    ) -> Result<()> {
        let (_guard, mut failures) = (stopping.drop_guard_ref(), 0u32);
        while !stopping.is_cancelled() {
            let began = Instant::now();
            let error = match half().await {
                Ok(()) => break,
                Err(Fault::Mistake(error)) => return Err(error),
                Err(Fault::Broker(error)) => error,
            };
            failures = if began.elapsed() > 10 * PAUSE { 1 } else { failures.saturating_add(1) };
            if failures.is_power_of_two() {
                tracing::warn!(from = self.from, %error, "the relay cannot {task}; reconnecting");
            }
            let pause = PAUSE * failures.min(10) / 10;
            stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }
}

/// Why one half of the relay stopped.
enum Fault {
    Broker(lapin::Error),
    /// Trying again would not help.
    Mistake(Error),
}

impl From<lapin::Error> for Fault {
    fn from(error: lapin::Error) -> Self {
        Self::Broker(error)
    }
}
