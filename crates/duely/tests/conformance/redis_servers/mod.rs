//! What is particular to Redis: its layouts, its logins and its faults.

mod access;
mod cluster;
mod costs;
mod formats;
mod load;
mod network;
mod recovery;
mod replicas;
mod sentinel;
mod single;
mod tls;
mod wake_ups;
mod withheld;

use crate::prelude::*;
use crate::stores::Namespace;
use duely_testbed::{Cluster, Redis, Sentinel};
use std::sync::LazyLock;

/// The key that a queue of the default namespace is routed by, and the channel of its wake-ups.
fn key_of(queue: &str) -> String {
    format!("duely:{{default/{queue}}}:meta")
}

/// The shared cluster. Its user has the documented permissions, so the suite proves them enough.
pub(crate) fn cluster() -> Namespace {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::start();
        for node in cluster.nodes() {
            // A busy machine must not pass for a failure.
            node.run::<()>("CONFIG", ("SET", "cluster-node-timeout", 120_000));
            access::add_user(node, "+cluster|slots");
        }
        cluster
    });
    Namespace::on(&access::as_user(&CLUSTER.url()))
}

/// The shared group.
pub(crate) fn sentinel() -> Namespace {
    static GROUP: LazyLock<Sentinel> = LazyLock::new(|| {
        let group = Sentinel::start();
        for sentinel in group.sentinels() {
            sentinel.run::<()>("SENTINEL", ("SET", "duely", "down-after-milliseconds", 120_000));
        }
        group
    });
    Namespace::on(&GROUP.url())
}

/// Gives every slot to a server that was started with `cluster-enabled yes`.
fn make_cluster_of_one(node: &Redis) {
    node.run::<()>("CLUSTER", ("ADDSLOTSRANGE", 0, 16383));
    duely_testbed::wait_until("the cluster is up", || {
        node.says("CLUSTER", "INFO", "cluster_state:ok")
    });
}

/// Waits until a worker on `queue` would hear a wake-up from this server.
async fn until_subscribed(server: &Redis, queue: &str) {
    let subscribers = || server.run::<(String, u32)>("PUBSUB", ("NUMSUB", key_of(queue))).1;
    eventually("the worker subscribes there", async || subscribers() > 0).await;
}

/// Asserts that a job sent to this URL runs.
async fn carries_a_job(url: &str) {
    let fixture = Fixture::open(url).await;
    let mut probe = fixture.listen(|it| it).await;
    fixture.send("hello").await;
    assert_eq!(probe.finish(1).await, "hello");
    probe.stop().await;
}
