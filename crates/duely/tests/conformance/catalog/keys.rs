//! A key is a lane.

use crate::prelude::*;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

#[apply(every_catalog)]
async fn a_key_runs_one_job_at_a_time_in_due_order(fixture: Clocked) {
    fixture.queue.send("third").key("k").after(ms(5)).await?;
    fixture.send_to("k", "first second").await;
    let other = fixture.at(5).elsewhere().await;
    for payload in ["first", "second", "third"] {
        let job = fixture.take(payload).await;
        assert!(other.queue.claim(10, Duration::ZERO).await?.is_empty());
        fixture.settle(&job, Settle::Done).await;
    }
    assert_eq!(fixture.queue.keys("", 10).await?, []);
}

#[apply(every_catalog)]
async fn a_retry_holds_its_lane_and_no_other(fixture: Clocked) {
    fixture.set("backoff=1s").await;
    fixture.send_to("k", "1 2 3").await;
    fixture.fail("1").await;
    fixture.send_to("other", "x y").await;
    assert_eq!(fixture.drain().await, "x y");
    fixture.expect(&[(1000, "1 2 3")]).await;
}

#[apply(every_catalog)]
async fn a_job_that_is_snoozed_dead_or_not_yet_due_holds_no_lane(fixture: Clocked) {
    fixture.queue.send("later").key("k").after(ms(20)).await?;
    fixture.send_to("k", "snoozed dead free").await;
    fixture
        .settle(&fixture.take("snoozed").await, Settle::Snooze { after: ms(10), reason: None })
        .await;
    fixture.settle(&fixture.take("dead").await, Settle::Dead("no".into())).await;
    assert_eq!(fixture.drain().await, "free");
    fixture.expect(&[(10, "snoozed"), (20, "later")]).await;
}

#[apply(every_catalog)]
async fn a_crash_keeps_a_lanes_order(fixture: Clocked) {
    fixture.send_to("k", "1 2").await;
    fixture.take("1").await;
    fixture.expect(&[(30_000, "1 2")]).await;
}

#[apply(every_catalog)]
async fn priority_ranks_keys_and_never_the_jobs_of_one(fixture: Clocked) {
    use Priority::{High, Low, Normal};
    for (job, key, priority) in [("a1", "a", Low), ("a2", "a", High), ("b", "b", Normal)] {
        fixture.queue.send(job).key(key).priority(priority).await?;
    }
    assert_eq!(fixture.drain().await, "b a1 a2");
}

#[apply(every_catalog)]
async fn a_job_anywhere_in_a_lane_can_be_changed(fixture: Clocked) {
    fixture.send_to("k", "head a cancelled moved replaced").await;
    fixture.queue.send("expired").key("k").expires_in(ms(1)).await?;
    fixture.send_to("k", "z").await;
    fixture.at(1);
    for id in ["head", "cancelled"] {
        assert_eq!(fixture.queue.cancel(id).await?, Cancel::Cancelled);
    }
    fixture.queue.reschedule("moved", ms(9)).await?;
    fixture.queue.send("new").id("replaced").key("k").replace().await?;
    assert_eq!(fixture.drain().await, "a z new");
    fixture.expect(&[(10, "moved")]).await;
}

#[apply(every_catalog)]
async fn a_handler_can_hold_its_key_or_move_to_another(fixture: Clocked) {
    let mut probe = fixture.listen(|it| it).await;
    fixture.send("a").await;
    probe.next().await.end(move_to_key("k"));
    let run = probe.next().await;
    assert_eq!((run.key(), run.attempt()), (Some("k"), 1));
    fixture.send_to("k", "b").await;
    run.end(hold_key(secs(600)));
    probe.stop().await;

    fixture.send_to("other", "x").await;
    assert_eq!(fixture.at(599_999).drain().await, "x");
    assert_eq!(fixture.at(600_000).take("a").await.job.attempt, 1);
}

#[apply(every_catalog)]
async fn racing_workers_keep_each_lanes_order_through_failures(fixture: Fixture) {
    let log = Arc::new(Mutex::new(HashMap::<_, Vec<_>>::new()));
    let mut workers = Vec::new();
    for _ in 0..4 {
        let log = log.clone();
        let listener = Listener::new("jobs", move |job: Job<u32>| {
            let log = log.clone();
            let number = *job.payload();
            let note = move |what| log.lock().unwrap().entry(number % 8).or_default().push(what);
            async move {
                note(("start", number));
                tokio::task::yield_now().await;
                note(("end", number));
                if number.is_multiple_of(7) && job.attempt() == 1 { Err("once") } else { Ok(()) }
            }
        });
        workers.push(fixture.elsewhere().await.work(listener.backoff("2ms")).await);
    }
    let jobs = (0..400).map(|n| NewJob::new(n).key((n % 8).to_string()));
    fixture.duely.queue::<u32>("jobs").send_all(jobs).await?;
    fixture.until("all are done", |it| it.scheduled + it.ready + it.running == 0).await;

    for key in 0..8 {
        let attempts = |n| [("start", n), ("end", n)].repeat(if n % 7 == 0 { 2 } else { 1 });
        let expected: Vec<_> = (key..400).step_by(8).flat_map(attempts).collect();
        assert_eq!(log.lock().unwrap()[&key], expected);
    }
}

