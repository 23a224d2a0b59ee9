//! The store's clock steps forward or back.

use crate::stores::{Store, counts, drain, listed, texts};
use duely::testing::Clock;
use duely::{JobState, NewJob, Queue, Schedule, Settings, Settle, Settled};
use std::collections::HashSet;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);

async fn on_each_store(test: impl AsyncFn(Clock, Queue<String>)) {
    for store in Store::all() {
        let clock = Clock::default();
        test(clock.clone(), store.on(&clock).await.queue("q")).await;
    }
}

#[tokio::test]
async fn after_a_step_back_nothing_is_early_lost_or_miscounted() {
    on_each_store(async |clock, queue| {
        let start = clock.now();
        let jobs =
            [NewJob::new("now"), NewJob::new("keyed").key("k"), NewJob::new("later").after(MINUTE)];
        queue.send_all(jobs).await.unwrap();
        assert_eq!(counts(&queue).await, [1, 2, 0, 0]);

        clock.set(start - DAY);
        queue.send("yesterday").key("k").await.unwrap();
        assert_eq!(counts(&queue).await, [3, 1, 0, 0]);
        assert_eq!(texts(&drain(&queue).await), ["yesterday"]);

        clock.set(start + MINUTE);
        assert_eq!(texts(&drain(&queue).await), ["now", "keyed", "later"]);
        assert_eq!(counts(&queue).await, [0; 4]);
    })
    .await;
}

#[tokio::test]
async fn a_step_back_reuses_no_id_and_no_token() {
    on_each_store(async |clock, queue| {
        let (start, mut seen) = (clock.now(), HashSet::new());
        for time in [start, start + MINUTE, start, start - DAY, start] {
            clock.set(time);
            assert!(seen.insert(queue.send("job").await.unwrap().id));
            let token = queue.claim(1, Duration::ZERO).await.unwrap().remove(0).token;
            assert_eq!(queue.settle([(&token, Settle::Done)]).await.unwrap(), [Settled::Ok]);
            assert!(seen.insert(token));
        }
    })
    .await;
}

#[tokio::test]
async fn a_step_back_frees_no_lease_no_window_and_no_tick() {
    on_each_store(async |clock, queue| {
        let start = clock.now();
        queue.declare(Settings::new().rate("2/1m")).await.unwrap();
        queue.schedule("tick", Schedule::every(DAY)).await.unwrap();
        clock.set(start + DAY);
        queue.tick().await.unwrap();
        queue.send("job").await.unwrap();
        let held = queue.claim(5, Duration::ZERO).await.unwrap();
        assert_eq!(held.len(), 2);

        clock.set(start);
        queue.send("over the rate").await.unwrap();
        assert_eq!(drain(&queue).await, []);
        clock.set(start + DAY);
        assert_eq!(drain(&queue).await, []);
        assert_eq!(counts(&queue).await, [0, 1, 2, 0]);
    })
    .await;
}

#[tokio::test]
async fn a_step_forward_lapses_leases_expires_jobs_and_makes_one_catch_up_tick() {
    on_each_store(async |clock, queue| {
        queue.send("held").await.unwrap();
        let held = queue.claim(1, Duration::ZERO).await.unwrap().remove(0);
        queue.send("expiring").after(MINUTE).expires_in(DAY).await.unwrap();
        queue.send("distant").after(DAY * 1000).await.unwrap();
        queue.schedule("tick", Schedule::every(MINUTE)).await.unwrap();

        clock.advance(DAY * 365);
        let ran = drain(&queue).await;
        assert_eq!(texts(&ran), ["held", ""]);
        assert_eq!(ran[0].attempt, 1);
        assert_eq!(queue.settle([(held.token, Settle::Done)]).await.unwrap(), [Settled::Stale]);
        assert_eq!(listed(&queue, JobState::Dead).await[0].last_error(), Some("expired"));
        assert_eq!(counts(&queue).await, [1, 0, 0, 1]);
    })
    .await;
}
