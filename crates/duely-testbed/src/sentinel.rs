use std::collections::HashMap;

use crate::redis_server::addresses;
use crate::wait::{PATIENCE, wait_for};
use crate::{Redis, wait_until};

const NAME: &str = "duely";

impl Redis {
    /// Starts one sentinel, with more lines in its file, for the group `duely` at this port.
    pub fn sentinel_of(port: u16, more: &str) -> Self {
        let config = format!(
            "bind 127.0.0.1\n{more}\
             sentinel monitor {NAME} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {NAME} 2000\n\
             sentinel failover-timeout {NAME} 5000\n"
        );
        Self::from_file(&config, &["--sentinel"])
    }
}

/// A primary, two replicas and three sentinels. Kill and restart any of them directly.
pub struct Sentinel {
    sentinels: [Redis; 3],
    nodes: [Redis; 3],
}

impl Sentinel {
    /// Starts a group, and waits until it could survive the loss of its primary.
    pub fn start() -> Self {
        let primary = Redis::member("");
        let port = primary.port();
        let replica = || Redis::member(&format!("replicaof 127.0.0.1 {port}\n"));
        let nodes = [primary, replica(), replica()];
        // A sentinel that misses the replicas at its first look takes ten seconds to look again.
        wait_until("the replicas follow", || nodes[1..].iter().all(|node| node.follows(&nodes[0])));
        let sentinels = [(); 3].map(|()| Redis::sentinel_of(port, ""));
        let group = Self { sentinels, nodes };
        group.wait_until_whole();
        group
    }

    /// `redis+sentinel://` with every sentinel, and the group's name, `duely`.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{NAME}", addresses(&self.sentinels))
    }

    /// The three data nodes. The first begins as the primary.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// The three sentinels.
    pub fn sentinels(&self) -> &[Redis] {
        &self.sentinels
    }

    /// The live primary that every live sentinel names. During a failover this waits for the new one.
    pub fn primary(&self) -> &Redis {
        wait_for("the sentinels agree on a live primary", PATIENCE, || {
            let question = ("GET-MASTER-ADDR-BY-NAME", NAME);
            let answers =
                self.sentinels.iter().filter_map(|sentinel| sentinel.ask("SENTINEL", question));
            let mut named: Vec<(String, u16)> = answers.collect();
            named.dedup();
            let [(_, port)] = named[..] else { return None };
            self.nodes.iter().find(|node| node.port() == port && node.is_primary())
        })
    }

    /// Waits until both replicas follow the primary, and each sentinel sees all the others.
    pub fn wait_until_whole(&self) {
        let is_up = |flags: &str| !flags.contains("s_down") && !flags.contains("disconnected");
        let sees_two = |sentinel: &Redis, kind: &str| {
            let seen: Option<Vec<HashMap<String, String>>> = sentinel.ask("SENTINEL", (kind, NAME));
            seen.is_some_and(|seen| seen.iter().filter(|peer| is_up(&peer["flags"])).count() == 2)
        };
        wait_until("the group is whole", || {
            let primary = self.primary();
            self.nodes.iter().filter(|node| node.follows(primary)).count() == 2
                && self.sentinels.iter().all(|sentinel| {
                    sees_two(sentinel, "REPLICAS") && sees_two(sentinel, "SENTINELS")
                })
        });
    }
}
