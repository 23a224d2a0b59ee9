//! One connection to one server.

use super::errors::{before_sending, lost, refusal, unavailable};
use super::info::Info;
use super::shared::Shared;
use crate::store::{Signal, Signals};
use crate::{Error, ErrorKind, Result};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::aio::{MultiplexedConnection, SendError};
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, PushInfo, PushKind};
use redis::{RedisResult, Value, cmd};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Notify;

/// A connection that owes a reply and is silent for this many seconds is taken for dead.
const SILENCE: u32 = 5;
/// How long replicas have to acknowledge a change, in milliseconds.
const REPLICATION: u32 = 3000;

/// A write that leaves nothing behind. `WAIT` covers only what came before this connection's last
/// write, and an answer such as `kept` writes nothing, yet vouches for what another sender wrote.
const FENCE: &str = "#!lua flags=allow-oom
redis.call('HSET', KEYS[1], '', '')
redis.call('HDEL', KEYS[1], '')";

/// `WAIT` holds up its whole connection, so what waits for replicas has one of its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    Quick,
    Replicated,
}

pub(crate) struct Connection {
    redis: MultiplexedConnection,
    health: Arc<Health>,
    /// How many replicas acknowledged.
    waits: Shared<Result<u32>>,
    /// Channels that are still to be subscribed to.
    owed: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct Health {
    retired: AtomicBool,
    on_retire: Notify,
    /// Commands that await a reply, and the seconds that some have since the last reply.
    waiting: AtomicU32,
    silence: AtomicU32,
    on_silence: Notify,
}

impl Connection {
    pub(super) async fn open(client: Client, signals: &Arc<Signals>) -> Result<Arc<Self>> {
        let health = Arc::<Health>::default();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(listen(signals.clone(), health.clone()));
        let redis = client.get_multiplexed_async_connection_with_config(&config).await;
        tokio::spawn(watch_for_silence(Arc::downgrade(&health)));
        let (waits, owed) = Default::default();
        Ok(Arc::new(Self { redis: redis.map_err(refusal)?, health, waits, owed }))
    }

    /// Sends a command once. The inner error is the server's; the outer one is `Uncertain`.
    pub(super) async fn ask(&self, command: &Cmd) -> Result<RedisResult<Value>> {
        let (mut redis, _waiting) = (self.redis.clone(), Waiting::on(&self.health));
        let reply = tokio::select! {
            biased;
            reply = redis.send_packed_command(command) => reply.map_err(lost),
            () = self.health.on_silence.notified() => Err(lost("it timed out")),
        };
        let reply = reply.inspect_err(|_| self.retire())?;
        self.health.silence.store(0, SeqCst);
        Ok(match reply {
            Value::ServerError(error) => Err(error.into()),
            reply => Ok(reply),
        })
    }

    /// Asks something that changes nothing.
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let reply = self.ask(command).await.map_err(before_sending)?.map_err(refusal)?;
        T::from_redis_value(reply).map_err(|error| Error::new(ErrorKind::Store, error))
    }

    pub(crate) async fn info(&self) -> Result<Info> {
        self.query(&cmd("INFO")).await.map(Info)
    }

    /// Waits until `wanted` replicas have all that this server has now. `key` is one that it holds.
    pub(super) async fn replicate(&self, key: &[u8], wanted: u32) -> Result<()> {
        let wait = async {
            let (mut fence, mut wait) = (cmd("EVAL"), cmd("WAIT"));
            fence.arg(FENCE).arg(1).arg([key, b":fence"].concat());
            wait.arg(wanted).arg(REPLICATION);
            // The fence is refused only if its slot has just begun to move. Our own writes count
            // without it.
            tokio::join!(biased; self.ask(&fence), self.query(&wait)).1
        };
        let cause = match self.waits.run(wait).await {
            Ok(count) if count >= wanted => return Ok(()),
            Ok(count) => format!("{count} of {wanted} replicas acknowledged it"),
            Err(error) => error.to_string(),
        };
        // A primary that was voted out learns it last.
        self.retire();
        let message = format!("Redis took the change, but a failover may undo it: {cause}");
        Err(Error::new(ErrorKind::Uncertain, message))
    }

    /// A full Redis 8 refuses this. Workers must still drain it, so they poll until it has room.
    pub(super) async fn subscribe(self: &Arc<Self>, channels: &[String]) -> Result<()> {
        match self.try_subscribe(channels).await {
            Err(error) if error.kind() == ErrorKind::Full => {
                let mut owed = self.owed.lock();
                if owed.is_empty() {
                    tokio::spawn(subscribe_later(Arc::downgrade(self)));
                }
                owed.extend(channels.iter().cloned());
                Ok(())
            }
            result => result,
        }
    }

    async fn try_subscribe(&self, channels: &[String]) -> Result<()> {
        // Each channel has a reply of its own, and a command may have only one.
        let subscribe = async |channel| self.query::<()>(cmd("SUBSCRIBE").arg(channel)).await;
        try_join_all(channels.iter().map(subscribe)).await.map(drop)
    }

    /// Takes it out of use. Commands under way still get their replies.
    pub(super) fn retire(&self) {
        self.health.retire();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.health.retired.load(SeqCst)
    }

    pub(super) async fn retired(&self) {
        let retired = self.health.on_retire.notified();
        if !self.is_retired() {
            retired.await;
        }
    }
}

impl Health {
    fn retire(&self) {
        self.retired.store(true, SeqCst);
        self.on_retire.notify_waiters();
    }
}

struct Waiting<'a>(&'a Health);

impl<'a> Waiting<'a> {
    fn on(health: &'a Health) -> Self {
        health.waiting.fetch_add(1, SeqCst);
        Self(health)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, SeqCst);
    }
}

/// One timer for the connection costs less than one for each command.
async fn watch_for_silence(health: Weak<Health>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Some(health) = health.upgrade() else { return };
        if health.waiting.load(SeqCst) > 0 && health.silence.fetch_add(1, SeqCst) >= SILENCE {
            health.retire();
            health.on_silence.notify_waiters();
        }
    }
}

async fn subscribe_later(connection: Weak<Connection>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Some(connection) = connection.upgrade().filter(|it| !it.is_retired()) else { return };
        let channels = Vec::from_iter(connection.owed.lock().iter().cloned());
        if connection.try_subscribe(&channels).await.is_ok() {
            let mut owed = connection.owed.lock();
            channels.iter().for_each(|channel| _ = owed.remove(channel));
            if owed.is_empty() {
                return;
            }
        }
    }
}

/// Limits the time that making a connection may take.
pub(super) async fn in_time<T>(connecting: impl Future<Output = Result<T>>) -> Result<T> {
    let timed = tokio::time::timeout(Duration::from_secs(SILENCE.into()), connecting).await;
    timed.unwrap_or_else(|_| Err(unavailable("connecting to Redis timed out")))
}

/// Where a sentinel announces a new primary.
pub(super) const SWITCHES: &str = "+switch-master";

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
                } else if let &[a, b, c, d, room, check] = message.as_slice() {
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
