//! Ids are the caller's handle.

use crate::prelude::*;
use Outcome::{Created, Kept, Replaced};
use std::collections::HashMap;

#[apply(every_catalog)]
async fn an_id_is_taken_until_its_job_is_done(fixture: Clocked) {
    let again = async || {
        let sent = fixture.queue.send("second").id("x").await.expect("a send");
        (sent.outcome, sent.due)
    };
    fixture.queue.send("first").id("x").after(ms(10)).await?;
    assert_eq!(again().await, (Kept, fixture.time(10)));
    fixture.at(10);
    assert_eq!(again().await, (Kept, fixture.time(10)));
    let running = fixture.take("first").await;
    assert_eq!(again().await, (Kept, fixture.time(10)));
    fixture.at(20).settle(&running, Settle::Done).await;
    assert_eq!(again().await, (Created, fixture.time(20)));
}

#[apply(every_catalog)]
async fn any_text_is_an_id(fixture: Clocked) {
    let foreign = fixture.duely.queue::<String>("other").send("x").await?.id;
    for id in ["0", " ", "a\0b", "{x}/*", "'; --", "订单\n7", &"é".repeat(128), &foreign] {
        assert_eq!(fixture.queue.send("x").id(id).await?.outcome, Created);
        assert_eq!(fixture.job(id).await.id, id);
        assert_eq!(fixture.queue.cancel(id).await?, Cancel::Cancelled);
    }
}

#[apply(every_catalog)]
async fn of_racing_sends_with_one_id_exactly_one_creates(fixture: Clocked) {
    let other = fixture.elsewhere().await;
    let sends = [&fixture.queue, &other.queue].repeat(50).into_iter();
    let sends = sends.map(|queue| queue.send("x").id("x").into_future());
    let sent = futures_util::future::try_join_all(sends).await?;
    assert_eq!(sent.iter().filter(|sent| sent.outcome == Created).count(), 1);
    assert_eq!(fixture.drain().await, "x");
}

#[apply(every_catalog)]
async fn dedupe_for_keeps_the_id_taken_after_the_job_is_done(fixture: Clocked) {
    fixture.set("dedupe_for=1m").await;
    fixture.queue.send("a").id("x").await?;
    assert_eq!(fixture.at(500).drain().await, "a");
    assert_eq!(fixture.at(60_499).queue.send("b").id("x").await?.outcome, Kept);
    assert_eq!(fixture.at(60_500).queue.send("c").id("x").await?.outcome, Created);
    assert_eq!(fixture.drain().await, "c");
    assert_eq!(fixture.queue.send("d").id("x").replace().await?.outcome, Replaced);
    assert_eq!(fixture.drain().await, "d");
}

#[apply(every_catalog)]
async fn replace_swaps_payload_and_time_unless_both_are_unchanged(fixture: Clocked) {
    let send = |payload, at| fixture.queue.send(payload).id("x").at(fixture.time(at)).replace();
    for (payload, at, outcome) in
        [("a", 10, Created), ("a", 10, Kept), ("a", 20, Replaced), ("b", 20, Replaced)]
    {
        assert_eq!(send(payload, at).await?.outcome, outcome);
    }
    refused(send("c", 30).key("other").await, ErrorKind::Conflict, &["key"]);
    // A service that sends again at start-up changes nothing, though the time is now past.
    fixture.at(25);
    assert_eq!(send("b", 20).await?.outcome, Kept);
    assert_eq!((fixture.job("x").await.due, fixture.drain().await), (fixture.time(20), "b".into()));
}

#[apply(every_catalog)]
async fn a_repeated_replace_is_kept_though_its_job_has_run_past_its_expiry(fixture: Clocked) {
    let send = |expiry| {
        let job = fixture.queue.send("a").id("x").at(fixture.time(0));
        job.expires_at(fixture.time(expiry)).replace()
    };
    send(10).await?;
    fixture.take("a").await;
    fixture.at(20);
    assert_eq!(send(10).await?.outcome, Kept);
    refused(send(11).await, ErrorKind::Invalid, &["expire"]);
}

#[apply(every_catalog)]
async fn replacing_a_running_job_gives_it_one_successor_in_place_of_its_retries(fixture: Clocked) {
    fixture.queue.send("old").id("x").await?;
    let running = fixture.take("old").await;
    for payload in ["newer", "newest"] {
        assert_eq!(fixture.queue.send(payload).id("x").replace().await?.outcome, Replaced);
    }
    assert_eq!(fixture.drain().await, "");
    fixture.settle(&running, Settle::Retry { after: Some(ms(1)), error: "failed".into() }).await;
    let successor = fixture.at(1).take("newest").await;
    assert_eq!((successor.job.attempt, fixture.counts().await), (1, [0, 0, 1, 0, 0]));
}

