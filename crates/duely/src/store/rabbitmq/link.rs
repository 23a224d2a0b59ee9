//! The connections to RabbitMQ, and what this process has declared through them.

use super::errors::ask;
use super::layout::Destination;
use crate::model::report::default_name;
use crate::store::Address;
use crate::store::tls::install_tls_provider;
use crate::{Error, Result};
use duely_amqp::reply::{NOT_FOUND, code};
use duely_amqp::{Endpoint, Publisher, SharedConnection};
use lapin::Channel;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How long a deleted queue is left alone. If it is back before RabbitMQ 3.10 has told its
/// consumers, they are subscribed anew and then never sent what they are given.
pub(super) const REDECLARE_PAUSE: Duration = Duration::from_millis(500);
/// How long a new queue may take to start.
const START_TIME: Duration = Duration::from_secs(3);

pub(super) struct Link {
    pub namespace: String,
    pub publisher: Publisher,
    /// For everything but publishing, so that it goes on working when publishers are blocked.
    consuming: SharedConnection,
    declared: Mutex<HashMap<Destination, DeclaredAt>>,
    /// The broker tells a second declarer that a queue exists while it is still starting.
    declaring: tokio::sync::Mutex<()>,
}

/// When this process declared a destination.
struct DeclaredAt {
    at: Instant,
    connections_made: u64,
}

impl Link {
    /// Connects at its first use.
    pub(super) fn new(
        address: &Address,
        heartbeat: Option<&str>,
        ca_file: Option<&str>,
    ) -> Result<Self> {
        install_tls_provider();
        let url = format!("{}://{}", address.scheme, address.location.trim_end_matches('/'));
        let client_name = format!("duely {}", default_name());
        let mut endpoint = Endpoint::parse(&url, client_name).map_err(Error::invalid)?;
        if let Some(text) = heartbeat {
            let Some(seconds) = text.parse().ok().filter(|&seconds| seconds > 0) else {
                return Err(Error::invalid(format!("heartbeat {text:?} is not in seconds")));
            };
            endpoint.set_heartbeat(seconds);
        }
        if let Some(path) = ca_file {
            if address.scheme != "amqps" {
                return Err(Error::invalid("a certificate is given, but only amqps:// uses TLS"));
            }
            let unreadable = |error| Error::invalid(error).context(format!("cannot read {path:?}"));
            endpoint.trust(std::fs::read_to_string(path).map_err(unreadable)?);
        }
        Ok(Self {
            namespace: address.namespace.clone(),
            publisher: Publisher::new(endpoint.clone()),
            consuming: SharedConnection::new(endpoint),
            declared: Mutex::default(),
            declaring: Default::default(),
        })
    }

    pub(super) async fn open(self) -> Result<Self> {
        ask(self.consuming.get()).await?;
        Ok(self)
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        self.consuming.endpoint()
    }

    /// What the names of all its queues start with.
    pub(super) fn prefix(&self) -> String {
        format!("duely/{}", self.namespace)
    }

    /// A new channel, for anything but publishing. Any refusal closes it.
    pub(super) async fn channel(&self) -> Result<Channel> {
        let connection = ask(self.consuming.get()).await?;
        ask(connection.create_channel()).await
    }

    pub(super) async fn declare(&self, destination: &Destination) -> Result<()> {
        let channel = self.channel().await?;
        let _alone = self.declaring.lock().await;
        ask(destination.declare(&channel, &self.namespace)).await?;
        let declared = DeclaredAt { at: Instant::now(), connections_made: self.connections_made() };
        self.declared.lock().insert(destination.clone(), declared);
        Ok(())
    }

    /// Declares a destination unless this process already has. A new connection starts afresh,
    /// since the broker may have come back with nothing.
    pub(super) async fn ensure(&self, destination: &Destination) -> Result<()> {
        let is_current = |it: &DeclaredAt| it.connections_made == self.connections_made();
        if self.declared.lock().get(destination).is_some_and(is_current) {
            return Ok(());
        }
        self.declare(destination).await
    }

    fn connections_made(&self) -> u64 {
        self.consuming.times_made() + self.publisher.connection().times_made()
    }

    /// Whether another process may still be creating this queue, which until then refuses all.
    pub(super) fn may_be_starting(&self, destination: &Destination) -> bool {
        self.declared.lock().get(destination).is_some_and(|it| it.at.elapsed() < START_TIME)
    }

    pub(super) fn forget(&self, destination: &Destination) {
        self.declared.lock().remove(destination);
    }

    /// A queue's counts, or `None` if it does not exist.
    pub(super) async fn inspect(&self, queue: &Destination) -> Result<Option<lapin::Queue>> {
        let channel = self.channel().await?;
        ask(async {
            match duely_amqp::inspect(&channel, queue.name(&self.namespace)).await {
                Err(error) if code(&error) == Some(NOT_FOUND) => Ok(None),
                counts => counts.map(Some),
            }
        })
        .await
    }

    /// Counts a queue's waiting messages, without creating it.
    pub(super) async fn count(&self, queue: &Destination) -> Result<u64> {
        Ok(self.inspect(queue).await?.map_or(0, |it| it.message_count().into()))
    }
}
