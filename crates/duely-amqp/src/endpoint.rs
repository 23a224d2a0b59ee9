//! A broker's address, and connections to it.

use crate::reply::in_time;
use crate::transport;
use lapin::tcp::OwnedTLSConfig;
use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::Mutex;

/// In seconds. Either end gives up on a connection that is silent for two or three of these.
const HEARTBEAT: u16 = 10;

/// A broker, and how to log in to it. It displays as its host and port.
#[derive(Clone)]
pub struct Endpoint {
    uri: AMQPUri,
    tls: OwnedTLSConfig,
    /// What the broker's tools call each connection.
    client_name: String,
}

impl Endpoint {
    /// Reads an `amqp://` or `amqps://` URL. For TLS, the caller installs the provider of rustls.
    pub fn parse(url: &str, client_name: impl Into<String>) -> Result<Self, String> {
        let mut uri: AMQPUri = url.parse()?;
        // To AMQP a trailing slash names the virtual host "", which nobody means.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT);
        Ok(Self { uri, tls: OwnedTLSConfig::default(), client_name: client_name.into() })
    }

    /// Sets the time between heartbeats.
    pub fn set_heartbeat(&mut self, seconds: u16) {
        self.uri.query.heartbeat = Some(seconds);
    }

    /// Trusts the authorities in this PEM text, beside the system's.
    pub fn trust(&mut self, authorities: String) {
        self.tls.cert_chain = Some(authorities);
    }

    /// The user that it logs in as.
    pub fn user(&self) -> &str {
        &self.uri.authority.userinfo.username
    }

    /// Makes a connection of the caller's own.
    pub async fn connect(&self) -> lapin::Result<Connection> {
        let name = self.client_name.as_str().into();
        let properties = ConnectionProperties::default().with_connection_name(name);
        let connecting = transport::connect(self.uri.clone(), self.tls.clone(), properties);
        // The future is large, and every caller's would otherwise contain it.
        in_time(Box::pin(connecting)).await
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uri.authority.host, self.uri.authority.port)
    }
}

/// A connection that is made at its first use, and again whenever it is found broken.
pub struct SharedConnection {
    endpoint: Endpoint,
    current: Mutex<Option<Arc<Connection>>>,
    times_made: AtomicU64,
}

impl SharedConnection {
    /// Does not connect yet.
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, current: Mutex::default(), times_made: AtomicU64::new(0) }
    }

    /// The broker that it leads to.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The connection, which was open a moment ago.
    pub async fn get(&self) -> lapin::Result<Arc<Connection>> {
        // The limit also covers the wait behind other callers that are trying to connect.
        in_time(async {
            let mut current = self.current.lock().await;
            if let Some(connection) = current.as_ref().filter(|it| it.status().connected()) {
                return Ok(connection.clone());
            }
            let connection = Arc::new(self.endpoint.connect().await?);
            *current = Some(connection.clone());
            self.times_made.fetch_add(1, Relaxed);
            Ok(connection)
        })
        .await
    }

    /// How often it has connected. When this changes, the broker may have lost its queues.
    pub fn times_made(&self) -> u64 {
        self.times_made.load(Relaxed)
    }
}
