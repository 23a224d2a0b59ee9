//! Bounded queues refuse or wait, and drop nothing.

use crate::prelude::*;
use ErrorKind::Full;
use futures_util::TryStreamExt;
use jiff::tz::TimeZone;

#[apply(every_catalog)]
async fn capacity_counts_every_unfinished_job(fixture: Clocked) {
    fixture.set("capacity=3").await;
    fixture.send("running").await;
    let running = fixture.take("running").await;
    fixture.send("ready").await;
    fixture.queue.send("scheduled").id("x").after(secs(1)).await?;
    refused(fixture.queue.send("more").await, Full, &["jobs", "capacity"]);
    assert_eq!(fixture.queue.send("same").id("x").await?.outcome, Outcome::Kept);
    assert_eq!(fixture.queue.send("new").id("x").replace().await?.outcome, Outcome::Replaced);

    fixture.settle(&running, Settle::Dead("no".into())).await;
    fixture.send("more").await;
    assert_eq!(fixture.drain().await, "ready new more");
}

#[apply(every_catalog)]
async fn a_full_key_refuses_only_its_own_sends(fixture: Clocked) {
    fixture.set("key_capacity=1").await;
    let sends = [("a", "k"), ("b", "k"), ("c", "other")];
    let sends = sends.map(|(payload, key)| fixture.queue.send(payload).key(key).into_future());
    let mut results = futures_util::future::join_all(sends).await;
    refused(results.remove(1), Full, &["\"k\"", "key_capacity"]);
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(fixture.drain().await, "a c");
}

#[apply(every_catalog)]
async fn a_bulk_send_stops_at_the_first_refusal_and_counts_those_before(fixture: Clocked) {
    fixture.set("capacity=1500").await;
    let sent = fixture.queue.send_all((0..2000).map(|n| NewJob::new(n.to_string()))).await;
    assert_eq!(refused(sent, Full, &["capacity"]).stored(), 1500);
    assert!(fixture.drain().await.split(' ').eq((0..1500).map(|n| n.to_string())));
}

#[apply(every_catalog)]
async fn a_sender_waits_for_room_up_to_its_limit(fixture: Fixture) {
    fixture.set("capacity=1").await;
    fixture.send("a").await;
    let began = std::time::Instant::now();
    refused(fixture.queue.send("b").wait_for_room(ms(100)).await, Full, &["capacity"]);
    assert!(began.elapsed() >= ms(100));
    assert_eq!(fixture.counts().await, [0, 1, 0, 0, 0]);
}

#[apply(every_catalog)]
async fn waiting_senders_get_the_room_that_a_worker_makes(fixture: Fixture) {
    let producer = fixture.elsewhere().await;
    let mut probe = fixture.listen(|it| it.key_capacity(2)).await;
    let bulk = (0..30).map(|n| NewJob::new(n.to_string()).key("k").wait_for_room(Duration::MAX));
    let bulk = tokio::spawn(producer.queue.send_all(bulk));
    for n in 0..30 {
        assert_eq!(*probe.next().await.payload(), n.to_string());
        assert!(fixture.counts().await.iter().sum::<u64>() <= 2);
    }
    assert_eq!(bulk.await??.len(), 30);

    let single = |_| producer.queue.send("x").key("k").wait_for_room(secs(120)).into_future();
    let singles = futures_util::future::try_join_all((0..8).map(single));
    let (sent, ran) = tokio::join!(singles, probe.finish(8));
    assert_eq!((sent?.len(), ran.as_str()), (8, "x x x x x x x x"));
}

#[apply(every_catalog)]
async fn an_export_arrives_whole_in_a_full_queue_and_a_new_row_does_not(fixture: Clocked) {
    fixture.send_to("k", "a b c").await;
    let lines: Vec<_> = fixture.queue.export(&Filter::all()).try_collect().await?;
    let new = fixture.with_queue("moved");
    new.set("capacity=2 key_capacity=1").await;
    let queue = new.duely.queue("moved");
    let import = async |rows: &[u8]| queue.import(rows, &TimeZone::UTC, |_| {}).await;
    assert_eq!(import(&lines.concat()).await?.created, 3);
    refused(import(br#"{"payload": "d"}"#).await, ErrorKind::Full, &["capacity"]);
    assert_eq!(new.drain().await, "a b c");
}

#[apply(every_catalog)]
async fn expiry_makes_room(fixture: Clocked) {
    fixture.set("capacity=1").await;
    fixture.queue.send("stale").expires_in(ms(5)).await?;
    fixture.at(5).send("fresh").await;
    assert_eq!(fixture.counts().await, [0, 1, 0, 1, 0]);
}

#[apply(every_catalog)]
async fn a_publish_names_the_queue_that_lacks_its_copy_and_can_be_finished(fixture: Clocked) {
    let news = fixture.duely.topic::<String>("news");
    news.bind("jobs").await?;
    news.bind("roomy").await?;
    fixture.set("capacity=1").await;
    fixture.send("a").await;
    let error = refused(news.publish("b").id("n1").await, Full, &["jobs", "n1"]);
    assert!(!error.to_string().contains("roomy"));

    fixture.drain().await;
    let copies = news.publish("b").id("n1").await?.queues;
    assert_eq!(
        [copies["jobs"].outcome, copies["roomy"].outcome],
        [Outcome::Created, Outcome::Kept]
    );
}
