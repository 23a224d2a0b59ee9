//! Stores as format 1 wrote them, with jobs in every state. Every later release must open them.
//!
//! With `DUELY_SAVE_FIXTURES=FOLDER`, the first test saves the stores that it writes. That is for
//! adding a new format: the files of a released one never change.

use crate::stores::{Store, counts, drain, listed, texts};
use data_encoding::HEXLOWER;
use duely::testing::Clock;
use duely::{
    Cancel, Duely, JobState, NewJob, Outcome, Priority, Queue, Schedule, Settings, Settle,
};
use duely_testbed::Redis;
use redis::{Commands, cmd};
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// The start of 2027, when the fixtures' last job was sent.
pub(crate) fn clock() -> Clock {
    Clock::at(UNIX_EPOCH + Duration::from_secs(1_798_761_600))
}

fn large() -> String {
    "large ".repeat(500)
}

/// Sends a job and claims it. With no verdict it stays running.
async fn run(queue: &Queue<String>, job: NewJob<String>, verdict: Option<Settle>) {
    let id = queue.send_all([job]).await.unwrap().remove(0).id;
    let claimed = queue.claim(1, Duration::ZERO).await.unwrap().remove(0);
    assert_eq!(claimed.job.id, id);
    queue.settle(verdict.map(|verdict| (claimed.token, verdict))).await.unwrap();
}

pub(crate) async fn fill(store: &Store) {
    let (clock, named) = (clock(), |id: &str| NewJob::new(id).id(id));
    clock.set(clock.now() - HOUR * 2);
    let duely = store.on(&clock).await;
    let queue = duely.queue("q");
    queue.declare(Settings::new().keep_done(HOUR).dedupe_for(HOUR * 24)).await.unwrap();
    queue.set(Settings::new().rate("100/1m").key_gap(SECOND)).await.unwrap();
    duely.topic::<String>("news").bind("q").await.unwrap();
    run(&queue, named("spent"), Some(Settle::Done)).await;

    clock.advance(HOUR * 2);
    queue.schedule("hourly", Schedule::cron("0 * * * *", "UTC").payload("tick")).await.unwrap();
    let retry = Settle::Retry { after: Some(MINUTE * 2), error: "not yet".into() };
    run(&queue, named("done"), Some(Settle::Done)).await;
    run(&queue, named("dead"), Some(Settle::Dead("no such order".into()))).await;
    run(&queue, named("retrying").key("lane"), Some(retry)).await;
    let snooze = Settle::Snooze { after: HOUR, reason: None };
    run(&queue, named("expiring").expires_in(MINUTE), Some(snooze)).await;
    run(&queue, NewJob::new("running"), None).await;
    run(&queue, named("replaced"), None).await;
    queue.send("successor").id("replaced").replace().after(MINUTE * 3).await.unwrap();
    run(&queue, named("cancelled"), None).await;
    assert_eq!(queue.cancel("cancelled").await.unwrap(), Cancel::WasRunning);
    queue.send_all(["packed 1", "packed 2"].map(NewJob::new)).await.unwrap();
    let filed = [
        named("behind").key("lane"),
        named("urgent").priority(Priority::High).header("trace", "abc"),
        NewJob::new(large()).unique().after(MINUTE * 4),
    ];
    queue.send_all(filed).await.unwrap();
}