#[apply(every_catalog)]
async fn cancel_says_what_it_found(fixture: Clocked) {
    let ready = fixture.queue.send("ready").await?.id;
    fixture.queue.send("scheduled").id("x").after(secs(1)).await?;
    for id in [ready.as_str(), "x"] {
        assert_eq!(fixture.queue.cancel(id).await?, Cancel::Cancelled);
        assert_eq!(fixture.queue.cancel(id).await?, Cancel::NotFound);
    }
    let id = fixture.queue.send("running").await?.id;
    let running = fixture.take("running").await;
    assert_eq!(fixture.queue.cancel(id).await?, Cancel::WasRunning);
    assert_eq!(fixture.settle(&running, Settle::Renew).await, Settled::Cancelled);
    fixture.settle(&running, Settle::Snooze { after: ms(1), reason: None }).await;
    assert_eq!(fixture.counts().await, [0; 5]);
}

#[apply(every_catalog)]
async fn reschedule_moves_a_waiting_job_and_keeps_its_id(fixture: Clocked) {
    let sent =
        fixture.queue.send_all(["a", "b", "c"].map(|it| NewJob::new(it).after(ms(20)))).await?;
    assert_eq!(fixture.queue.reschedule(&sent[0].id, ms(30)).await?, fixture.time(30));
    fixture.queue.reschedule(&sent[2].id, fixture.time(10)).await?;
    fixture.expect(&[(10, "c"), (20, "b")]).await;
    assert_eq!(fixture.at(30).take("a").await.job.id, sent[0].id);
    refused(fixture.queue.reschedule(&sent[0].id, ms(1)).await, ErrorKind::Conflict, &["running"]);
    refused(fixture.queue.reschedule("none", ms(1)).await, ErrorKind::NotFound, &["none"]);
}

#[apply(every_catalog)]
async fn reusing_a_dead_jobs_id_leaves_the_dead_record(fixture: Clocked) {
    fixture.set("attempts=1").await;
    fixture.queue.send("old").id("x").await?;
    fixture.fail("old").await;
    assert_eq!(fixture.queue.send("new").id("x").await?.outcome, Created);
    refused(fixture.queue.retry("x").await, ErrorKind::Conflict, &["x"]);
    assert_eq!(fixture.drain().await, "new");
    let dead = fixture.job("x").await;
    assert_eq!((dead.state, payloads([&dead])), (JobState::Dead, "old".into()));
}

#[apply(every_catalog)]
async fn unique_collapses_equal_content_whatever_the_order_of_a_map(fixture: Clocked) {
    let queue = fixture.duely.queue::<HashMap<u32, u32>>("jobs");
    // Each map has an order of its own.
    let map = |size| (0..size).map(|n| (n, n)).collect::<HashMap<_, _>>();
    assert_eq!(queue.send(map(20)).unique().await?.outcome, Created);
    assert_eq!(queue.send(map(20)).unique().await?.outcome, Kept);
    assert_eq!(queue.send(map(21)).unique().await?.outcome, Created);
    assert_eq!(queue.send(map(20)).unique().key("k").await?.outcome, Created);
    for (url, outcome) in [("http://a", Created), ("http://b", Created), ("http://a", Kept)] {
        assert_eq!(queue.send(map(20)).unique().header("secret-url", url).await?.outcome, outcome);
    }
    assert_eq!(queue.cancel_unique(map(20)).await?, Cancel::Cancelled);
    assert_eq!(
        fixture.queue.send("hello").unique().await?.id,
        "u-44c0a0d0ddc9808a27834e778f82623f"
    );
}

#[apply(every_catalog)]
async fn an_id_is_free_however_its_job_was_lost(fixture: Clocked) {
    fixture.set("dedupe_for=1d").await;
    let send = async |lifetime| {
        let sent = fixture.queue.send("a").unique().expires_in(lifetime).await.expect("a send");
        assert_eq!(sent.outcome, Created);
    };
    send(secs(3600)).await;
    fixture.queue.cancel_unique("a").await?;
    send(secs(3600)).await;
    fixture.queue.purge(&Filter::all()).await?;
    send(ms(1)).await;
    fixture.at(1);
    send(secs(3600)).await;
    for _ in 0..5 {
        fixture.take("a").await;
        fixture.clock.advance(secs(30));
    }
    assert_eq!(fixture.counts().await, [0, 0, 0, 2, 0]);
    send(secs(3600)).await;
    assert_eq!(fixture.drain().await, "a");
}
