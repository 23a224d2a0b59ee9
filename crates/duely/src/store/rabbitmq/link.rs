//! The connections to RabbitMQ, each made again when it is found broken.

use super::layout::Destination;
use crate::store::Address;
use crate::{Error, ErrorKind, Result};
use lapin::tcp::OwnedTLSConfig;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties, DefaultConnectionBuilder};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The longest wait for one answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(20);
/// How long a deleted queue is left alone. If it is back before RabbitMQ 3.10 has told its
/// consumers, they are subscribed anew and then never sent what they are given.
pub(super) const REDECLARE_PAUSE: Duration = Duration::from_millis(500);
/// Either end gives up on a silent connection after two or three of these, in seconds.
const HEARTBEAT: u16 = 10;

type Slot = tokio::sync::Mutex<Option<Arc<Connection>>>;

pub(super) struct Link {
    pub namespace: String,
    uri: AMQPUri,
    tls: OwnedTLSConfig,
    /// A broker that is short of memory stops reading from a connection that publishes. The other
    /// must go on, so that workers can drain it.
    publishing: Slot,
    consuming: Slot,
    /// Channels in confirm mode that nobody is using.
    pub idle: Mutex<Vec<Channel>>,
    /// With the time that this process declared each.
    declared: Mutex<HashMap<Destination, Instant>>,
    /// The broker tells a second declarer that a queue exists while it is still starting.
    declaring: tokio::sync::Mutex<()>,
}

impl Link {
    /// Connects at its first use.
    pub(super) fn new(
        address: &Address,
        heartbeat: Option<&str>,
        ca_file: Option<&str>,
    ) -> Result<Self> {
        crate::store::tls::install_tls_provider();
        // To AMQP a last slash names the virtual host "", which nobody means.
        let url = format!("{}://{}", address.scheme, address.location.trim_end_matches('/'));
        let mut uri: AMQPUri = url.parse().map_err(Error::invalid)?;
        let seconds = |text: &str| {
            let seconds = text.parse().ok().filter(|&seconds| seconds > 0);
            seconds.ok_or_else(|| Error::invalid(format!("heartbeat {text:?} is not in seconds")))
        };
        uri.query.heartbeat = Some(heartbeat.map_or(Ok(HEARTBEAT), seconds)?);
        let read = |path| match address.scheme.as_str() {
            "amqps" => std::fs::read_to_string(path)
                .map_err(|error| Error::invalid(error).context(format!("cannot read {path:?}"))),
            _ => Err(Error::invalid("a certificate is given, but only amqps:// uses TLS")),
        };
        Ok(Self {
            namespace: address.namespace.clone(),
            uri,
            tls: OwnedTLSConfig { identity: None, cert_chain: ca_file.map(read).transpose()? },
            publishing: Slot::default(),
            consuming: Slot::default(),
            idle: Mutex::default(),
            declared: Mutex::default(),
            declaring: Default::default(),
        })
    }

    pub(super) async fn open(self) -> Result<Self> {
        self.current(&self.consuming).await?;
        Ok(self)
    }

    /// A connection of the caller's own.
    pub(super) async fn connect(&self) -> lapin::Result<Connection> {
        let name = format!("duely {}", crate::model::report::default_name());
        let builder = DefaultConnectionBuilder::new()?
            .with_uri(self.uri.clone())
            .with_tls_config(self.tls.clone())
            .with_properties(ConnectionProperties::default().with_connection_name(name.into()));
        Box::pin(builder.connect()).await
    }

    async fn current(&self, slot: &Slot) -> Result<Arc<Connection>> {
        ask(async {
            let mut slot = slot.lock().await;
            if let Some(connection) = slot.as_ref().filter(|it| it.status().connected()) {
                return Ok(connection.clone());
            }
            // The broker may have come back with nothing.
            self.declared.lock().clear();
            Ok(slot.insert(Arc::new(self.connect().await?)).clone())
        })
        .await
    }

    pub(super) async fn publishing(&self) -> Result<Arc<Connection>> {
        self.current(&self.publishing).await
    }

    /// A new channel, for anything but publishing. Any refusal closes it.
    pub(super) async fn channel(&self) -> Result<Channel> {
        ask(self.current(&self.consuming).await?.create_channel()).await
    }

    pub(super) async fn declare(&self, destination: &Destination) -> Result<()> {
        let channel = self.channel().await?;
        let _permit = self.declaring.lock().await;
        ask(destination.declare(&channel, &self.namespace)).await?;
        self.declared.lock().insert(destination.clone(), Instant::now());
        Ok(())
    }

    /// Declares a place unless this process already has.
    pub(super) async fn ensure(&self, destination: &Destination) -> Result<()> {
        let known = self.declared.lock().contains_key(destination);
        if known { Ok(()) } else { self.declare(destination).await }
    }

    /// Whether another process may still be creating this queue, which until then refuses all.
    pub(super) fn may_be_starting(&self, destination: &Destination) -> bool {
        self.declared
            .lock()
            .get(destination)
            .is_some_and(|at| at.elapsed() < Duration::from_secs(3))
    }

    pub(super) fn forget(&self, destination: &Destination) {
        self.declared.lock().remove(destination);
    }

    /// Counts a queue's waiting messages, without creating it.
    pub(super) async fn count(&self, destination: &Destination) -> Result<u64> {
        let channel = self.channel().await?;
        ask(async {
            match destination.count(&channel, &self.namespace).await {
                Err(error) if code(&error) == Some(NOT_FOUND) => Ok(0),
                count => count,
            }
        })
        .await
    }
}

// The reply codes of AMQP.
pub(super) const SUCCESS: u16 = 200;
const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
pub(super) const RESOURCE_LOCKED: u16 = 405;
const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

pub(super) fn code(error: &lapin::Error) -> Option<u16> {
    match error.kind() {
        lapin::ErrorKind::ProtocolError(error) => Some(error.get_id()),
        _ => None,
    }
}

/// Waits for the answer to a request that is harmless to repeat.
pub(super) async fn ask<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(TIMEOUT, request).await;
    answer.map_err(|_| unavailable("it did not answer"))?.map_err(failure)
}

pub(super) fn failure(error: lapin::Error) -> Error {
    match code(&error) {
        _ if matches!(error.kind(), lapin::ErrorKind::ParsingError(_)) => Error::new(
            ErrorKind::Store,
            "cannot read what RabbitMQ sent; if it is a message with a property that is not \
             UTF-8, remove it with the broker's own tools",
        ),
        Some(ACCESS_REFUSED | PRECONDITION_FAILED | NOT_ALLOWED) => {
            Error::new(ErrorKind::Store, format!("RabbitMQ refused: {error}"))
        }
        _ => unavailable(error),
    }
}

pub(super) fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot reach RabbitMQ: {cause}"))
}
