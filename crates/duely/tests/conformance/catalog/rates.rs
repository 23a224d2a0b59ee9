//! Limits are sliding windows that the store enforces.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_rate_is_a_sliding_window_over_starts(fixture: Clocked) {
    fixture.set("rate=3/1m").await;
    fixture.send("a").await;
    assert_eq!(fixture.drain().await, "a");
    fixture.at(55_000).send("b c d e f g").await;
    assert_eq!(fixture.drain().await, "b c");
    assert_eq!(fixture.queue.stats().await?.throttled_until, Some(fixture.time(60_000)));
    fixture.expect(&[(60_000, "d"), (115_000, "e f"), (120_000, "g")]).await;
}

#[apply(every_catalog)]
async fn every_window_of_a_rate_holds(fixture: Clocked) {
    fixture.set("rate=5/1m,2/1s").await;
    fixture.send("a b c d e f g").await;
    assert_eq!(fixture.drain().await, "a b");
    fixture.expect(&[(1000, "c d"), (2000, "e"), (60_000, "f g")]).await;
}

#[apply(every_catalog)]
async fn a_rate_holds_across_restarts_and_waiting_costs_no_attempt(fixture: Clocked) {
    fixture.send("0 0 1 1 2 2").await;
    for second in 0..3 {
        let process = fixture.at(second * 1000).elsewhere().await;
        let mut probe = process.listen(|it| it.rate("2/1s")).await;
        for _ in 0..2 {
            let run = probe.next().await;
            assert_eq!((run.payload().parse(), run.attempt()), (Ok(second), 1));
        }
        probe.stop().await;
        assert_eq!(fixture.drain().await, "");
    }
}

#[apply(every_catalog)]
async fn a_limited_queue_claims_no_job_ahead_of_its_handlers(fixture: Clocked) {
    let watch = async |job: Job<String>| {
        let counts = job.duely().queue::<String>("jobs").stats().await?;
        anyhow::ensure!(counts.running == 1);
        Ok(())
    };
    fixture.queue.send_all((0..100).map(|_| NewJob::new("a"))).await?;
    let _worker = fixture.work(Listener::new("jobs", watch).concurrency(1).rate("1000/1s")).await;
    fixture.until_idle().await;
    assert_eq!(fixture.counts().await, [0; 5]);
}

#[apply(every_catalog)]
async fn a_throttled_worker_wakes_by_itself_in_real_time(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.rate("2/100ms").key_gap(ms(30))).await;
    let start = SystemTime::now();
    fixture.send_to("k", "0 1 2 3 4 5").await;
    let mut ended = SystemTime::UNIX_EPOCH;
    for n in 0..6 {
        let run = probe.next().await;
        assert!(run.began >= (start + ms(n / 2 * 100)).max(ended + ms(30)));
        ended = SystemTime::now();
    }
}

#[apply(every_catalog)]
async fn a_keys_limits_count_from_the_end_of_an_attempt(fixture: Clocked) {
    fixture.set("key_rate=2/1m key_gap=500ms").await;
    fixture.send_to("k", "a b c d").await;
    let slow = fixture.take("a").await;
    fixture.at(10_000).settle(&slow, Settle::Done).await;
    fixture.expect(&[(10_500, "b"), (70_000, "c"), (70_500, "d")]).await;
}

#[apply(every_catalog)]
async fn a_keys_limits_count_failures_and_crashes(fixture: Clocked) {
    fixture.set("key_gap=1m backoff=1ms").await;
    fixture.send_to("k", "a").await;
    fixture.fail("a").await;
    assert_eq!(fixture.at(59_999).drain().await, "");
    fixture.at(60_000).take("a").await;
    assert_eq!(fixture.at(90_000).drain().await, "");
    fixture.expect(&[(150_000, "a")]).await;
}

#[apply(every_catalog)]
async fn a_keys_limit_outlives_its_last_job_and_holds_up_no_other_key(fixture: Clocked) {
    fixture.set("key_rate=1/1m").await;
    fixture.send_to("k", "a").await;
    assert_eq!(fixture.drain().await, "a");
    fixture.at(1000).send_to("k", "b").await;
    fixture.send_to("other", "x").await;
    fixture.send("y z").await;
    assert_eq!(fixture.drain().await, "x y z");
    fixture.expect(&[(60_000, "b")]).await;
}

#[apply(every_catalog)]
async fn lifting_a_limit_frees_what_it_held(fixture: Clocked) {
    fixture.set("key_gap=1h rate=2/1h").await;
    fixture.send_to("k", "a b c").await;
    assert_eq!(fixture.drain().await, "a");
    fixture.set("key_gap=off").await;
    assert_eq!(fixture.drain().await, "b");
    fixture.queue.unset(&["rate"]).await?;
    assert_eq!(fixture.drain().await, "c");
}
