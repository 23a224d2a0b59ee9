//! The way to Redis, be it one server, a Sentinel group or a Cluster.
//!
//! All three are a table of primaries, with plain connections to each. The redis crate's own
//! cluster client is not used, because it sends a command again when its reply was lost.

mod connection;
mod discover;
mod errors;
mod health;
mod info;
mod redis_url;
mod replicas;
mod routes;
mod shared;
mod transport;
mod wake_ups;

pub(super) use connection::Connection;
pub(super) use errors::{before_sending, refusal};
pub(super) use info::{Info, Replication};
pub(super) use redis_url::{Host, Layout, RedisUrl};
pub(super) use replicas::may_wait;

use crate::store::{Address, Signals};
use crate::{Error, ErrorKind, Result};
use errors::Remedy;
use futures_util::future::join_all;
use redis::{Arg, Cmd, RedisResult, Value};
use routes::{Node, Purpose, Routes};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// How long a command that had no effect is tried again, to ride out a failover or a moving slot.
const PATIENCE: Duration = Duration::from_secs(4);

/// Who must have a command's changes before its caller is answered.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    /// The primary alone.
    Quick,
    /// As many replicas as the URL asks for. By default that is one, if the primary has any.
    Replicated,
}

pub(super) struct Link {
    routes: Arc<Routes>,
    /// They end with the link.
    tasks: JoinSet<()>,
}

