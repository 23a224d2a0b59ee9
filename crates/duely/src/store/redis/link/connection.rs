//! One connection to one server.

use super::errors::{before_sending, cannot_connect, lacks, lost, refusal, remedy, unavailable};
use super::health::{Health, Monitored, SILENCE};
use super::redis_url::{Host, RedisUrl};
use super::shared::Shared;
use super::transport;
use crate::store::{Signal, Signals};
use crate::{Error, ErrorKind, Result};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::aio::{MultiplexedConnection, SendError};
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, PushInfo, PushKind};
use redis::{RedisConnectionInfo, RedisResult, Value, cmd};
use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

pub(crate) struct Connection {
    redis: MultiplexedConnection,
    health: Arc<Health>,
    /// Concurrent changes share one `WAIT`. Its result is how many replicas acknowledged.
    pub(super) waits: Shared<Result<u32>>,
    subscriptions: Mutex<HashSet<String>>,
    /// They end with the connection, which closes its socket.
    _tasks: JoinSet<()>,
}

impl Connection {
    pub(super) async fn open(
        url: &RedisUrl,
        host: &Host,
        login: &RedisConnectionInfo,
        signals: &Arc<Signals>,
    ) -> Result<Arc<Self>> {
        let health = Arc::<Health>::default();
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_push_sender(listen(signals.clone(), health.clone()));
        let stream = transport::open(url, host).await.map_err(cannot_connect)?;
        let stream = Monitored::new(stream, health.clone());
        let greeting = MultiplexedConnection::new_with_config(login, stream, config).await;
        let (redis, driver) = match greeting {
            Ok(opened) => opened,
            Err(error) => {
                // Asked twice, since a network that is cutting connections can look the same once.
                if error.is_io_error()
                    && let Ok(true) = transport::hangs_up_at_hello(url, host).await
                    && let Ok(true) = transport::hangs_up_at_hello(url, host).await
                {
                    return Err(lacks("HELLO"));
                }
                return Err(refusal(error));
            }
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(driver);
        tasks.spawn(health.clone().watch_for_silence());
        Ok(Arc::new(Self {
            redis,
            health,
            waits: Shared::default(),
            subscriptions: Mutex::default(),
            _tasks: tasks,
        }))
    }

    /// Sends a command once. The inner error is the server's; the outer one is `Uncertain`.
    pub(super) async fn ask(&self, command: &Cmd) -> Result<RedisResult<Value>> {
        let mut redis = self.redis.clone();
        match self.health.unless_silent(redis.send_packed_command(command)).await {
            Some(Ok(Value::ServerError(error))) => Ok(Err(error.into())),
            Some(Ok(reply)) => Ok(Ok(reply)),
            Some(Err(error)) => {
                self.retire();
                Err(lost(error))
            }
            None => Err(lost(io::Error::new(io::ErrorKind::TimedOut, "it timed out"))),
        }
    }

    /// Asks something that changes nothing.
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        parse(self.ask(command).await.map_err(before_sending)?.map_err(refusal)?)
    }

    /// As [`query`](Self::query), but `None` if the server lacks the command or forbids it. Servers
    /// and proxies word that in many ways, so any refusal that will not pass counts.
    pub(super) async fn query_if_allowed<T: FromRedisValue>(
        &self,
        command: &Cmd,
    ) -> Result<Option<T>> {
        match self.ask(command).await.map_err(before_sending)? {
            Ok(reply) => parse(reply).map(Some),
            Err(error) if remedy(&error).is_some() => Err(refusal(error)),
            Err(_) => Ok(None),
        }
    }

    pub(super) async fn subscribe(&self, channels: &[&str]) -> Result<()> {
        // Each channel has a reply of its own, and a command may have only one.
        let subscribe = async |channel: &&str| {
            self.query::<()>(cmd("SUBSCRIBE").arg(channel)).await?;
            self.subscriptions.lock().insert(channel.to_string());
            Result::<()>::Ok(())
        };
        try_join_all(channels.iter().map(subscribe)).await?;
        Ok(())
    }

    pub(super) fn is_subscribed(&self, channel: &str) -> bool {
        self.subscriptions.lock().contains(channel)
    }

    /// Takes it out of use. Commands under way still get their replies.
    pub(super) fn retire(&self) {
        self.health.retire();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.health.is_retired()
    }

    pub(super) async fn retired(&self) {
        self.health.retired().await;
    }
}

fn parse<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|error| Error::caused_by(ErrorKind::Store, error))
}

/// Limits the time that making a connection may take.
pub(super) async fn in_time<T>(connecting: impl Future<Output = Result<T>>) -> Result<T> {
    let timed = tokio::time::timeout(Duration::from_secs(SILENCE.into()), connecting).await;
    timed.unwrap_or_else(|_| Err(unavailable("connecting to Redis timed out")))
}

/// Where a sentinel announces a new primary.
pub(super) const SWITCHES: &str = "+switch-master";

/// Handles what the server sends unasked.
fn listen(
    signals: Arc<Signals>,
    health: Arc<Health>,
) -> impl Fn(PushInfo) -> Result<(), SendError> {
    move |push| {
        match (push.kind, push.data.as_slice()) {
            (PushKind::Disconnection, _) => {
                health.retire();
                signals.wake_all();
            }
            (PushKind::Message, [Value::BulkString(channel), Value::BulkString(message)]) => {
                if channel == SWITCHES.as_bytes() {
                    health.retire();
                } else if let Some(signal) = read_signal(message) {
                    signals.send(&String::from_utf8_lossy(channel), signal);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Reads what a script publishes. A negative time means that nothing falls due soon.
fn read_signal(message: &[u8]) -> Option<Signal> {
    let (micros, &[room, check]) = message.split_first_chunk()? else { return None };
    let due_in = u64::try_from(i32::from_be_bytes(*micros)).ok().map(Duration::from_micros);
    Some(Signal { due_in, room: room == 1, check: check == 1 })
}
