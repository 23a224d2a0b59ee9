//! Servers that restart or are replaced, and processes that freeze.

use crate::prelude::*;
use duely_testbed::{Postgres, Proxy};

const LOCKS_HELD: &str = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted";

#[tokio::test(flavor = "multi_thread")]
async fn jobs_and_workers_outlive_a_crash_whatever_synchronous_commit_is() {
    let server = Postgres::start_with("synchronous_commit = off\nwal_writer_delay = 10s");
    let fixture = Fixture::open(&server.url()).await;
    let mut probe = Probe::start(fixture.elsewhere().await.duely.worker(), "live", |it| it).await;
    fixture.send("a b").await;

    server.crash();
    refused(fixture.queue.send("lost").await, ErrorKind::Unavailable, &["cannot reach"]);
    server.restart();
    assert_eq!(payloads(&fixture.listed(Filter::all()).await), "a b");

    // The connection that lay idle across this one is replaced unseen.
    server.restart();
    fixture.duely.queue::<String>("live").send("c").await.expect("a send");
    assert_eq!(probe.finish(1).await, "c");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_promoted_replica_takes_over() {
    let primary = Postgres::start();
    let replica = primary.replica();
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
    let in_step = "SELECT sync_state FROM pg_stat_replication";
    eventually("commits wait for the replica", async || primary.sql(in_step) == "sync").await;
    refused(Duely::connect(replica.url()).await, ErrorKind::Unavailable, &["not allow writes"]);

    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", replica.port(), primary.port());
    let fixture = Clocked::open(&format!("postgres://postgres@{hosts}/postgres")).await;
    let mut probe = fixture.elsewhere().await.listen(|it| it).await;
    fixture.queue.send("before").after(secs(1)).await.expect("a send");

    primary.crash();
    refused(fixture.queue.send("lost").await, ErrorKind::Unavailable, &["primary"]);
    replica.promote();
    fixture.at(1000).send("after").await;
    assert_eq!(probe.finish(2).await, "after before");
}

#[tokio::test]
async fn a_server_that_turns_read_only_is_left() {
    let old = Postgres::start();
    let new = Postgres::start();
    Fixture::open(&new.url()).await;
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", old.port(), new.port());
    let fixture = Fixture::open(&format!("postgres://postgres@{hosts}/postgres")).await;

    old.sql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
    eventually("it is read-only", async || old.sql("SHOW transaction_read_only") == "on").await;
    fixture.send("a").await;
    assert_eq!(new.sql("SELECT count(*) FROM duely.jobs"), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_that_falls_silent_in_a_call_does_not_hold_its_queue() {
    let server = Postgres::start();
    let proxy = Proxy::start(server.port());
    let url = format!("{}?application_name=silent", Postgres::url_at(proxy.port()));
    let silent = Fixture::open(&url).await;
    // This user may not end the other's session, so it is left to the server's own timeout.
    server.sql("CREATE USER app PASSWORD 'a' IN ROLE pg_read_all_data, pg_write_all_data");
    let stranger = Fixture::open(&server.url().replace("postgres@", "app:a@")).await;

    // With its replies lost, the call takes the lock and never learns of it.
    proxy.drop_replies();
    proxy.refuse(true);
    let sending = tokio::spawn(async move { silent.queue.send("lost").await });
    let idle = "SELECT FROM pg_stat_activity WHERE application_name = 'silent' AND state = 'idle'";
    eventually("it has begun", async || server.sql(&format!("SELECT EXISTS ({idle})")) == "f")
        .await;

    stranger.send("a").await;
    refused(sending.await.expect("no panic"), ErrorKind::Unavailable, &[]);
    assert_eq!(payloads(&stranger.listed(Filter::all()).await), "a");
}

/// The server's timeouts do not reach a client that stops halfway through a message. A session that
/// sets no timeout stands in for one.
#[tokio::test]
async fn a_holder_that_no_timeout_reaches_is_ended_by_those_who_wait() {
    let server = Postgres::start();
    let fixture = Fixture::open(&server.url()).await;
    let _frozen = server.open_session(
        "BEGIN; SELECT pg_advisory_xact_lock(
           ('x' || left(encode(sha256('duely duely default/jobs'), 'hex'), 16))::bit(64)::bigint)",
    );
    eventually("it has the lock", async || server.sql(LOCKS_HELD) == "1").await;
    fixture.send("a").await;
    assert_eq!(server.sql(LOCKS_HELD), "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_whose_commit_is_not_answered_is_uncertain() {
    let server = Postgres::start();
    let fixture = Fixture::open(&server.url()).await;
    // Each commit now waits for a replica that is not there.
    server.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    server.restart();
    let queue = fixture.queue.clone();
    let sending = tokio::spawn(async move { queue.send("a").await });
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    eventually("the commit waits", async || server.sql(waiting) == "1").await;
    server.crash();
    refused(sending.await.expect("no panic"), ErrorKind::Uncertain, &["may or may not"]);
}

#[tokio::test]
async fn a_claim_that_is_dropped_while_it_waits_for_the_lock_takes_nothing() {
    let server = Postgres::start();
    let fixture = Clocked::open(&format!("{}?connections=1", server.url())).await;
    assert!(fixture.claim().await.is_empty());
    fixture.send("a").await;
    let holder = server.open_session("BEGIN; LOCK duely.queues");
    let held = "SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock'
                AND relation = 'duely.queues'::regclass AND granted";
    eventually("the table is locked", async || server.sql(held) == "1").await;

    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    tokio::select! {
        _ = fixture.claim() => panic!("the claim did not wait"),
        () = eventually("the claim waits", async || server.sql(waiting) == "1") => {}
    }
    drop(holder);
    assert_eq!(fixture.counts().await, [0, 1, 0, 0, 0]);
}
