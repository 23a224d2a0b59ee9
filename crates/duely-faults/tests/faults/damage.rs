//! A record that was damaged in the store ends among the dead, and holds nothing up.

use crate::stores::{Store, counts, drain, listed, texts};
use duely::testing::Clock;
use duely::{ErrorKind, Job, JobState, Listener, NewJob, Queue, Settle};
use duely_testbed::eventually;
use std::time::Duration;

const REASON: Option<&str> = Some("its stored record is damaged");
const HOUR: Duration = Duration::from_secs(3600);

/// Ways to damage the job with the id `victim`, whose payload is large.
fn damages(store: &Store) -> Vec<String> {
    let column = |change| format!("UPDATE jobs SET {change} WHERE handle = CAST('victim' AS BLOB)");
    let record = |value| {
        format!(
            "local jobs = 'duely:{{default/q}}:jobs'
             local old = redis.call('HGET', jobs, 'victim')
             redis.call('HSET', jobs, 'victim', {value})"
        )
    };
    match store {
        Store::Sqlite(_) => ["attempts = -1", "sent_at = 'noon'", "errors = 7", "headers = x'7b'"]
            .map(column)
            .into_iter()
            .chain(["DELETE FROM payloads".into()])
            .collect(),
        // Its columns hold only values of their own type.
        Store::Postgres(_) => ["attempts = -1", "lapses = -1", "headers = '{'"]
            .map(|change| format!("UPDATE jobs SET {change} WHERE handle = 'victim'"))
            .into_iter()
            .chain(["DELETE FROM payloads".into()])
            .collect(),
        Store::Redis(_) => ["''", "old:sub(1, 20)", "('junk'):rep(100)", "old .. 'x'"]
            .map(record)
            .into_iter()
            .chain(["redis.call('DEL', 'duely:{default/q}:payloads')".into()])
            .collect(),
    }
}

/// Sends the victim between two others, in a lane or not.
async fn send_three(queue: &Queue<String>, key: Option<&str>) {
    let victim = NewJob::new("x".repeat(5000)).id("victim").expires_in(HOUR * 2);
    let jobs = [NewJob::new("before"), victim, NewJob::new("after")];
    let keyed = |job: NewJob<String>| key.into_iter().fold(job, NewJob::key);
    queue.send_all(jobs.map(keyed)).await.unwrap();
}

async fn assert_buried(queue: &Queue<String>, damage: &str) {
    assert_eq!(counts(queue).await, [0, 0, 0, 1], "{damage}");
    let dead = listed(queue, JobState::Dead).await;
    assert_eq!((dead[0].id.as_str(), dead[0].last_error()), ("victim", REASON), "{damage}");
    queue.discard("victim").await.unwrap();
    assert_eq!(queue.keys("", 10).await.unwrap(), [], "{damage}");
}

#[tokio::test]
async fn a_damaged_waiting_job_is_buried_and_its_queue_and_lane_go_on() {
    for store in Store::all() {
        let queue = store.on(&Clock::default()).await.queue("q");
        for (damage, key) in damages(&store).iter().flat_map(|it| [(it, None), (it, Some("k"))]) {
            send_three(&queue, key).await;
            store.tamper(damage);
            if key.is_some() {
                assert_eq!(listed(&queue, JobState::Ready).await.len(), 3, "{damage}");
            }
            assert_eq!(texts(&drain(&queue).await), ["before", "after"], "{damage}");
            assert_buried(&queue, damage).await;
        }
    }
}

#[tokio::test]
async fn a_job_damaged_while_its_worker_dies_is_buried() {
    for store in Store::all() {
        let clock = Clock::default();
        let queue = store.on(&clock).await.queue("q");
        for damage in damages(&store) {
            send_three(&queue, Some("k")).await;
            let first = queue.claim(1, Duration::ZERO).await.unwrap();
            queue.settle([(&first[0].token, Settle::Done)]).await.unwrap();
            assert_eq!(queue.claim(1, Duration::ZERO).await.unwrap()[0].job.id, "victim");
            store.tamper(&damage);
            clock.advance(HOUR);
            assert_eq!(texts(&drain(&queue).await), ["after"], "{damage}");
            assert_buried(&queue, &damage).await;
        }
    }
}

