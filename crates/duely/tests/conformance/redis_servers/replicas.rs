//! `?replicas=`.

use super::*;
use duely_testbed::wait_until;
use futures_util::future::join_all;

pub(super) fn pair() -> (Redis, Redis) {
    let primary = Redis::start();
    let replica = Redis::member(&format!("replicaof 127.0.0.1 {}\n", primary.port()));
    wait_until("the replica follows", || replica.follows(&primary));
    (primary, replica)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_change_that_no_replica_has_is_uncertain_and_workers_go_on() {
    let (primary, replica) = pair();
    let fixture = Fixture::open(&format!("{}?replicas=1", primary.url())).await;
    let mut probe = fixture.listen(|it| it).await;
    fixture.queue.send("later").id("later").after(secs(3600)).await.unwrap();
    assert_eq!(replica.run::<u32>("EXISTS", key_of("jobs")), 1);

    replica.freeze();
    let (other, topic) =
        (fixture.duely.queue::<String>("other"), fixture.duely.topic::<String>("news"));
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
    let fixture = Fixture::open(&format!("{}?replicas=1", primary.url())).await;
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
async fn concurrent_changes_share_their_waits() {
    let (primary, _replica) = pair();
    let fixture = Fixture::open(&format!("{}?replicas=1", primary.url())).await;
    fixture.queue.cancel("loads the script").await.unwrap();
    let results = join_all((0..200).map(|id| fixture.queue.cancel(id.to_string()))).await;
    assert!(results.iter().all(Result::is_ok));
    let waits = super::single::calls(&primary)["wait"];
    assert!(waits < 50, "{waits} waits");
}

#[tokio::test]
async fn a_demoted_server_refuses_sends_until_it_is_the_primary_again() {
    let (server, other) = (Redis::start(), Redis::start());
    let fixture = Fixture::open(&server.url()).await;
    fixture.send("before").await;
    server.run::<()>("REPLICAOF", ("127.0.0.1", other.port()));
    refused(fixture.queue.send("during").await, ErrorKind::Unavailable, &["is a replica"]);
    wait_until("it has copied the empty server", || server.follows(&other));
    server.run::<()>("REPLICAOF", ("NO", "ONE"));
    fixture.send("after").await;
    assert_eq!(fixture.queue.stats().await.unwrap().ready, 1);
}