impl Link {
    pub(super) async fn open(address: &Address) -> Result<Self> {
        let routes = Arc::new(Routes::new(RedisUrl::parse(address)?));
        let mut link = Self { routes, tasks: JoinSet::new() };
        let is_cluster = link.url().layout == Layout::Cluster;
        for (_, connection) in link.primaries().await? {
            match connection {
                // The other shards can be used meanwhile. This one is checked when it comes back.
                Err(error) if is_cluster && error.kind() == ErrorKind::Unavailable => {}
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        link.tasks.spawn(wake_ups::keep_subscribed(link.routes.clone()));
        if let Layout::Sentinel { .. } = link.url().layout {
            link.tasks.spawn(link.routes.clone().follow_sentinels());
        }
        Ok(link)
    }

    pub(super) fn url(&self) -> &RedisUrl {
        &self.routes.url
    }

    /// Channels are named as the queues' first keys, and watched under those names.
    pub(super) fn signals(&self) -> &Arc<Signals> {
        &self.routes.signals
    }

    /// Call it once the channel is watched in [`signals`](Self::signals).
    pub(super) async fn subscribe(&self, channel: &str) -> Result<()> {
        wake_ups::subscribe(&self.routes, channel).await
    }

    /// Every primary, with a connection to it.
    pub(super) async fn primaries(&self) -> Result<Vec<(Host, Result<Arc<Connection>>)>> {
        self.routes.refresh().await?;
        let connect = async |node: Arc<Node>| {
            (node.host.clone(), self.routes.connect(&node, Purpose::Commands).await)
        };
        Ok(join_all(self.routes.nodes().into_iter().map(connect)).await)
    }

    /// Has a command run once at most. If its reply is lost, the error is `Uncertain`.
    ///
    /// Its rarer paths are boxed, so that they do not swell the future of every send.
    pub(super) async fn run(
        &self,
        command: &Cmd,
        durability: Durability,
    ) -> Result<RedisResult<Value>> {
        let key = first_key(command);
        let mut pauses = Pauses::default();
        loop {
            let node = self.routes.node(key);
            let (node, connection) = match node.live(self.purpose(&node, durability)) {
                Some(connection) => (node, connection),
                None => Box::pin(self.reconnect(key, durability, &mut pauses)).await?,
            };
            let error = match self.ask(&node, &connection, command, durability).await? {
                Ok(reply) => {
                    let wanted = self.replicas_wanted(&node, durability);
                    if wanted > 0 {
                        Box::pin(self.replicate(&node, &connection, key, wanted)).await?;
                    }
                    return Ok(Ok(reply));
                }
                Err(error) => error,
            };
            match errors::remedy(&error) {
                None => return Ok(Err(error)),
                Some(Remedy::Wait) => {}
                Some(Remedy::Reconnect) => connection.retire(),
                Some(Remedy::Reroute) => Box::pin(self.routes.refresh()).await?,
            }
            if !Box::pin(pauses.take()).await {
                return Ok(Err(error));
            }
        }
    }

    /// Sends the command. If its caller must know whether the primary has a replica, that question
    /// goes right behind it and costs no round trip.
    async fn ask(
        &self,
        node: &Node,
        connection: &Connection,
        command: &Cmd,
        durability: Durability,
    ) -> Result<RedisResult<Value>> {
        let must_know = durability == Durability::Replicated && self.url().replicas.is_none();
        let counting = async {
            if must_know && node.replicas.count_is_stale() {
                Box::pin(node.replicas.count(connection, &self.url().layout)).await;
            }
        };
        let (reply, ()) = tokio::join!(biased; connection.ask(command), counting);
        reply
    }

    fn replicas_wanted(&self, node: &Node, durability: Durability) -> u32 {
        match (durability, self.url().replicas) {
            (Durability::Quick, _) => 0,
            (Durability::Replicated, Some(wanted)) => wanted,
            (Durability::Replicated, None) => node.replicas.can_be_awaited().into(),
        }
    }

    fn purpose(&self, node: &Node, durability: Durability) -> Purpose {
        match self.replicas_wanted(node, durability) {
            0 => Purpose::Commands,
            _ => Purpose::ReplicatedChanges,
        }
    }

    /// Waits until `wanted` replicas have the change that `connection` has just made to `key`.
    async fn replicate(
        &self,
        node: &Node,
        connection: &Connection,
        key: &[u8],
        wanted: u32,
    ) -> Result<()> {
        let Err(cause) = replicas::wait(connection, key, wanted).await else { return Ok(()) };
        if self.url().replicas.is_none()
            && let Ok(true) = self.may_go_without_replica(node, connection, key).await
        {
            return Ok(());
        }
        // This primary may have been voted out, so the next change asks anew who the primary is.
        connection.retire();
        let message = format!("Redis took the change, but a failover may undo it: {cause}");
        Err(Error::new(ErrorKind::Uncertain, message))
    }

    /// Whether a wait that the URL did not ask for failed for a reason that excuses it.
    async fn may_go_without_replica(
        &self,
        node: &Node,
        connection: &Connection,
        key: &[u8],
    ) -> Result<bool> {
        let Some(replication) = Replication::of(connection).await? else { return Ok(false) };
        if !replication.is_primary {
            return Ok(false);
        }
        if !may_wait(connection).await? {
            node.replicas.note_wait_refused();
            return Ok(true);
        }
        if replication.online > 0 {
            return Ok(false);
        }
        // The replica has gone, and that may be because it was promoted in this primary's place.
        self.routes.refresh().await?;
        let is_still_primary = self.routes.node(key).host == node.host;
        if is_still_primary {
            node.replicas.note_count(0);
        }
        Ok(is_still_primary)
    }

    async fn reconnect(
        &self,
        key: &[u8],
        durability: Durability,
        pauses: &mut Pauses,
    ) -> Result<(Arc<Node>, Arc<Connection>)> {
        // A failover may be why a connection is gone, so we ask anew who the primary is. A first
        // connection gives no such reason, and can be made while no sentinel is reachable.
        let node = self.routes.node(key);
        let mut must_ask = node.has_had_connection(self.purpose(&node, durability));
        loop {
            let error = match self.connect(key, durability, must_ask).await {
                Ok(connected) => return Ok(connected),
                Err(error) => error,
            };
            // Nothing will take the place of a lone server, so its caller hears at once.
            let may_pass =
                self.url().layout != Layout::Single && error.kind() == ErrorKind::Unavailable;
            if !may_pass || !pauses.take().await {
                return Err(error);
            }
            must_ask = true;
        }
    }

    async fn connect(
        &self,
        key: &[u8],
        durability: Durability,
        ask_for_primary: bool,
    ) -> Result<(Arc<Node>, Arc<Connection>)> {
        if ask_for_primary {
            self.routes.refresh().await?;
        }
        let node = self.routes.node(key);
        let purpose = self.purpose(&node, durability);
        let mut connection = self.routes.connect(&node, purpose).await?;
        // Connecting may have shown that the primary has a replica.
        if self.purpose(&node, durability) != purpose {
            connection = self.routes.connect(&node, self.purpose(&node, durability)).await?;
        }
        Ok((node, connection))
    }
}

/// The growing pauses between the tries of one command.
#[derive(Default)]
struct Pauses {
    first: Option<Instant>,
}

impl Pauses {
    /// Returns `false` when patience has run out.
    async fn take(&mut self) -> bool {
        let waited = self.first.get_or_insert_with(Instant::now).elapsed();
        if waited >= PATIENCE {
            return false;
        }
        tokio::time::sleep((waited / 2).min(PATIENCE / 16)).await;
        true
    }
}

/// The key or channel that decides where a command goes.
fn first_key(command: &Cmd) -> &[u8] {
    let mut arguments = command.args_iter();
    let is_script = matches!(arguments.next(), Some(Arg::Simple(b"EVAL" | b"EVALSHA")));
    match arguments.nth(if is_script { 2 } else { 0 }) {
        Some(Arg::Simple(key)) => key,
        _ => b"",
    }
}