#[tokio::test]
async fn a_worker_never_hands_a_damaged_job_to_its_handler() {
    for store in Store::all() {
        let duely = store.on(&Clock::default()).await;
        let (queue, damage) = (duely.queue("q"), &damages(&store)[0]);
        send_three(&queue, None).await;
        store.tamper(damage);
        let drained = eventually("it drains", async || counts(&queue).await[..3] == [0; 3]);
        let listener = Listener::new("q", |_: Job<String>| async {});
        duely.worker().listen(listener).run_until(drained).await.unwrap();
        assert_buried(&queue, damage).await;
    }
}

#[tokio::test]
async fn on_redis_a_job_whose_record_was_deleted_is_buried() {
    let store = Store::redis();
    let queue = store.on(&Clock::default()).await.queue("q");
    send_three(&queue, None).await;
    let damage = "redis.call('HDEL', 'duely:{default/q}:jobs', 'victim')";
    store.tamper(damage);
    assert_eq!(texts(&drain(&queue).await), ["before", "after"]);
    assert_buried(&queue, damage).await;
}

#[tokio::test]
async fn on_redis_a_pack_that_was_cut_short_loses_only_the_jobs_at_its_end() {
    let store = Store::redis();
    let queue = store.on(&Clock::default()).await.queue("q");
    queue.send_all(["one", "two", "six"].map(NewJob::new)).await.unwrap();
    store.tamper(
        "local due = 'duely:{default/q}:due'
         redis.call('ZADD', due, 0, redis.call('ZPOPMIN', due)[1]:sub(1, -9))",
    );
    assert_eq!(texts(&drain(&queue).await), ["one"]);
    let dead = listed(&queue, JobState::Dead).await;
    assert_eq!(dead.iter().map(|job| job.last_error()).collect::<Vec<_>>(), [REASON; 2]);
}

#[tokio::test]
async fn damage_to_a_queues_own_record_is_a_clear_error_that_spares_other_queues() {
    let damages = [
        "UPDATE queues SET counts = x'00'",
        "redis.call('HSET', 'duely:{default/q}:meta', 'counters', 'x')",
        "UPDATE queues SET counts = '{0}'",
    ];
    for (store, damage) in Store::all().into_iter().zip(damages) {
        let duely = store.on(&Clock::default()).await;
        let (queue, other) = (duely.queue::<String>("q"), duely.queue("other"));
        queue.send("secret").await.unwrap();
        store.tamper(damage);
        let error = queue.claim(1, Duration::ZERO).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Store);
        assert!(error.to_string().contains("damaged"), "{error}");
        other.send("fine").await.unwrap();
        assert_eq!(texts(&drain(&other).await), ["fine"]);
    }
}

#[tokio::test]
async fn on_redis_damage_to_a_state_lane_or_lease_is_not_called_a_bug() {
    let cut_all = |key| {
        format!(
            "for _, name in ipairs(redis.call('HKEYS', 'duely:{{default/q}}:{key}')) do
               if name ~= 'counters' then redis.call('HSET', 'duely:{{default/q}}:{key}', name, 'x') end
             end"
        )
    };
    for key in ["meta", "keys", "leases"] {
        let store = Store::redis();
        let queue = store.on(&Clock::default()).await.queue("q");
        send_three(&queue, Some("k")).await;
        let claimed = queue.claim(1, Duration::ZERO).await.unwrap();
        store.tamper(&cut_all(key));
        let error = queue.settle([(&claimed[0].token, Settle::Done)]).await.unwrap_err();
        assert!(error.to_string().contains("the store holds a damaged"), "{key}: {error}");
    }
}
