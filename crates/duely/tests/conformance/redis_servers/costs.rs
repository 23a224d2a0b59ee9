//! What calls, waiting workers and drained queues cost a server, counted in commands and bytes.

use super::single::calls;
use crate::prelude::*;
use duely::Schedule;
use duely_testbed::Redis;
use redis::FromRedisValue;

/// What the longest of some scripts did.
#[derive(Clone, Copy, Debug, Default)]
struct Longest {
    commands: usize,
    /// Of those commands, as `MONITOR` spells them.
    bytes: usize,
}

/// Awaits `work`, and measures the scripts that it ran.
async fn longest_script<T>(server: &Redis, work: impl IntoFuture<Output = T>) -> (T, Longest) {
    let mut monitor = server.connection();
    redis::cmd("MONITOR").exec(&mut monitor).expect("the server can be watched");
    let result = work.await;
    server.run::<()>("ECHO", "the end");

    let mut longest = Longest::default();
    let mut script = Longest::default();
    loop {
        let line = monitor.recv_response().expect("the next command");
        let line = String::from_redis_value(line).expect("a line of text");
        match line.split_once(" lua] ") {
            Some((_, command)) => {
                script.commands += 1;
                script.bytes += command.len();
                longest.commands = longest.commands.max(script.commands);
                longest.bytes = longest.bytes.max(script.bytes);
            }
            None if line.ends_with(r#""the end""#) => return (result, longest),
            None => script = Longest::default(),
        }
    }
}

fn one_for_each_key(count: usize) -> impl Iterator<Item = NewJob<String>> {
    (0..count).map(|key| NewJob::new("a").key(key.to_string()))
}

async fn finish(fixture: &Clocked, jobs: &[Claimed]) {
    let done = jobs.iter().map(|job| (&job.token, Settle::Done));
    fixture.queue.settle(done).await.expect("a settle");
}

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

#[tokio::test]
async fn plain_jobs_are_sent_and_claimed_with_no_command_for_each() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    let sending = fixture.queue.send_all((0..400).map(|_| NewJob::new("a")));
    let (sent, longest) = longest_script(&server, sending).await;
    assert_eq!(sent?.len(), 400);
    assert!(longest.commands < 10, "{longest:?}");

    let working = async {
        let mut probe = fixture.listen(|it| it.concurrency(400)).await;
        probe.finish(400).await;
        probe.stop().await;
    };
    let ((), longest) = longest_script(&server, working).await;
    assert!(longest.commands < 50, "{longest:?}");
    Ok(())
}

#[tokio::test]
async fn a_keyed_job_costs_one_command_to_send_and_one_to_settle() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    let sending = fixture.queue.send_all(one_for_each_key(400));
    let (sent, longest) = longest_script(&server, sending).await;
    assert_eq!(sent?.len(), 400);
    assert!(longest.commands < 400 + 20, "{longest:?}");

    fixture.queue.send_all(one_for_each_key(400)).await?;
    let working = async {
        let mut probe = fixture.listen(|it| it.concurrency(400)).await;
        probe.finish(800).await;
        probe.stop().await;
    };
    let ((), longest) = longest_script(&server, working).await;
    assert!(longest.commands < 400 + 60, "{longest:?}");
    Ok(())
}

#[tokio::test]
async fn a_new_key_rate_reaches_thousands_of_keys_in_short_steps() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    let fixture = Clocked::open(&server.url()).await;
    fixture.set("key_rate=1/1h").await;
    fixture.queue.send_all(one_for_each_key(4000)).await?;
    assert_eq!(fixture.drain().await.split(' ').count(), 4000);
    fixture.queue.send_all(one_for_each_key(4000)).await?;
    assert_eq!(fixture.drain().await, "");

    let ((), longest) = longest_script(&server, fixture.set("key_rate=2/1h")).await;
    assert!(longest.commands < 20, "{longest:?}");
    let (counts, longest) = longest_script(&server, fixture.counts()).await;
    assert_eq!(counts[1], 4000);
    assert!(longest.commands < 2000, "{longest:?}");
    assert_eq!(fixture.drain().await.split(' ').count(), 4000);
    Ok(())
}

#[tokio::test]
async fn a_running_job_is_found_and_listed_without_reading_other_leases() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    let sent = fixture.queue.send_all((0..2000).map(|_| NewJob::new("a"))).await?;
    // Each job that is claimed in this way has a lease of its own.
    assert_eq!(fixture.claim().await.len() + fixture.claim().await.len(), 2000);

    let (job, longest) = longest_script(&server, fixture.job(&sent[1234].id)).await;
    assert_eq!(job.state, JobState::Running);
    assert!(longest.commands < 25, "{longest:?}");
    let running = Filter::all().state(JobState::Running);
    let (page, longest) = longest_script(&server, fixture.queue.list(&running, None, 5)).await;
    assert_eq!(page?.jobs.len(), 5);
    assert!(longest.commands < 25, "{longest:?}");
    assert!(["hgetall", "hkeys"].iter().all(|it| !calls(&server).contains_key(*it)));
    Ok(())
}

#[tokio::test]
async fn a_running_job_is_found_though_the_clock_went_back_between_claims() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    let first = fixture.at(100).queue.send("first").await?;
    let last = fixture.at(300).queue.send("last").await?;
    let mut probe = fixture.listen(|it| it.concurrency(3)).await;
    let _one_lease = [probe.next().await, probe.next().await];
    let between = fixture.at(200).queue.send("between").await?;
    let _another = probe.next().await;

    for sent in [first, between, last] {
        assert_eq!(fixture.job(&sent.id).await.state, JobState::Running);
    }
    Ok(())
}

#[tokio::test]
async fn a_key_under_a_large_rate_rewrites_little_of_its_past() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    let fixture = Clocked::open(&server.url()).await;
    fixture.set("key_rate=700/1h").await;
    fixture.queue.send_all((0..702).map(|_| NewJob::new("a").key("k"))).await?;
    for turn in 0..700 {
        finish(&fixture, &[fixture.at(turn * 10).take("a").await]).await;
    }
    let keys: Vec<String> = server.run("KEYS", "*:keys");
    assert!(server.run::<u64>("HSTRLEN", (&keys[0], "k")) < 1300);
    fixture.expect(&[(3_600_000, "a"), (3_600_010, "a")]).await;

    fixture.at(8_000_000).counts().await;
    assert_eq!(server.run::<Vec<String>>("KEYS", "*:ends"), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn ticks_come_in_short_steps_and_write_only_their_own_schedules() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    let fixture = Clocked::open(&server.url()).await;
    for name in (0..1600).map(|number| number.to_string()) {
        fixture.queue.schedule(&name, Schedule::every(secs(3600)).payload("a").key(&name)).await?;
    }
    let often = fixture.queue.schedule("often", Schedule::every(ms(1000)).payload("b")).await?;
    fixture.clock.set(often.next);
    let (ticked, longest) = longest_script(&server, fixture.queue.tick()).await;
    ticked?;
    assert!(longest.bytes < 3000, "{longest:?}");
    assert_eq!(fixture.drain().await, "b");

    fixture.queue.unschedule("often").await?;
    fixture.clock.advance(secs(3600));
    let (ticked, longest) = longest_script(&server, fixture.queue.tick()).await;
    ticked?;
    assert!(longest.commands < 1600, "{longest:?}");
    assert_eq!(fixture.counts().await[1], 1600);
    Ok(())
}
