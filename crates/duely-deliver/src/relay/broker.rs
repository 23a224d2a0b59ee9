//! Connecting to RabbitMQ, and publishing so that each message's fate is known.

use super::OPENING;
use super::message::Message;
use crate::error::{Error, Result};
use futures_util::future::join_all;
use lapin::options::BasicPublishOptions;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties, ErrorKind};
use std::time::Duration;
use std::{fmt, io};

/// AMQP's `NOT_FOUND` and `PRECONDITION_FAILED`.
const MISSING: u16 = 404;
pub(super) const MISMATCH: u16 = 406;

#[derive(Clone)]
pub(super) struct Broker(AMQPUri);

impl Broker {
    pub(super) fn new(url: &str) -> Result<Self> {
        let mut url: AMQPUri = url.parse().map_err(|_| {
            Error::new("`url` cannot be read; write it as `amqp://user:password@host:5672/vhost`")
        })?;
        // A trailing slash names the empty virtual host, which nobody means.
        if url.vhost.is_empty() {
            url.vhost = "/".into();
        }
        url.query.heartbeat.get_or_insert(10);
        duely::__private::install_tls_provider();
        Ok(Self(url))
    }

    pub(super) fn user(&self) -> &str {
        &self.0.authority.userinfo.username
    }

    pub(super) async fn connect(&self) -> lapin::Result<Connection> {
        let properties = ConnectionProperties::default().with_connection_name("duely relay".into());
        Connection::connect_uri(self.0.clone(), properties).await
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0.authority.host, self.0.authority.port)
    }
}

/// What became of a message that was published.
#[derive(Clone)]
pub(super) enum Fate {
    /// A queue has it.
    Routed,
    Refused(String),
    /// The connection failed first.
    Unknown(lapin::Error),
}

pub(super) struct Publisher {
    broker: Broker,
    connection: Connection,
    /// Taken while in use, so that an interrupted batch leaves no confirms for the next.
    channel: Option<Channel>,
}

impl Publisher {
    pub(super) async fn open(broker: &Broker) -> lapin::Result<Self> {
        let connection = within(OPENING, broker.connect()).await?;
        Ok(Self { broker: broker.clone(), connection, channel: None })
    }

    pub(super) async fn publish(&mut self, exchange: &str, messages: &[Message]) -> Vec<Fate> {
        // One that names another user will most likely close the channel. It goes alone, or those
        // published before it would lose their confirms and be sent twice.
        let user = self.broker.user().to_owned();
        let is_ours =
            |it: &Message| it.properties.user_id().as_ref().is_none_or(|id| id.as_str() == user);
        let mut fates = Vec::new();
        for run in messages.chunk_by(|a, b| is_ours(a) && is_ours(b)) {
            for (message, mut fate) in run.iter().zip(self.together(exchange, run).await) {
                // A closed channel does not say which message closed it.
                if run.len() > 1 && closing_code(&fate).is_some_and(|code| code != MISSING) {
                    fate = self.together(exchange, std::slice::from_ref(message)).await.remove(0);
                }
                fates.push(match fate {
                    Fate::Unknown(error) if error.is_amqp_soft_error() => {
                        Fate::Refused(format!("the broker refused it: {error}"))
                    }
                    fate => fate,
                });
            }
        }
        fates
    }

    async fn together(&mut self, exchange: &str, messages: &[Message]) -> Vec<Fate> {
        // Heartbeats notice a dead broker. This outlasts most alarms, during which publishing
        // again would only pile up copies.
        let fates = within(Duration::from_mins(5), self.confirm(exchange, messages)).await;
        fates.unwrap_or_else(|error| vec![Fate::Unknown(error); messages.len()])
    }

    async fn confirm(&mut self, exchange: &str, messages: &[Message]) -> lapin::Result<Vec<Fate>> {
        let channel = match self.channel.take().filter(|channel| channel.status().connected()) {
            Some(channel) => channel,
            None => {
                let channel = self.connection.create_channel().await?;
                channel.confirm_select(Default::default()).await?;
                channel
            }
        };
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let publish = async |Message { routing_key, properties, body }: &Message| {
            let (key, properties) = (routing_key.clone(), properties.clone());
            channel.basic_publish(exchange.into(), key, options, body, properties).await?.await
        };
        let confirms = join_all(messages.iter().map(publish).collect::<Vec<_>>()).await;
        self.channel = Some(channel);

        let closed =
            confirms.iter().filter_map(|it| it.as_ref().err()).find(|it| it.is_amqp_error());
        let (closed, mut fates, mut returned) = (closed.cloned(), Vec::new(), Vec::new());
        for confirm in confirms {
            fates.push(match &confirm {
                Ok(confirm) if confirm.is_ack() => Fate::Routed,
                Ok(_) => Fate::Refused("a queue refused it; it may be full".into()),
                Err(error) => Fate::Unknown(closed.as_ref().unwrap_or(error).clone()),
            });
            returned.extend(confirm.ok().and_then(|confirm| confirm.take_message()));
        }
        // A return names no message, and lapin pins it on whichever confirm comes next. Should the
        // broker have changed its headers, all that it might be go again: a copy beats a loss.
        for back in returned {
            let similar = || (0..).zip(messages).filter(|(_, it)| it.has_key_and_body_of(&back));
            let is_known = similar().any(|(_, it)| it.has_headers_of(&back));
            let key = back.routing_key.as_str();
            for (index, _) in similar().filter(|(_, it)| !is_known || it.has_headers_of(&back)) {
                fates[index] = Fate::Refused(format!(
                    "exchange {exchange:?} routes it to no queue (routing key {key:?})"
                ));
            }
        }
        Ok(fates)
    }
}

fn closing_code(fate: &Fate) -> Option<u16> {
    match fate {
        Fate::Unknown(error) if error.is_amqp_soft_error() => code(error),
        _ => None,
    }
}

/// The reply code, if the broker sent this error.
pub(super) fn code(error: &lapin::Error) -> Option<u16> {
    match error.kind() {
        ErrorKind::ProtocolError(error) => Some(error.get_id()),
        _ => None,
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = lapin::Result<T>>,
) -> lapin::Result<T> {
    tokio::time::timeout(limit, call).await.map_err(io::Error::from)?
}
