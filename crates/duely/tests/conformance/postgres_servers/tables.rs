//! Making the tables, and what lies in them.

use crate::prelude::*;
use duely_testbed::Postgres;
use futures_util::future::try_join_all;

#[tokio::test]
async fn many_can_make_the_tables_at_once() -> anyhow::Result<()> {
    let server = Postgres::start();
    let url = server.url();
    let start = async |_| Duely::connect(&url).await?.queue::<String>("jobs").send("a").await;
    try_join_all((0..8).map(start)).await?;
    assert_eq!(Fixture::open(&url).await.counts().await, [0, 8, 0, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn another_programs_tables_are_left_as_they_were() {
    let server = Postgres::start();
    server.sql("CREATE TABLE jobs (title text)");
    let url = format!("{}?schema=public", server.url());
    refused(Duely::connect(url).await, ErrorKind::Store, &["\"jobs\" already exists", "?schema="]);
    assert_eq!(server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), "jobs");
}

#[tokio::test]
async fn a_newer_format_is_refused_at_every_call() {
    let server = Postgres::start();
    let fixture = Fixture::open(&server.url()).await;
    fixture.send("a").await;
    server.sql("UPDATE duely.duely_format SET version = 99; ALTER TABLE duely.queues DROP floors");

    let words = ["format 99", "upgrade"];
    refused(Duely::connect(server.url()).await, ErrorKind::Store, &words);
    refused(fixture.queue.send("b").await, ErrorKind::Store, &words);
    refused(fixture.queue.claim(1, ms(0)).await, ErrorKind::Store, &words);
    refused(fixture.duely.queues().await, ErrorKind::Store, &words);
    refused(fixture.duely.topic::<String>("news").bind("jobs").await, ErrorKind::Store, &words);
    assert_eq!(server.sql("SELECT count(*) FROM duely.jobs"), "1");
}

#[tokio::test]
async fn a_dump_restores_jobs_in_every_state() -> anyhow::Result<()> {
    let server = Postgres::start();
    let old = Clocked::open(&server.url()).await;
    old.set("attempts=1 keep_done=1h").await;
    old.send("dead").await;
    old.fail("dead").await;
    old.send("running").await;
    let running = old.take("running").await;
    old.queue.send("x".repeat(5000)).after(secs(1)).header("a", "b").await?;
    old.send_to("键", "first second").await;

    let restored = Postgres::start();
    restored.sql(&server.dump());
    let queue = old.clock.connect(restored.url()).await?.queue::<String>("jobs");
    let listed = queue.list(&Filter::all(), None, 1000).await?.jobs;
    assert_eq!((listed.len(), &listed), (5, &old.listed(Filter::all()).await));
    assert_eq!(queue.settle([(&running.token, Settle::Done)]).await?, [Settled::Ok]);
    assert_eq!(payloads(queue.claim(10, ms(0)).await?.iter().map(|it| &it.job)), "first");
    Ok(())
}

/// A figure from `pg_stat_user_tables` for the table of jobs, once every session has reported.
async fn counted(server: &Postgres, figure: &str) -> u64 {
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'duely'";
    eventually("the sessions end", async || server.sql(sessions) == "0").await;
    let select = format!("SELECT {figure} FROM pg_stat_user_tables WHERE relname = 'jobs'");
    server.sql(&select).parse().expect("a number")
}

#[tokio::test]
async fn a_plain_job_is_inserted_once_and_deleted_once() -> anyhow::Result<()> {
    let server = Postgres::start();
    let fixture = Clocked::open(&server.url()).await;
    fixture.queue.send_all((0..3000).map(|_| NewJob::new("a"))).await?;
    assert_eq!(fixture.drain().await.split(' ').count(), 3000);
    drop(fixture);
    assert_eq!(counted(&server, "n_tup_ins").await, 3000);
    assert_eq!(counted(&server, "n_tup_upd").await, 0);
    assert_eq!(counted(&server, "n_tup_del").await, 3000);
    Ok(())
}

/// The planner is told that the tables are empty, as it is after a queue was drained and analysed.
#[tokio::test]
async fn no_call_reads_the_whole_queue_whatever_the_statistics_say() -> anyhow::Result<()> {
    const BACKLOG: u64 = 10_000;
    let server = Postgres::start_with("autovacuum = off");
    let fixture = Clocked::open(&server.url()).await;
    fixture.with_queue("other").send_to("k", "a b c").await;
    server.sql("VACUUM ANALYZE");
    let backlog = |n| NewJob::new("later").id(format!("{n}")).key(format!("{}", n / 2));
    fixture.queue.send_all((0..BACKLOG / 2).map(|n| backlog(n).after(secs(3600)))).await?;
    fixture.queue.send_all((0..BACKLOG / 2).map(|_| NewJob::new("a").after(secs(3600)))).await?;
    drop(fixture);
    let read = "seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes
                                WHERE relname = 'jobs')";
    let before = counted(&server, read).await;
    assert!(before < BACKLOG * 5, "filling the queue read {before} rows");

    let fixture = Clocked::open(&server.url()).await;
    fixture.set("keep_done=1m dedupe_for=2m attempts=1").await;
    let sent = fixture.queue.send("plain").expires_in(secs(9)).await?;
    fixture.send_to("k", "a b").await;
    fixture.send("c").await;
    fixture.queue.reschedule("7", secs(4000)).await?;
    fixture.queue.cancel("8").await?;
    fixture.job(&sent.id).await;
    assert_eq!(fixture.drain().await, "plain a c b");
    fixture.send_to("k", "dies").await;
    fixture.fail("dies").await;
    fixture.queue.retry("dies").await?;
    fixture.listed(Filter::all().key("k")).await;
    assert_eq!(fixture.at(200_000).drain().await, "dies");
    drop(fixture);
    let rows = counted(&server, read).await - before;
    assert!(rows < BACKLOG / 10, "a few calls read {rows} rows");
    Ok(())
}

#[tokio::test]
async fn finished_jobs_leave_no_row() -> anyhow::Result<()> {
    let server = Postgres::start();
    let fixture = Clocked::open(&server.url()).await;
    fixture.set("rate=100/1s key_rate=20/1m").await;
    fixture.queue.send("x".repeat(5000)).await?;
    fixture.send("plain").await;
    fixture.send_to("k", "a b").await;
    fixture.drain().await;
    assert_eq!(fixture.at(61_000).counts().await, [0; 5]);
    for table in ["jobs", "payloads", "leases", "packs", "lanes", "starts"] {
        assert_eq!(server.sql(&format!("SELECT count(*) FROM duely.{table}")), "0", "{table}");
    }
    Ok(())
}
