//! Which primary holds which key, and the connections to each.

use super::connection::{Connection, Durability, in_time};
use super::discover::{Map, SLOTS, discover};
use super::redis_url::{Host, Layout, RedisUrl};
use super::shared::Shared;
use crate::Result;
use crate::store::{Signal, Signals};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(super) struct Routes {
    pub url: RedisUrl,
    pub signals: Arc<Signals>,
    table: RwLock<Table>,
    refreshes: Shared<Result<()>>,
}

#[derive(Default)]
struct Table {
    map: Map,
    /// The node of each of the map's ranges.
    nodes: Vec<Arc<Node>>,
}

/// A primary. Its quick connection carries the wake-ups of its queues, so a worker's next exchange
/// finds out if they have stopped.
pub(super) struct Node {
    pub host: Host,
    sockets: [Socket; 2],
}

#[derive(Default)]
struct Socket {
    current: RwLock<Option<Arc<Connection>>>,
    connects: Shared<Result<Arc<Connection>>>,
}

impl Socket {
    fn live(&self) -> Option<Arc<Connection>> {
        self.current.read().clone().filter(|connection| !connection.is_retired())
    }
}

impl Table {
    fn node(&self, key: &[u8]) -> &Arc<Node> {
        &self.nodes[range_of(&self.map, key)]
    }

    fn by_host(&self) -> BTreeMap<Host, Arc<Node>> {
        self.nodes.iter().map(|node| (node.host.clone(), node.clone())).collect()
    }
}

/// A slot that nobody serves goes to a neighbour, who will say so.
fn range_of(map: &Map, key: &[u8]) -> usize {
    if map.ranges.len() == 1 {
        return 0;
    }
    // Every key of ours has one pair of braces.
    let tag = key.split(|byte| b"{}".contains(byte)).nth(1).unwrap_or(key);
    let slot = crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS;
    map.ranges.partition_point(|(last, _)| *last < slot).min(map.ranges.len() - 1)
}

impl Routes {
    /// Routes that lead nowhere until they are refreshed.
    pub(super) fn new(url: RedisUrl) -> Self {
        let (signals, table, refreshes) = Default::default();
        Self { url, signals, table, refreshes }
    }

    pub(super) fn node(&self, key: &[u8]) -> Arc<Node> {
        self.table.read().node(key).clone()
    }

    pub(super) fn nodes(&self) -> Vec<Arc<Node>> {
        self.table.read().by_host().into_values().collect()
    }

    pub(super) fn live(&self, key: &[u8], durability: Durability) -> Option<Arc<Connection>> {
        self.table.read().node(key).sockets[durability as usize].live()
    }

    pub(super) async fn connect(
        &self,
        node: &Node,
        durability: Durability,
    ) -> Result<Arc<Connection>> {
        let socket = &node.sockets[durability as usize];
        let connecting = async {
            if let Some(connection) = socket.live() {
                return Ok(connection);
            }
            let client = self.url.client(&node.host, &self.url.login)?;
            let connection = Connection::open(client, &self.signals).await?;
            connection.info().await?.check(&self.url.layout)?;
            if durability == Durability::Quick {
                let mut channels = self.signals.watched();
                channels.retain(|channel| self.node(channel.as_bytes()).host == node.host);
                connection.subscribe(&channels).await?;
                channels.iter().for_each(|it| self.signals.send(it, Signal::ALL));
            }
            *socket.current.write() = Some(connection.clone());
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
            discover(&self.url, members).await.map(|map| self.adopt(map))
        };
        self.refreshes.run(refreshing).await
    }

    fn adopt(&self, map: Map) {
        let mut table = self.table.write();
        let (mut nodes, mut moved) = (table.by_host(), self.signals.watched());
        let new_host = |channel: &String| &map.ranges[range_of(&map, channel.as_bytes())].1;
        moved.retain(|channel| table.node(channel.as_bytes()).host != *new_host(channel));
        // A node that gains a watched queue starts afresh, and subscribes as it connects.
        moved.iter().for_each(|channel| drop(nodes.remove(new_host(channel))));
        let node = |(_, host): &(u16, Host)| {
            let new = || Arc::new(Node { host: host.clone(), sockets: Default::default() });
            nodes.entry(host.clone()).or_insert_with(new).clone()
        };
        table.nodes = map.ranges.iter().map(node).collect();
        if let Some(sentinel) = std::mem::replace(&mut table.map, map).sentinel {
            sentinel.retire();
        }
        if !moved.is_empty() {
            self.signals.wake_all();
        }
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
