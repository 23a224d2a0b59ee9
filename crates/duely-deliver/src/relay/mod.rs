//! Delays for applications that publish to RabbitMQ.
//!
//! The inbound half stores what arrives at `from` as jobs, and the outbound half publishes them to
//! `to` when they are due. Each has a connection of its own and outlives the other's faults: an
//! alarm, for one, blocks only a connection that publishes.

mod batch;
mod fault;
mod ids;
mod inbound;
mod layout;
mod limits;
mod markers;
mod message;
mod outbound;
mod received;
mod storing;

use crate::error::{Error, Result};
use crate::secret::Secret;
use duely::{Bytes, Duely, ErrorKind};
use duely_amqp::{Endpoint, warn_of_overrides};
use fault::Fault;
use inbound::Inbound;
use layout::Layout;
use limits::PAUSE;
use markers::Markers;
use serde::Deserialize;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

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
    #[serde(skip)]
    markers: Arc<Markers>,
}

impl Relay {
    /// A relay on the broker at `url`. An empty `to` is the default exchange.
    pub fn new(url: impl Into<String>, from: impl Into<String>, to: impl Into<String>) -> Self {
        Self { url: Secret::new(url), from: from.into(), to: to.into(), markers: Arc::default() }
    }

    /// The queue that holds its messages. No other relay or listener may use it.
    pub fn queue(&self) -> &str {
        &self.from
    }

    /// Refuses a URL or an exchange's name that cannot work.
    pub fn check(&self) -> Result<()> {
        self.endpoint().map(drop).map_err(|error| self.blame(error))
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
                // Messages under way get this long. One that is cut off was not acknowledged, so it
                // is not lost.
                tokio::time::sleep(Duration::from_secs(25)).await;
            };
            tokio::select! {
                result = relay.relay(&duely, &stopping) => result.map_err(|e| relay.blame(e)),
                () = watching => Ok(()),
            }
        }
    }

    /// Waits until every message that the broker has confirmed so far is in the store. Call it
    /// before cancelling or moving a message that was only just published.
    ///
    /// This relay or a clone of it must be running. It waits for as long as the backlog takes, so
    /// give it a timeout.
    pub fn catch_up(&self) -> impl Future<Output = Result<()>> + use<> {
        let relay = self.clone();
        async move {
            let layout = Layout::new(&relay.from);
            let waiting = relay.markers.send_and_wait(relay.endpoint()?, &layout);
            waiting.await.map_err(|error| relay.blame(error))
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("relay from {:?}", self.from))
    }

    fn endpoint(&self) -> Result<Endpoint> {
        duely_syntax::check_name("exchange", &self.from).map_err(Error::new)?;
        if self.from.starts_with("amq.") {
            return Err(Error::new("RabbitMQ keeps names that start with `amq.`"));
        }
        if self.from == self.to {
            return Err(Error::new("`to` is the same exchange, so messages would circle"));
        }
        if self.to.len() > 255 {
            return Err(Error::new("`to` is longer than 255 bytes"));
        }
        duely::__private::install_tls_provider();
        // The parser's own error would quote the password.
        Endpoint::parse(self.url.reveal(), "duely relay").map_err(|_| {
            Error::new("`url` cannot be read; write it as `amqp://user:password@host:5672/vhost`")
        })
    }

    async fn relay(&self, duely: &Duely, stopping: &CancellationToken) -> Result<()> {
        let endpoint = &self.endpoint()?;
        let layout = &Layout::new(&self.from);
        let queue = &duely.queue::<Bytes>(&self.from);
        if let Some(Err(error)) = stopping.run_until_cancelled(queue.get("any")).await
            && error.kind() == ErrorKind::Unsupported
        {
            return Err(Error::new("a relay holds its messages in SQLite, PostgreSQL or Redis"));
        }
        tracing::info!(from = self.from, to = self.to, broker = %endpoint, "relaying");
        let inbound = Inbound { endpoint, layout, queue, markers: &self.markers, stopping };
        let outbound = || outbound::run(endpoint, duely, &self.from, &self.to, stopping);
        let probe = warn_of_overrides(endpoint.clone(), layout.inbox.to_string());
        let (taken, published, _) = tokio::join!(
            self.keep_up("take messages", stopping, || inbound.run()),
            self.keep_up("publish", stopping, outbound),
            stopping.run_until_cancelled(probe),
        );
        taken.and(published)
    }

    /// Runs one half again each time that it fails. When it ends, so does the other.
    async fn keep_up<F: Future<Output = Result<(), Fault>>>(
        &self,
        task: &str,
        stopping: &CancellationToken,
        half: impl Fn() -> F,
    ) -> Result<()> {
        let _stop_the_other = stopping.drop_guard_ref();
        let mut failures = 0_u32;
        while !stopping.is_cancelled() {
            let began = Instant::now();
            let error = match half().await {
                Ok(()) => break,
                Err(Fault::Mistake(error)) => return Err(error),
                Err(Fault::Broker(error)) => error.to_string(),
                Err(Fault::Store(error)) => error.to_string(),
            };
            failures = if began.elapsed() > 10 * PAUSE { 1 } else { failures.saturating_add(1) };
            if failures.is_power_of_two() {
                tracing::warn!(from = self.from, error, "the relay cannot {task}; reconnecting");
            }
            let pause = PAUSE * failures.min(10) / 10;
            stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }
}
