//! Asking sentinels, or the nodes of a cluster, where the primaries are.

use super::connection::{Connection, SWITCHES, in_time};
use super::errors::unavailable;
use super::redis_url::{Host, Layout, RedisUrl};
use crate::{Error, ErrorKind, Result};
use futures_util::{StreamExt, stream};
use redis::{FromRedisValue, Value, cmd};
use std::collections::HashMap;
use std::sync::Arc;

pub(super) const SLOTS: u16 = 16384;

#[derive(Default)]
pub(super) struct Map {
    /// The last slot of each range, in order, and its primary. Never empty once discovered.
    pub ranges: Vec<(u16, Host)>,
    /// Further hosts that can be asked next time.
    pub members: Vec<Host>,
    /// The sentinel that answered. Its connection retires when the answer may be out of date.
    pub sentinel: Option<Arc<Connection>>,
}

impl Map {
    fn of_one(primary: Host) -> Self {
        Self { ranges: vec![(SLOTS - 1, primary)], ..Self::default() }
    }
}

/// The first answer from the URL's hosts and from `members`.
pub(super) async fn discover(url: &RedisUrl, members: Vec<Host>) -> Result<Map> {
    let mut hosts = [members, url.hosts.clone()].concat();
    hosts.sort();
    hosts.dedup();
    // A few at a time and in any order, so that one that is silent or out of date delays nobody.
    fastrand::shuffle(&mut hosts);
    let mut answers = stream::iter(hosts).map(|it| in_time(ask(url, it))).buffer_unordered(3);
    let mut failure = unavailable("there is no host to ask");
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(map) => return Ok(map),
            // A refusal says more than a host that is down.
            Err(error) if failure.kind() == ErrorKind::Unavailable => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}

async fn ask(url: &RedisUrl, host: Host) -> Result<Map> {
    match &url.layout {
        Layout::Single => Ok(Map::of_one(host)),
        Layout::Cluster => ask_node(url, &host).await,
        Layout::Sentinel { group } => {
            let answer = ask_sentinel(url, &host, group).await;
            answer.map_err(|error| error.context(format!("sentinel {host}")))
        }
    }
}

async fn ask_sentinel(url: &RedisUrl, host: &Host, group: &str) -> Result<Map> {
    let opening = Connection::open(url, host, &url.sentinel_login, &Arc::default()).await;
    let sentinel = opening.map_err(|error| match error.kind() {
        ErrorKind::Store if !error.to_string().contains("certificate") => {
            error.context("cannot log in with ?sentinel_user=&sentinel_password=")
        }
        _ => error,
    })?;
    // An old primary takes writes, and loses them, for some seconds after a planned failover.
    sentinel.subscribe(&[SWITCHES]).await?;
    let answer = sentinel.query(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(group)).await?;
    let Some((name, port)) = answer else {
        return Err(Error::new(ErrorKind::Store, format!("it knows no group named {group:?}")));
    };
    Ok(Map { sentinel: Some(sentinel), ..Map::of_one(Host::Tcp { name, port, hostname: None }) })
}

async fn ask_node(url: &RedisUrl, host: &Host) -> Result<Map> {
    let node = Connection::open(url, host, &url.login, &Arc::default()).await?;
    let mut map = Map::default();
    for range in node.query::<Vec<Vec<Value>>>(cmd("CLUSTER").arg("SLOTS")).await? {
        let [_, Value::Int(last), primary, replicas @ ..] = range.as_slice() else { continue };
        if let Some(primary) = member(primary, host) {
            map.ranges.push((*last as u16, primary.clone()));
            map.members.push(primary);
        }
        map.members.extend(replicas.iter().filter_map(|replica| member(replica, host)));
    }
    map.ranges.sort();
    if map.ranges.is_empty() { Err(unavailable("the cluster serves no slots")) } else { Ok(map) }
}

/// Reads a node's address, its port, its id, and then what else is known of it.
fn member(entry: &Value, asked: &Host) -> Option<Host> {
    let [name, Value::Int(port), rest @ ..] = entry.as_sequence()? else { return None };
    let name = match String::from_redis_value_ref(name) {
        Ok(name) if !name.is_empty() && name != "?" => name,
        // A node that does not know its address means the one that it was reached by.
        _ => asked.names().next()?.into(),
    };
    let more = rest.get(1).and_then(|it| HashMap::<String, String>::from_redis_value_ref(it).ok());
    let hostname = more.and_then(|mut more| more.remove("hostname"));
    Some(Host::Tcp { name, port: *port as u16, hostname })
}
