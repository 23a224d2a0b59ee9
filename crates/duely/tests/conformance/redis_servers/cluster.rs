//! Shards, moving slots and failover.

use super::load::Load;
use super::*;
use duely_testbed::{Proxy, free_port};
use std::collections::BTreeSet;

/// At least one of them lies on each shard.
const QUEUES: &[&str] = &["订单:超时", "mail:out", "提醒", "a:b:c", "jobs"];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn queues_spread_over_the_shards_and_lose_nothing_as_their_slots_move() {
    let cluster = Cluster::start();
    let shards = QUEUES.iter().map(|queue| cluster.primary_of(&key_of(queue)).port());
    assert_eq!(shards.collect::<BTreeSet<_>>().len(), 3);
    // One node is enough to find the rest.
    let url = cluster.nodes()[4].url().replace("redis:", "redis+cluster:");
    let load = Load::start(&url, QUEUES).await;
    for key in QUEUES.iter().map(|queue| key_of(queue)).chain(["duely:{default}:queues".into()]) {
        cluster.move_slot(&key);
        load.until_flowing().await;
    }
    let errors = load.finish().await;
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Unavailable), "{errors:?}");
    assert_eq!(Fixture::open(&url).await.duely.queues().await.unwrap().len(), QUEUES.len());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_accepted_job_runs_when_a_primary_dies_under_load() {
    let cluster = Cluster::start();
    let load = Load::start(&cluster.url(), QUEUES).await;
    let old = cluster.primary_of(&key_of("jobs"));
    old.kill();
    assert_ne!(cluster.primary_of(&key_of("jobs")).port(), old.port());
    old.restart();
    load.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_idle_workers_wake_ups_follow_its_queue_to_another_shard_and_through_a_failover() {
    let cluster = Cluster::start();
    let key = key_of("jobs");
    let fixture = Fixture::open(&cluster.url()).await;
    let mut probe = fixture.elsewhere().await.listen(|it| it).await;
    cluster.move_slot(&key);
    until_subscribed(cluster.primary_of(&key), "jobs").await;

    cluster.wait_until_whole();
    // It hangs, so no connection closes.
    cluster.primary_of(&key).freeze();
    until_subscribed(cluster.primary_of(&key), "jobs").await;
    eventually("the cluster answers", async || fixture.queue.stats().await.is_ok()).await;
    fixture.send("after").await;
    assert_eq!(probe.finish(1).await, "after");
}

#[tokio::test]
async fn a_queue_stands_still_while_its_slot_is_half_moved() {
    let cluster = Cluster::start();
    let key = key_of("jobs");
    let fixture = Fixture::open(&cluster.url()).await;
    // These make every key that a plain send needs, so Redis alone would let one start.
    fixture.send("a b").await;
    let from = cluster.primary_of(&key);
    let slot = cluster.slot_of(&key);
    let to = cluster.nodes()[..3].iter().find(|node| node.port() != from.port()).unwrap();
    let id: String = to.run("CLUSTER", "MYID");
    from.run::<()>("CLUSTER", ("SETSLOT", slot, "MIGRATING", id));
    refused(fixture.queue.send("c").await, ErrorKind::Unavailable, &["moving this queue"]);

    from.run::<()>("CLUSTER", ("SETSLOT", slot, "STABLE"));
    assert_eq!(fixture.queue.stats().await.unwrap().ready, 2);
}

#[tokio::test]
async fn every_primary_is_checked_for_eviction() {
    let cluster = Cluster::start();
    let duely = Fixture::open(&cluster.url()).await.duely;
    for primary in &cluster.nodes()[..3] {
        let host = format!("127.0.0.1:{}", primary.port());
        primary.run::<()>("CONFIG", ("SET", "maxmemory-policy", "allkeys-lru"));
        refused(Duely::connect(cluster.url()).await, ErrorKind::Store, &[&host, "noeviction"]);
        let findings = duely.doctor().await.unwrap();
        let problems = findings.iter().filter(|it| it.level == Level::Problem);
        let subjects: Vec<_> = problems.map(|it| it.subject.clone()).collect();
        assert_eq!(subjects, [format!("eviction of {host}")]);
        primary.run::<()>("CONFIG", ("SET", "maxmemory-policy", "noeviction"));
    }
    refused(Duely::connect(cluster.nodes()[0].url()).await, ErrorKind::Store, &["redis+cluster"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_send_whose_reply_is_lost_is_uncertain_and_stored_once() {
    let config = format!("cluster-enabled yes\ncluster-port {}\n", free_port());
    let node = Redis::member(&config);
    make_cluster_of_one(&node);
    let proxy = Proxy::start(node.port());
    node.run::<()>("CONFIG", ("SET", "cluster-announce-port", proxy.port()));
    let fixture = Fixture::open(&format!("redis+cluster://127.0.0.1:{}", proxy.port())).await;
    fixture.send("first").await;

    proxy.drop_replies();
    refused(fixture.queue.send("silence").await, ErrorKind::Uncertain, &["may or may not"]);
    assert_eq!(fixture.queue.stats().await.unwrap().ready, 2);

    proxy.drop_replies();
    let cut_once_stored = async {
        fixture.elsewhere().await.until("it is stored", |counts| counts.ready == 3).await;
        proxy.cut();
    };
    let (result, ()) = tokio::join!(fixture.queue.send("cut").into_future(), cut_once_stored);
    refused(result, ErrorKind::Uncertain, &["may or may not"]);
    assert_eq!(fixture.queue.stats().await.unwrap().ready, 3);
}
