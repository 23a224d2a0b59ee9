//! Limits are sliding windows that the store enforces.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_rate_is_a_sliding_window_over_starts(bed: Clocked) {
    bed.set("rate=3/1m").await;
    bed.send("a").await;
    assert_eq!(bed.drain().await, "a");
    bed.at(55_000).send("b c d e f g").await;
    assert_eq!(bed.drain().await, "b c");
    assert_eq!(bed.queue.stats().await?.throttled_until, Some(bed.time(60_000)));
    bed.expect(&[(60_000, "d"), (115_000, "e f"), (120_000, "g")]).await;
}

#[apply(every_catalog)]
async fn every_window_of_a_rate_holds(bed: Clocked) {
    bed.set("rate=5/1m,2/1s").await;
    bed.send("a b c d e f g").await;
    assert_eq!(bed.drain().await, "a b");
    bed.expect(&[(1000, "c d"), (2000, "e"), (60_000, "f g")]).await;
}

#[apply(every_catalog)]
async fn a_rate_holds_across_restarts_and_waiting_costs_no_attempt(bed: Clocked) {
    bed.send("0 0 1 1 2 2").await;
    for second in 0..3 {
        let process = bed.at(second * 1000).elsewhere().await;
        let mut probe = process.listen(|it| it.rate("2/1s")).await;
        for _ in 0..2 {
            let run = probe.next().await;
            assert_eq!((run.payload().parse(), run.attempt()), (Ok(second), 1));
        }
        probe.stop().await;
        assert_eq!(bed.drain().await, "");
    }
}

#[apply(every_catalog)]
async fn a_limited_queue_claims_no_job_ahead_of_its_handlers(bed: Clocked) {
    let watch = async |job: Job<String>| {
        let counts = job.duely().queue::<String>("jobs").stats().await?;
        anyhow::ensure!(counts.running == 1);
        Ok(())
    };
    bed.queue.send_all((0..100).map(|_| NewJob::new("a"))).await?;
    let _worker = bed.work(Listener::new("jobs", watch).concurrency(1).rate("1000/1s")).await;
    bed.until_idle().await;
    assert_eq!(bed.counts().await, [0; 5]);
}

#[apply(every_catalog)]
async fn a_throttled_worker_wakes_by_itself_in_real_time(bed: Bed) {
    let mut probe = bed.listen(|it| it.rate("2/100ms").key_gap(ms(30))).await;
    let start = SystemTime::now();
    bed.send_to("k", "0 1 2 3 4 5").await;
    let mut ended = SystemTime::UNIX_EPOCH;
    for n in 0..6 {
        let run = probe.next().await;
        assert!(run.began >= (start + ms(n / 2 * 100)).max(ended + ms(30)));
        ended = SystemTime::now();
    }
}

#[apply(every_catalog)]
async fn a_keys_limits_count_from_the_end_of_an_attempt(bed: Clocked) {
    bed.set("key_rate=2/1m key_gap=500ms").await;
    bed.send_to("k", "a b c d").await;
    let slow = bed.take("a").await;
    bed.at(10_000).settle(&slow, Settle::Done).await;
    bed.expect(&[(10_500, "b"), (70_000, "c"), (70_500, "d")]).await;
}

#[apply(every_catalog)]
async fn a_keys_limits_count_failures_and_crashes(bed: Clocked) {
    bed.set("key_gap=1m backoff=1ms").await;
    bed.send_to("k", "a").await;
    bed.fail("a").await;
    assert_eq!(bed.at(59_999).drain().await, "");
    bed.at(60_000).take("a").await;
    assert_eq!(bed.at(90_000).drain().await, "");
    bed.expect(&[(150_000, "a")]).await;
}

#[apply(every_catalog)]
async fn a_keys_limit_outlives_its_last_job_and_holds_up_no_other_key(bed: Clocked) {
    bed.set("key_rate=1/1m").await;
    bed.send_to("k", "a").await;
    assert_eq!(bed.drain().await, "a");
    bed.at(1000).send_to("k", "b").await;
    bed.send_to("other", "x").await;
    bed.send("y z").await;
    assert_eq!(bed.drain().await, "x y z");
    bed.expect(&[(60_000, "b")]).await;
}

#[apply(every_catalog)]
async fn lifting_a_limit_frees_what_it_held(bed: Clocked) {
    bed.set("key_gap=1h rate=2/1h").await;
    bed.send_to("k", "a b c").await;
    assert_eq!(bed.drain().await, "a");
    bed.set("key_gap=off").await;
    assert_eq!(bed.drain().await, "b");
    bed.queue.unset(&["rate"]).await?;
    assert_eq!(bed.drain().await, "c");
}