pub(crate) async fn assert_whole(duely: &Duely, clock: &Clock) {
    let queue = duely.queue::<String>("q");
    assert_eq!(duely.queues().await.unwrap(), ["q"]);
    let bindings = serde_json::to_string(&duely.bindings().await.unwrap()).unwrap();
    assert_eq!(bindings, r#"[{"topic":"news","queue":"q"}]"#);
    let settings = queue.settings().await.unwrap();
    let value = |name| settings.iter().find(|it| it.name == name).unwrap().value.as_str();
    assert_eq!([value("rate"), value("keep_done")], ["100/1m", "1h"]);
    assert_eq!(counts(&queue).await, [4, 4, 3, 1]);
    assert_eq!(texts(&listed(&queue, JobState::Done).await), ["done"]);
    assert_eq!(queue.get("dead").await.unwrap().unwrap().last_error(), Some("no such order"));
    assert_eq!(queue.send("again").id("spent").await.unwrap().outcome, Outcome::Kept);
    assert_eq!(queue.send(large()).unique().await.unwrap().outcome, Outcome::Kept);
    for job in listed(&queue, JobState::Ready).await {
        assert_eq!(queue.get(&job.id).await.unwrap(), Some(job));
    }

    let mut ran = Vec::new();
    for _ in 0..=60 {
        ran.extend(drain(&queue).await);
        clock.advance(MINUTE);
    }
    let order = [
        "urgent",
        "packed 1",
        "packed 2",
        "running",
        "retrying",
        "successor",
        "behind",
        &large(),
        "tick",
    ];
    assert_eq!(texts(&ran), order);
    assert_eq!(ran[0].headers["trace"], "abc");
    assert_eq!((ran[4].attempt, ran[4].last_error()), (2, Some("not yet")));
    assert_eq!(texts(&listed(&queue, JobState::Dead).await), ["dead", "expiring"]);
    assert_eq!(counts(&queue).await, [0, 0, 0, 2]);
}

#[tokio::test]
async fn this_version_drains_the_stores_that_it_writes() {
    for store in Store::both() {
        fill(&store).await;
        match (&store, std::env::var("DUELY_SAVE_FIXTURES")) {
            (_, Err(_)) | (Store::Postgres(_), _) => {}
            (Store::Sqlite(folder), Ok(to)) => {
                store.tamper("PRAGMA wal_checkpoint(TRUNCATE)");
                fs::copy(folder.path().join("duely.db"), format!("{to}/duely.sqlite")).unwrap();
            }
            (Store::Redis(redis), Ok(to)) => {
                fs::write(format!("{to}/redis.txt"), dump(redis)).unwrap()
            }
        }
        let clock = clock();
        assert_whole(&store.on(&clock).await, &clock).await;
    }
}

#[tokio::test]
async fn this_version_drains_the_stores_of_format_1() {
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    for store in Store::both() {
        match &store {
            Store::Sqlite(to) => {
                fs::copy(from.join("duely.sqlite"), to.path().join("duely.db")).unwrap();
            }
            Store::Postgres(_) => unreachable!("it had no format 1"),
            Store::Redis(redis) => {
                restore(redis, &fs::read_to_string(from.join("redis.txt")).unwrap())
            }
        }
        let clock = clock();
        assert_whole(&store.on(&clock).await, &clock).await;
    }
}

/// A command a line, with its values in hex. A snapshot would tie the fixture to one Redis.
fn dump(redis: &Redis) -> String {
    let (mut connection, mut text) = (redis.connection(), String::new());
    let mut keys: Vec<String> = connection.keys("*").unwrap();
    keys.sort();
    for key in keys {
        let kind: String = cmd("TYPE").arg(&key).query(&mut connection).unwrap();
        let (write, values): (_, Vec<Vec<u8>>) = match kind.as_str() {
            "string" => ("SET", vec![connection.get(&key).unwrap()]),
            "set" => ("SADD", connection.smembers(&key).unwrap()),
            "hash" => ("HSET", connection.hgetall(&key).unwrap()),
            _ => {
                // Reversed, so that each score comes before its member.
                let pairs: Vec<_> = connection.zrange_withscores(&key, 0, -1).unwrap();
                ("ZADD", pairs.into_iter().rev().collect())
            }
        };
        let values: Vec<_> = values.iter().map(|value| HEXLOWER.encode(value)).collect();
        text += &format!("{write} {key} {}\n", values.join(" "));
    }
    text
}

pub(crate) fn restore(redis: &Redis, text: &str) {
    for line in text.lines() {
        let words: Vec<_> = line.split(' ').collect();
        let values: Vec<_> =
            words[2..].iter().map(|it| HEXLOWER.decode(it.as_bytes()).unwrap()).collect();
        cmd(words[0]).arg(words[1]).arg(values).exec(&mut redis.connection()).unwrap();
    }
}
