//! Waiting for replicas.

use super::*;
use crate::doctor::says;
use duely_testbed::wait_until;
use futures_util::future::join_all;

/// The permissions that the manual of version 0.1 gave. They lack `+wait`.
const FIRST_ACL: &str = "duely on >s3cret ~duely:* &duely:*
    +eval +evalsha +info +publish +subscribe +time +exists +get +set +sadd +smembers
    +hdel +hget +hgetall +hkeys +hmget +hset +zadd +zlexcount +zrange +zrangebylex
    +zrangebyscore +zrem +zremrangebylex +zrevrange +zrevrangebylex +zscore +zunionstore";

pub(super) fn pair() -> (Redis, Redis) {
    let primary = Redis::start();
    let replica = replica_of(&primary);
    (primary, replica)
}

fn replica_of(primary: &Redis) -> Redis {
    let replica = Redis::member(&format!("replicaof 127.0.0.1 {}\n", primary.port()));
    wait_until("the replica follows", || replica.follows(primary));
    replica
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_change_that_no_replica_has_is_uncertain_and_workers_go_on() {
    let (primary, replica) = pair();
    let fixture = Fixture::open(&primary.url()).await;
    let mut probe = fixture.listen(|it| it).await;
    fixture.queue.send("later").id("later").after(secs(3600)).await.unwrap();
    assert_eq!(replica.run::<u32>("EXISTS", key_of("jobs")), 1);

    replica.freeze();
    let other = fixture.duely.queue::<String>("other");
    let topic = fixture.duely.topic::<String>("news");
    let results = tokio::join!(
        async { fixture.queue.send("now").await.map(drop) },
        async { fixture.queue.cancel("later").await.map(drop) },
        async { topic.bind("jobs").await.map(drop) },
        other.pause(),
    );
    for result in <[_; 4]>::from(results) {
        refused(result, ErrorKind::Uncertain, &["0 of 1 replicas"]);
    }
    assert_eq!(probe.finish(1).await, "now");
    fixture.until("the job is settled", |counts| counts.ready + counts.running == 0).await;
}

#[tokio::test]
async fn a_second_send_does_not_vouch_for_a_job_that_no_replica_has() {
    let (primary, replica) = pair();
    let fixture = Fixture::open(&primary.url()).await;
    fixture.queue.send("loads the scripts").id("0").await.unwrap();
    replica.freeze();
    for _ in 0..2 {
        refused(
            fixture.queue.send("a").id("1").await,
            ErrorKind::Uncertain,
            &["failover may undo"],
        );
    }
    replica.thaw();
    assert_eq!(fixture.queue.send("a").id("1").await.unwrap().outcome, Outcome::Kept);
    assert_eq!(primary.run::<Vec<String>>("KEYS", "*fence"), [""; 0]);
}

#[tokio::test]
async fn a_replica_is_awaited_from_when_it_joins_until_it_has_gone() {
    let primary = Redis::start();
    let fixture = Fixture::open(&primary.url()).await;
    let strict = Fixture::open(&format!("{}?replicas=1", primary.url())).await;
    let hasty = Fixture::open(&format!("{}?replicas=0", primary.url())).await;
    fixture.send("alone").await;

    let replica = replica_of(&primary);
    replica.freeze();
    // The count of replicas that the first send took must have grown stale.
    tokio::time::sleep(ms(50)).await;
    refused(fixture.queue.send("awaited").await, ErrorKind::Uncertain, &["0 of 1 replicas"]);
    hasty.send("unawaited").await;

    replica.kill();
    wait_until("it has gone", || primary.says("INFO", "replication", "connected_slaves:0"));
    fixture.send("alone-again").await;
    refused(strict.queue.send("required").await, ErrorKind::Uncertain, &["0 of 1 replicas"]);
}

#[tokio::test]
async fn a_group_that_has_lost_its_last_replica_goes_on_taking_sends() {
    let (primary, replica) = pair();
    let sentinel = Redis::sentinel_of(primary.port(), "");
    let url = format!("redis+sentinel://127.0.0.1:{}/duely", sentinel.port());
    let fixture = Fixture::open(&url).await;
    fixture.send("before").await;
    says(&fixture.duely, "replicas", Level::Ok, "1 online, and sends wait for 1").await;

    replica.kill();
    wait_until("it has gone", || primary.says("INFO", "replication", "connected_slaves:0"));
    fixture.send("first").await;
    primary.run::<()>("CONFIG", "RESETSTAT");
    fixture.send("second").await;
    assert!(!super::single::calls(&primary).contains_key("wait"));
    says(&fixture.duely, "replicas", Level::Warning, "None is online").await;
}

#[tokio::test]
async fn a_primary_whose_replica_has_taken_its_place_vouches_for_no_send() {
    let (old, new) = pair();
    let sentinel = Redis::sentinel_of(old.port(), "");
    let url = format!("redis+sentinel://127.0.0.1:{}/duely", sentinel.port());
    let fixture = Fixture::open(&url).await;
    fixture.send("before").await;

    // The sentinel announces no switch, as if that message had been lost.
    sentinel.run::<()>("SENTINEL", ("REMOVE", "duely"));
    new.run::<()>("REPLICAOF", ("NO", "ONE"));
    sentinel.run::<()>("SENTINEL", ("MONITOR", "duely", "127.0.0.1", new.port(), 2));
    wait_until("it has left", || old.says("INFO", "replication", "connected_slaves:0"));
    refused(fixture.queue.send("lost").await, ErrorKind::Uncertain, &["failover may undo"]);
    fixture.send("after").await;
    assert_eq!(Fixture::open(&new.url()).await.counts().await, [0, 2, 0, 0, 0]);
}

#[tokio::test]
async fn a_user_who_may_not_wait_keeps_working_and_doctor_names_the_permission() {
    let (primary, _replica) = pair();
    primary.run::<()>("ACL", ("SETUSER", Vec::from_iter(FIRST_ACL.split_whitespace())));
    let url = access::as_user(&primary.url());
    carries_a_job(&url).await;
    let duely = Fixture::open(&url).await.duely;
    says(&duely, "replicas", Level::Warning, "refuses WAIT").await;
    let findings = duely.doctor().await.unwrap();
    assert!(findings.iter().any(|it| it.advice.as_ref().is_some_and(|it| it.contains("+wait"))));

    let strict = Fixture::open(&format!("{url}?replicas=1")).await;
    refused(strict.queue.send("a").await, ErrorKind::Uncertain, &["wait"]);
    primary.run::<()>("ACL", ("SETUSER", "duely", "+wait"));
    says(&duely, "replicas", Level::Ok, "sends wait for 1").await;
}

#[tokio::test]
async fn concurrent_changes_share_their_waits() {
    let (primary, _replica) = pair();
    let fixture = Fixture::open(&primary.url()).await;
    fixture.queue.cancel("loads the script").await.unwrap();
    let results = join_all((0..200).map(|id| fixture.queue.cancel(id.to_string()))).await;
    assert!(results.iter().all(Result::is_ok));
    let waits = super::single::calls(&primary)["wait"];
    assert!(waits < 50, "{waits} waits");
}

#[tokio::test]
async fn a_demoted_server_refuses_sends_until_it_is_the_primary_again() {
    let server = Redis::start();
    let other = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    fixture.send("before").await;
    server.run::<()>("REPLICAOF", ("127.0.0.1", other.port()));
    refused(fixture.queue.send("during").await, ErrorKind::Unavailable, &["is a replica"]);
    wait_until("it has copied the empty server", || server.follows(&other));
    server.run::<()>("REPLICAOF", ("NO", "ONE"));
    fixture.send("after").await;
    assert_eq!(fixture.queue.stats().await.unwrap().ready, 1);
}
