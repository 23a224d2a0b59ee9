//! Following a group's primary.

use super::load::Load;
use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_accepted_job_runs_when_the_primary_dies_under_load() {
    let group = Sentinel::start();
    let load = Load::start(&format!("{}/2", group.url()), &["jobs", "订单:超时"]).await;
    let old = group.primary();
    old.kill();
    let new = group.primary();
    assert_ne!(new.port(), old.port());
    until_subscribed(new, "jobs").await;
    load.until_flowing().await;
    // It comes back believing that it is the primary.
    old.restart();
    load.finish().await;
    assert!(new.says("INFO", "keyspace", "db2:") && !new.says("INFO", "keyspace", "db0:"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_planned_failover_is_followed_while_the_old_primary_still_takes_writes() {
    let group = Sentinel::start();
    let fixture = Fixture::open(&group.url()).await;
    let mut probe = fixture.listen(|it| it).await;
    let old = group.primary();
    // The sentinels can now neither demote it nor close its connections.
    old.run::<()>("ACL", ("SETUSER", "default", "-slaveof", "-replicaof", "-client|kill"));
    eventually("the failover starts", async || {
        group.sentinels()[0].ask::<()>("SENTINEL", ("FAILOVER", "duely")).is_some()
    })
    .await;
    eventually("the sentinels agree", async || group.primary().port() != old.port()).await;
    until_subscribed(group.primary(), "jobs").await;
    eventually("the old primary is left", async || {
        old.run::<(String, u32)>("PUBSUB", ("NUMSUB", key_of("jobs"))).1 == 0
    })
    .await;
    fixture.send("after").await;
    assert_eq!(probe.finish(1).await, "after");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_sentinel_is_enough_to_connect_and_none_to_go_on() {
    let group = Sentinel::start();
    let url = group.url();
    refused(Duely::connect(format!("{url}x")).await, ErrorKind::Store, &["no group", "duelyx"]);
    group.sentinels()[0].kill();
    group.sentinels()[1].freeze();
    let fixture = Fixture::open(&url).await;
    group.sentinels()[2].kill();
    fixture.send("a").await;
    assert_eq!(fixture.queue.stats().await.unwrap().ready, 1);
}

#[tokio::test]
async fn a_server_that_a_sentinel_names_is_not_used_unless_it_is_a_primary() {
    let (primary, replica) = super::replicas::pair();
    let sentinel = Redis::sentinel_of(replica.port(), "");
    let url = format!("redis+sentinel://127.0.0.1:{}/duely", sentinel.port());
    // With no primary to follow, it stays a replica that the sentinel cannot replace.
    primary.kill();
    refused(Duely::connect(&url).await, ErrorKind::Unavailable, &["is a replica"]);
    replica.run::<()>("REPLICAOF", ("NO", "ONE"));
    carries_a_job(&url).await;
}
