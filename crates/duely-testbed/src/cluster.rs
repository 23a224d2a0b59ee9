use crate::redis_server::addresses;
use crate::wait::{PATIENCE, wait_for};
use crate::{Proxy, Redis, free_port, wait_until};

const SLOTS: [(u16, u16); 3] = [(0, 5460), (5461, 10922), (10923, 16383)];
const CONFIG: &str = "cluster-enabled yes\ncluster-node-timeout 2000\n\
                      cluster-replica-validity-factor 0\ncluster-allow-replica-migration no\n";

/// A Redis Cluster of three primaries with a replica each. Kill and restart its nodes directly.
pub struct Cluster {
    nodes: Vec<Redis>,
}

impl Cluster {
    /// Starts a cluster, and waits until it could survive the loss of any primary.
    pub fn start() -> Self {
        let buses = [(); 6].map(|()| free_port());
        let nodes = buses.map(|bus| Redis::member(&format!("{CONFIG}cluster-port {bus}\n")));
        for (epoch, node) in (1..).zip(&nodes) {
            node.run::<()>("CLUSTER", ("SET-CONFIG-EPOCH", epoch));
        }
        let (primaries, replicas) = nodes.split_at(SLOTS.len());
        for (primary, slots) in primaries.iter().zip(SLOTS) {
            primary.run::<()>("CLUSTER", ("ADDSLOTSRANGE", slots));
        }
        for (index, node) in nodes.iter().enumerate() {
            for (other, bus) in nodes.iter().zip(buses).take(index) {
                node.run::<()>("CLUSTER", ("MEET", "127.0.0.1", other.port(), bus));
            }
        }
        for (replica, primary) in replicas.iter().zip(primaries) {
            let command = ("REPLICATE", id(primary));
            wait_until("a replica meets its primary", || {
                replica.ask::<()>("CLUSTER", &command).is_some()
            });
        }
        let cluster = Self { nodes: nodes.into() };
        cluster.wait_until_whole();
        cluster
    }

    /// `redis+cluster://` with every node.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", addresses(&self.nodes))
    }

    /// All six nodes. The first three begin as the primaries.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// The live primary that holds `key`. During a failover this waits for the new one.
    pub fn primary_of(&self, key: &str) -> &Redis {
        let slot = self.slot_of(key);
        wait_for("a primary serves the slot", PATIENCE, || {
            self.nodes.iter().find(|node| serves(node, slot))
        })
    }

    /// Moves the slot of `key` to another primary, a key at a time, as resharding does.
    pub fn move_slot(&self, key: &str) {
        let slot = self.slot_of(key);
        let from = self.primary_of(key);
        let others = self.nodes.iter().filter(|node| node.port() != from.port());
        let others: Vec<_> = others.filter(|node| node.is_primary()).collect();
        let to = others[0];
        to.run::<()>("CLUSTER", ("SETSLOT", slot, "IMPORTING", id(from)));
        from.run::<()>("CLUSTER", ("SETSLOT", slot, "MIGRATING", id(to)));
        while let [key] = &from.run::<Vec<Vec<u8>>>("CLUSTER", ("GETKEYSINSLOT", slot, 1))[..] {
            from.run::<()>("MIGRATE", ("127.0.0.1", to.port(), key, 0, 60_000));
        }
        for node in [to, from].iter().chain(&others[1..]) {
            node.run::<()>("CLUSTER", ("SETSLOT", slot, "NODE", id(to)));
        }
    }

    /// Puts a proxy before each node, which clients and replicas are then told to use.
    pub fn behind_proxies(&self) -> Vec<Proxy> {
        let proxies: Vec<_> = self.nodes.iter().map(|node| Proxy::start(node.port())).collect();
        for (node, proxy) in self.nodes.iter().zip(&proxies) {
            node.run::<()>("CONFIG", ("SET", "cluster-announce-port", proxy.port()));
            node.run::<()>("CONFIG", "REWRITE");
        }
        let knows_all = |node: &Redis| {
            proxies.iter().all(|it| node.says("CLUSTER", "NODES", &format!(":{}@", it.port())))
        };
        wait_until("the nodes learn the new ports", || self.nodes.iter().all(knows_all));
        self.wait_until_whole();
        proxies
    }

    /// Waits until every node is up and agrees, and each primary has its replica.
    pub fn wait_until_whole(&self) {
        let agrees = |node: &Redis| {
            let view = node.ask::<String>("CLUSTER", "NODES").unwrap_or_default();
            view.matches("slave").count() == SLOTS.len()
                && !view.contains("fail")
                && node.says("CLUSTER", "INFO", "cluster_state:ok")
        };
        let placed =
            |node: &Redis| node.is_primary() || self.nodes.iter().any(|other| node.follows(other));
        wait_until("the cluster is whole", || {
            self.nodes.iter().all(agrees) && self.nodes.iter().all(placed)
        });
    }

    /// The slot of `key`.
    pub fn slot_of(&self, key: &str) -> u16 {
        wait_for("a node answers", PATIENCE, || {
            self.nodes.iter().find_map(|node| node.ask("CLUSTER", ("KEYSLOT", key)))
        })
    }
}

fn id(node: &Redis) -> String {
    node.run("CLUSTER", "MYID")
}

fn serves(node: &Redis, slot: u16) -> bool {
    let view = node.ask::<String>("CLUSTER", "NODES").unwrap_or_default();
    let own = view.lines().find(|line| line.contains("myself,master")).unwrap_or_default();
    own.split(' ').skip(8).any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&slot))
    })
}
