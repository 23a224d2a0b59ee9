//! The connection to Redis: made again when it breaks, and carrying the wake-ups too.

use crate::store::{Address, Signal, Signals};
use crate::{Error, ErrorKind, Result};
use redis::aio::{MultiplexedConnection, SendError};
use redis::{AsyncConnectionConfig, Client, Cmd, InfoDict, IntoConnectionInfo, ProtocolVersion};
use redis::{PushInfo, PushKind, RedisError, Value};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use tokio::sync::Mutex;

/// A connection that is silent for this long is taken for dead.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Link {
    client: Client,
    /// Channels are named as the queues' first keys, and watched under those names.
    pub signals: Arc<Signals>,
    current: Mutex<Option<Connection>>,
}

#[derive(Clone)]
struct Connection {
    redis: MultiplexedConnection,
    broken: Arc<AtomicBool>,
}

impl Link {
    pub(super) async fn open(address: &Address) -> Result<Self> {
        address.options([])?;
        // With two providers in one build, rustls has no default.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let url = format!("{}://{}", address.scheme, address.location);
        let info = url.into_connection_info().map_err(Error::invalid)?;
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let client = Client::open(info.set_redis_settings(settings)).map_err(Error::invalid)?;
        let link = Self { client, signals: Arc::default(), current: Mutex::default() };
        link.connection().await?;
        Ok(link)
    }

    /// Sends a command once. If its reply is lost, the error is `Uncertain`.
    pub(super) async fn run(&self, command: &Cmd) -> Result<redis::RedisResult<Value>> {
        let mut connection = self.connection().await?;
        match command.query_async(&mut connection.redis).await {
            Err(error) if error.is_io_error() || error.is_unrecoverable_error() => {
                connection.broken.store(true, SeqCst);
                let message =
                    format!("Redis did not answer, and may or may not have acted: {error}");
                Err(Error::new(ErrorKind::Uncertain, message))
            }
            Err(error) if error.code() == Some("READONLY") => {
                connection.broken.store(true, SeqCst);
                Err(refusal(error))
            }
            result => Ok(result),
        }
    }

    pub(super) async fn subscribe(&self, channel: &str) -> Result<()> {
        let mut connection = self.connection().await?;
        connection.redis.subscribe(channel).await.map_err(|error| {
            connection.broken.store(true, SeqCst);
            refusal(error)
        })
    }

    async fn connection(&self) -> Result<Connection> {
        let connecting = async {
            let mut current = self.current.lock().await;
            if let Some(connection) = current.as_ref().filter(|it| !it.broken.load(SeqCst)) {
                return Ok(connection.clone());
            }
            *current = None;
            Ok(current.insert(Box::pin(self.connect()).await?).clone())
        };
        let timed_out = || Err(Error::new(ErrorKind::Unavailable, "connecting to Redis timed out"));
        tokio::time::timeout(TIMEOUT, connecting).await.unwrap_or_else(|_| timed_out())
    }

    async fn connect(&self) -> Result<Connection> {
        let broken = Arc::new(AtomicBool::new(false));
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(Some(TIMEOUT))
            .set_push_sender(forward(self.signals.clone(), broken.clone()));
        let connecting = self.client.get_multiplexed_async_connection_with_config(&config);
        let mut redis = connecting.await.map_err(refusal)?;
        check_server(&redis::cmd("INFO").query_async(&mut redis).await.map_err(refusal)?)?;
        let channels = self.signals.watched();
        if !channels.is_empty() {
            redis.subscribe(channels).await.map_err(refusal)?;
        }
        self.signals.wake_all();
        Ok(Connection { redis, broken })
    }
}

fn forward(
    signals: Arc<Signals>,
    broken: Arc<AtomicBool>,
) -> impl Fn(PushInfo) -> Result<(), SendError> {
    move |push| {
        match (push.kind, push.data.as_slice()) {
            (PushKind::Disconnection, _) => {
                broken.store(true, SeqCst);
                signals.wake_all();
            }
            (PushKind::Message, [Value::BulkString(channel), Value::BulkString(message)]) => {
                if let &[a, b, c, d, room, check] = message.as_slice() {
                    let micros = u64::try_from(i32::from_be_bytes([a, b, c, d])).ok();
                    let due_in = micros.map(Duration::from_micros);
                    let signal = Signal { due_in, room: room == 1, check: check == 1 };
                    signals.send(&String::from_utf8_lossy(channel), signal);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn check_server(info: &InfoDict) -> Result<()> {
    let text = |name| info.get::<String>(name).unwrap_or_default();
    let (version, policy) = (text("redis_version"), text("maxmemory_policy"));
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let problem = if major.is_some_and(|major| major < 7) {
        format!("it is Redis {version}, and Duely needs 7 or later")
    } else if policy.starts_with("allkeys") {
        format!("its maxmemory-policy is {policy}, which may evict jobs; set it to noeviction")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Store, problem))
}

/// An error after which nothing has changed.
pub(super) fn refusal(error: RedisError) -> Error {
    match error.code() {
        Some("OOM") => Error::new(ErrorKind::Full, "Redis has reached its maxmemory"),
        Some("LOADING" | "BUSY" | "READONLY" | "MASTERDOWN") => {
            Error::new(ErrorKind::Unavailable, format!("Redis is not ready: {error}"))
        }
        None if error.is_io_error() => {
            Error::new(ErrorKind::Unavailable, format!("cannot reach Redis: {error}"))
        }
        _ => Error::new(ErrorKind::Store, format!("Redis refused: {error}")),
    }
}
