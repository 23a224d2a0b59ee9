//! Delays for applications that publish to RabbitMQ.
//!
//! The intake stores what arrives at `from` as jobs, and the outlet publishes them to `to` when
//! they are due. Both run only while the broker is there, so an outage touches no waiting job.

mod broker;
mod intake;
mod message;
mod outlet;

use crate::error::{Error, Result};
use crate::secret::Secret;
use broker::{Broker, Publisher};
use duely::{Bytes, Duely, ErrorKind};
use intake::Intake;
use serde::Deserialize;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// The most messages in one call to the store or one wait for confirms.
const BATCH: usize = 500;
/// The wait before trying the broker or the store again.
const PAUSE: Duration = Duration::from_secs(1);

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
                result = relay.reconnect(&duely, &stopping) => result.map_err(|e| relay.blame(e)),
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

    async fn reconnect(&self, duely: &Duely, stopping: &CancellationToken) -> Result<()> {
        let (broker, queue) = (self.broker()?, duely.queue::<Bytes>(&self.from));
        if let Some(Err(error)) = stopping.run_until_cancelled(queue.get("any")).await
            && error.kind() == ErrorKind::Unsupported
        {
            return Err(Error::new("a relay holds its messages in a SQLite or Redis store"));
        }
        let (mut has_run, mut failures) = (false, 0u32);
        while let Some(opened) = stopping.run_until_cancelled(self.open(&broker, duely)).await {
            let failure = match opened {
                Ok((intake, publisher)) => {
                    (has_run, failures) = (true, 0);
                    tracing::info!(from = self.from, to = self.to, %broker, "relaying");
                    // Either half ends the other.
                    let ending = stopping.child_token();
                    let outlet = outlet::run(self, duely, publisher, &ending);
                    let (taken, published) = tokio::join!(intake.run(&ending), outlet);
                    published?;
                    taken.err()
                }
                Err(error) if !has_run && broker::code(&error) == Some(broker::MISMATCH) => {
                    return Err(Error::new(format!(
                        "`from` must be a new name, which Duely declares as a fanout: {error}"
                    )));
                }
                Err(error) => Some(error),
            };
            failures += 1;
            if let Some(error) = failure.filter(|_| failures.is_power_of_two()) {
                tracing::warn!(from = self.from, %broker, %error, "no broker; trying again");
            }
            stopping.run_until_cancelled(tokio::time::sleep(PAUSE)).await;
        }
        Ok(())
    }

    async fn open(&self, broker: &Broker, duely: &Duely) -> lapin::Result<(Intake, Publisher)> {
        // An alarm blocks a connection that publishes, and the intake must go on.
        let opening = async {
            let intake = Intake::open(broker, duely.queue(&self.from)).await?;
            Ok((intake, Publisher::open(broker).await?))
        };
        broker::within(Duration::from_secs(30), opening).await
    }
}
