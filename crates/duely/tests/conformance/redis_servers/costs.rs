//! What waiting workers and drained queues cost a server.

use super::single::calls;
use crate::prelude::*;
use duely_testbed::Redis;

#[tokio::test]
async fn a_worker_that_must_wait_makes_no_hot_loop() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    let mut workers = Vec::new();
    for (name, setting, value) in [
        ("rate", "rate", "1/1h"),
        ("key", "key_gap", "1h"),
        ("paused", "paused", "true"),
        ("future", "delay", "1d"),
        ("retry", "backoff", "1h"),
    ] {
        let listener = || {
            Listener::new(name, async |_: Job<String>| Err("no"))
                .backoff("1h")
                .setting(setting, value)
        };
        let jobs =
            (0..10).map(|n| NewJob::new("a").key(if name == "rate" { n } else { 0 }.to_string()));
        listener().queue::<String>(&fixture.duely).send_all(jobs).await?;
        workers.extend([fixture.work(listener()).await, fixture.work(listener()).await]);
    }
    tokio::time::sleep(ms(300)).await;

    let began = std::time::Instant::now();
    server.run::<()>("CONFIG", "RESETSTAT");
    tokio::time::sleep(secs(1)).await;
    let calls = u64::from(calls(&server).get("evalsha").copied().unwrap_or(0));
    // Room for a slow start and the slow poll. A hot loop makes thousands.
    assert!(calls <= 5 * workers.len() as u64 * began.elapsed().as_secs(), "{calls} calls");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn drained_keys_and_purged_jobs_leave_no_redis_key() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    crate::catalog::scale::use_many_keys(&Clocked::open(&server.url()).await).await?;

    let keys: Vec<String> = server.run("KEYS", "*");
    let mut names: Vec<_> = keys.iter().filter_map(|key| key.rsplit(':').next()).collect();
    names.sort();
    assert_eq!(names, ["format", "meta", "queues", "reported", "reports"]);
    let size = |key| server.run::<u64>("MEMORY", ("USAGE", key));
    assert!(keys.iter().map(size).sum::<u64>() < 4096);
    Ok(())
}

#[tokio::test]
async fn a_key_far_below_its_rate_remembers_only_its_window() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    fixture.set("key_rate=1000/1s").await;
    fixture.queue.send_all((0..200).map(|_| NewJob::new("a").key("k"))).await?;
    for turn in 0..199 {
        fixture.settle(&fixture.at(turn * 500).take("a").await, Settle::Done).await;
    }
    let keys: Vec<String> = server.run("KEYS", "*:keys");
    assert!(server.run::<u64>("HSTRLEN", (&keys[0], "k")) < 100);
    Ok(())
}

#[tokio::test]
async fn finding_one_job_of_a_pack_gives_no_other_a_record() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    let sent = fixture.queue.send_all(["a", "b", "c", "d", "e"].map(NewJob::new)).await?;
    assert_eq!(fixture.job(&sent[2].id).await.payload, "c");
    let keys: Vec<String> = server.run("KEYS", "*:jobs");
    assert_eq!(server.run::<u64>("HLEN", &keys[0]), 1);
    assert_eq!(fixture.drain().await, "a b c d e");
    Ok(())
}
