//! Which primary holds which key, and the connections to each.

use super::connection::{Connection, in_time};
use super::discover::{Map, SLOTS, discover};
use super::info::Info;
use super::redis_url::{Host, Layout, RedisUrl};
use super::replicas::Replicas;
use super::shared::Shared;
use crate::Result;
use crate::store::Signals;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;

pub(super) struct Routes {
    pub url: RedisUrl,
    pub signals: Arc<Signals>,
    /// Notified when the table or a connection is new, so that subscriptions can follow.
    pub changed: Notify,
    table: RwLock<Table>,
    refreshes: Shared<Result<()>>,
}

#[derive(Default)]
struct Table {
    map: Map,
    /// The node of each of the map's ranges.
    nodes: Vec<Arc<Node>>,
}

/// A primary has a connection for each of these, made at its first use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Commands,
    /// `WAIT` holds up its whole connection, and claims must not stand behind it.
    ReplicatedChanges,
    /// Once a connection has subscribed, Redis closes it if any reply passes the small buffer limit
    /// of subscribers. A claim of large jobs would.
    WakeUps,
}

/// A primary.
pub(super) struct Node {
    pub host: Host,
    pub replicas: Replicas,
    /// One for each [`Purpose`].
    sockets: [Socket; 3],
}

#[derive(Default)]
struct Socket {
    current: RwLock<Option<Arc<Connection>>>,
    connects: Shared<Result<Arc<Connection>>>,
}

impl Node {
    fn new(host: &Host) -> Arc<Self> {
        let sockets = Default::default();
        Arc::new(Self { host: host.clone(), replicas: Replicas::default(), sockets })
    }

    fn socket(&self, purpose: Purpose) -> &Socket {
        &self.sockets[purpose as usize]
    }

    pub(super) fn live(&self, purpose: Purpose) -> Option<Arc<Connection>> {
        self.socket(purpose).current.read().clone().filter(|connection| !connection.is_retired())
    }

    pub(super) fn has_had_connection(&self, purpose: Purpose) -> bool {
        self.socket(purpose).current.read().is_some()
    }
}

impl Table {
    /// A slot that nobody serves goes to a neighbour, who will say so.
    fn node(&self, key: &[u8]) -> &Arc<Node> {
        if let [only] = self.nodes.as_slice() {
            return only;
        }
        // Every key of ours has one pair of braces.
        let tag = key.split(|byte| b"{}".contains(byte)).nth(1).unwrap_or(key);
        let slot = crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS;
        let range = self.map.ranges.partition_point(|(last, _)| *last < slot);
        &self.nodes[range.min(self.nodes.len() - 1)]
    }

    fn by_host(&self) -> BTreeMap<Host, Arc<Node>> {
        self.nodes.iter().map(|node| (node.host.clone(), node.clone())).collect()
    }
}

impl Routes {
    /// Routes that lead nowhere until they are refreshed.
    pub(super) fn new(url: RedisUrl) -> Self {
        Self {
            url,
            signals: Arc::default(),
            changed: Notify::new(),
            table: RwLock::default(),
            refreshes: Shared::default(),
        }
    }

    pub(super) fn node(&self, key: &[u8]) -> Arc<Node> {
        self.table.read().node(key).clone()
    }

    pub(super) fn nodes(&self) -> Vec<Arc<Node>> {
        self.table.read().by_host().into_values().collect()
    }

    /// Each primary that holds a watched channel, with those that it holds.
    pub(super) fn watched_by_node(&self) -> Vec<(Arc<Node>, Vec<String>)> {
        let table = self.table.read();
        let mut watched = BTreeMap::new();
        for channel in self.signals.watched() {
            let node = table.node(channel.as_bytes());
            let (_, channels) = watched.entry(&node.host).or_insert((node.clone(), Vec::new()));
            channels.push(channel);
        }
        watched.into_values().collect()
    }

    /// The node's connection for this purpose, which is made if it has none.
    pub(super) async fn connect(&self, node: &Node, purpose: Purpose) -> Result<Arc<Connection>> {
        let socket = node.socket(purpose);
        let connecting = async {
            if let Some(connection) = node.live(purpose) {
                return Ok(connection);
            }
            let url = &self.url;
            let connection = Connection::open(url, &node.host, &url.login, &self.signals).await?;
            let info = Info::of(&connection).await?;
            info.check(&url.layout)?;
            // That a replica has gone is for `Replicas::count` to judge.
            if info.online_replicas() > 0 {
                node.replicas.note_count(info.online_replicas());
            }
            *socket.current.write() = Some(connection.clone());
            self.changed.notify_one();
            Ok(connection)
        };
        in_time(socket.connects.run(connecting)).await.map_err(|error| match self.url.layout {
            Layout::Single => error,
            _ => error.context(format!("primary {}", node.host)),
        })
    }

    pub(super) async fn refresh(&self) -> Result<()> {
        let refreshing = async {
            let members = self.table.read().map.members.clone();
            self.adopt(discover(&self.url, members).await?);
            Ok(())
        };
        self.refreshes.run(refreshing).await
    }

    /// A primary that is still in the map keeps its connections.
    fn adopt(&self, map: Map) {
        let mut table = self.table.write();
        let mut by_host = table.by_host();
        table.nodes.clear();
        for (_, host) in &map.ranges {
            let node = by_host.entry(host.clone()).or_insert_with(|| Node::new(host));
            table.nodes.push(node.clone());
        }
        // This makes `follow_sentinels` turn to the new map's sentinel.
        if let Some(sentinel) = &table.map.sentinel {
            sentinel.retire();
        }
        table.map = map;
        self.changed.notify_one();
    }

    /// Asks again whenever our sentinel announces a failover or goes away.
    pub(super) async fn follow_sentinels(self: Arc<Self>) {
        let current = || self.table.read().map.sentinel.clone();
        while let Some(sentinel) = current() {
            sentinel.retired().await;
            if current().is_some_and(|sentinel| sentinel.is_retired()) {
                let pause = if self.refresh().await.is_ok() { 50 } else { 1000 };
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
        }
    }
}