/// Runs all that is due through a batched listener, and returns the batches.
async fn batches(
    fixture: &Clocked,
    options: fn(Listener) -> Listener,
    left: [u64; 5],
) -> Vec<Vec<u32>> {
    let (to_test, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let listener = Listener::batched("jobs", 3, move |jobs: Vec<Job<u32>>| {
        std::future::ready(to_test.send(jobs.iter().map(|job| *job.payload()).collect()))
    });
    let mut worker = fixture.work(options(listener.concurrency(1))).await;
    eventually("all that can run has", async || fixture.counts().await == left).await;
    worker.stop().await;
    std::iter::from_fn(|| seen.try_recv().ok()).collect()
}

#[apply(every_catalog)]
async fn a_batch_has_one_job_of_each_key(fixture: Clocked) {
    fixture.send_to("a", "1 2").await;
    fixture.send_to("b", "11 12").await;
    assert_eq!(batches(&fixture, |it| it, [0; 5]).await, [[1, 11], [2, 12]]);
}

#[apply(every_catalog)]
async fn a_batch_by_key_follows_one_lane_and_counts_once_against_its_limit(fixture: Clocked) {
    fixture.send_to("a", "1 2 3 4 5 6 7").await;
    fixture.send_to("b", "11").await;
    fixture.at(1);
    let seen = batches(&fixture, |it| it.by_key().key_rate("2/1m"), [0, 1, 0, 0, 0]).await;
    assert_eq!(seen, [&[1, 2, 3][..], &[11], &[4, 5, 6]]);
}

#[apply(every_catalog)]
async fn an_undecodable_job_in_a_batch_holds_its_lane(fixture: Clocked) {
    fixture.send_to("a", "1 x 3").await;
    assert_eq!(batches(&fixture, |it| it.by_key().backoff("1s"), [1, 1, 0, 0, 0]).await, [[1]]);
    fixture.expect(&[(1000, "x 3")]).await;
}

#[apply(every_catalog)]
async fn moving_a_held_keys_head_and_no_other_job_ends_the_hold(fixture: Clocked) {
    fixture.send_to("k", "head second").await;
    let hold = Settle::HoldKey { after: secs(600), reason: None };
    fixture.settle(&fixture.take("head").await, hold).await;
    fixture.queue.reschedule("second", Duration::ZERO).await?;
    assert_eq!(fixture.drain().await, "");
    fixture.queue.reschedule("head", Duration::ZERO).await?;
    assert_eq!(fixture.drain().await, "head second");
}

#[apply(every_catalog)]
async fn a_lane_with_no_limits_goes_on_after_the_clock_jumps_forward_and_back(fixture: Clocked) {
    fixture.send_to("k", "a b c").await;
    let first = fixture.at(3_600_000).take("a").await;
    fixture.settle(&first, Settle::Done).await;
    assert_eq!(fixture.at(1000).drain().await, "b c");
}

#[apply(every_catalog)]
async fn a_batch_of_one_key_comes_back_in_its_order_after_a_crash(fixture: Clocked) {
    fixture.queue.send("SECOND").key("k").after(ms(800)).await?;
    fixture.queue.send("FIRST").key("k").await?;
    let start_digest = async || {
        let (batches, mut started) = tokio::sync::mpsc::unbounded_channel();
        let hang = move |jobs: Vec<Job<String>>| {
            batches.send(jobs.iter().map(|job| job.payload().clone()).collect::<Vec<_>>()).ok();
            std::future::pending::<()>()
        };
        let worker = fixture.work(Listener::batched("jobs", 10, hang).by_key()).await;
        assert_eq!(started.recv().await.expect("a batch"), ["FIRST", "SECOND"]);
        (worker, started)
    };
    fixture.at(800);
    let (crashing, mut started) = start_digest().await;
    drop(crashing);
    // The channel closes with the worker's last task. Its last renewal may still be on its way.
    assert_eq!(started.recv().await, None);
    eventually("the lease lapses", async || {
        fixture.clock.advance(secs(60));
        fixture.counts().await[2] == 0
    })
    .await;
    start_digest().await;
}
