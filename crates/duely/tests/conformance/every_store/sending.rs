//! Accepted means kept, never early, and the payload as it was sent.

use crate::prelude::*;
use futures_util::{FutureExt, future::try_join_all};
use std::collections::{BTreeMap, BTreeSet};

#[apply(every_store)]
async fn a_job_arrives_with_all_that_it_was_sent_with(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    let sent = fixture.queue.send("你好").id("订单 7/a").header("trace", "ü=1").await?;
    assert_eq!((sent.id.as_str(), sent.outcome), ("订单 7/a", Outcome::Created));

    let run = probe.next().await;
    assert_eq!((run.payload().as_str(), run.id(), run.queue()), ("你好", "订单 7/a", "jobs"));
    assert_eq!((run.attempt(), run.key(), run.header("trace")), (1, None, Some("ü=1")));
    assert_eq!(run.due(), sent.due);
    assert!(run.sent_at() <= run.began);
}

#[apply(every_store)]
async fn no_job_starts_before_its_time(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    let start = SystemTime::now();
    let mut earliest = BTreeMap::new();
    for step in 0..50 {
        let delay = Duration::from_micros(step * 7_321);
        let before = SystemTime::now();
        earliest.insert(fixture.queue.send("after").after(delay).await?.id, before + delay);
        earliest.insert(fixture.queue.send("at").at(start + delay).await?.id, start + delay);
    }
    for _ in 0..100 {
        let run = probe.next().await;
        assert!(run.began >= earliest.remove(run.id()).expect("one run each"), "{:?}", *run);
        assert!(run.began >= run.due());
    }
}

#[apply(every_store)]
async fn a_short_delay_does_not_wait_behind_a_long_one(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    for (name, delay) in [("long", secs(3600)), ("middle", ms(200)), ("short", ms(50))] {
        fixture.queue.send(name).after(delay).await?;
    }
    assert_eq!(probe.finish(2).await, "middle short");
    probe.stop().await;
}

#[apply(every_store)]
async fn a_worker_that_only_consumes_runs_what_is_overdue(fixture: Fixture) {
    let producer = fixture.elsewhere().await;
    producer.queue.send_all(["a", "b"].map(|it| NewJob::new(it).after(ms(30)))).await?;
    producer.queue.send("past").at(SystemTime::UNIX_EPOCH).await?;
    drop(producer);
    tokio::time::sleep(ms(60)).await;
    assert_eq!(fixture.listen(|it| it).await.finish(3).await, "a b past");
}

#[apply(every_store)]
async fn the_queues_delay_holds_for_a_send_that_names_no_time(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.delay(ms(200))).await;
    let before = SystemTime::now();
    fixture.send("a").await;
    assert!(probe.next().await.began >= before + ms(200));
}

#[apply(every_store)]
async fn payload_bytes_never_change(fixture: Fixture) {
    let raw = fixture.duely.queue::<Bytes>("jobs");
    let wait = secs(120);
    let largest: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    for payload in [Vec::new(), b"\0\xff\r\n".into(), br#"{ "a": 1.0 }"#.into(), largest] {
        raw.send(&payload[..]).await?;
        assert!(raw.claim(1, wait).await?[0].job.payload == payload);
    }
    fixture.queue.send("plain \"text\"").await?;
    assert_eq!(raw.claim(1, wait).await?[0].job.payload, "plain \"text\"");
    fixture.duely.queue::<(u64, String)>("jobs").send((u64::MAX, "é".to_owned())).await?;
    assert_eq!(raw.claim(1, wait).await?[0].job.payload, r#"[18446744073709551615,"é"]"#);
}

#[apply(every_store)]
async fn bulk_and_concurrent_sends_each_run_once_under_their_own_id(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    let mut sent = fixture.queue.send_all((0..2500).map(|n| NewJob::new(n.to_string()))).await?;
    let singles = (2500..2700).map(|n| fixture.queue.send(n.to_string()).into_future());
    sent.extend(try_join_all(singles).await?);

    let mut seen = BTreeSet::new();
    for _ in 0..sent.len() {
        let run = probe.next().await;
        assert_eq!(run.id(), sent[run.payload().parse::<usize>()?].id);
        assert!(seen.insert(run.id().to_owned()));
    }
    probe.stop().await;
}

#[apply(every_store)]
async fn a_dropped_send_strands_no_other(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    for _ in 0..20 {
        fixture.queue.send("dropped").into_future().now_or_never();
        fixture.queue.send("awaited").await?;
    }
    let mut awaited = 0;
    while awaited < 20 {
        awaited += u32::from(probe.next().await.payload() == "awaited");
    }
}

/// Drops `future` when it has been woken this often, if it lasts that long.
async fn drop_after(mut wakes: u32, future: impl IntoFuture) {
    let mut future = std::pin::pin!(future.into_future());
    std::future::poll_fn(|context| {
        if future.as_mut().poll(context).is_ready() || wakes == 0 {
            return std::task::Poll::Ready(());
        }
        wakes -= 1;
        std::task::Poll::Pending
    })
    .await;
}

#[apply(every_store)]
async fn a_send_dropped_at_any_await_is_stored_at_most_once_and_harms_no_other(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    for wakes in 0..6 {
        // A listener's new handle has the most steps, as it declares first.
        let queue =
            Listener::new("jobs", |_: Job<String>| async {}).queue::<String>(&fixture.duely);
        drop_after(wakes, queue.send(format!("one {wakes}"))).await;
        drop_after(wakes, queue.send_all([NewJob::new(format!("all {wakes}"))])).await;
        queue.send(format!("awaited {wakes}")).await?;
    }
    let mut seen = BTreeSet::<String>::new();
    while seen.iter().filter(|payload| payload.starts_with("awaited")).count() < 6 {
        assert!(seen.insert(probe.next().await.payload().clone()), "a repeat after {seen:?}");
    }
}

#[apply(every_store)]
async fn namespaces_and_queues_share_nothing(fixture: Fixture) {
    let neighbour = Fixture::open(&format!("{}-b", fixture.url)).await;
    neighbour.send("other-namespace").await;
    fixture.duely.queue::<String>("jobs:提醒").send("other-queue").await?;
    fixture.send("ours").await;

    let mut ours = fixture.listen(|it| it).await;
    assert_eq!(ours.finish(1).await, "ours");
    assert_eq!(neighbour.listen(|it| it).await.finish(1).await, "other-namespace");
    let mut other = Probe::start(fixture.duely.worker(), "jobs:提醒", |it| it).await;
    assert_eq!(other.finish(1).await, "other-queue");
    ours.stop().await;
}

#[apply(every_store)]
async fn input_past_a_limit_is_refused_by_name_and_stores_nothing(fixture: Fixture) {
    use ErrorKind::{Invalid, TooLarge};
    let send = || fixture.queue.send("x");
    let long = |size| "x".repeat(size);
    refused(fixture.queue.send(long((1 << 20) + 1)).await, TooLarge, &["payload", "1048577"]);
    refused(send().id(long(257)).await, TooLarge, &["id", "257", "256"]);
    refused(send().key(long(257)).await, TooLarge, &["key", "257", "256"]);
    refused(send().header("h", long(8192)).await, TooLarge, &["headers", "8193"]);
    refused(send().header("Duely-Key", "k").await, Invalid, &["Duely-Key", "reserved"]);
    refused(send().after(Duration::MAX).await, Invalid, &["9999"]);
    refused(send().at(SystemTime::UNIX_EPOCH + secs(1 << 38)).await, Invalid, &["9999"]);
    refused(send().id("").await, Invalid, &["id", "empty"]);
    refused(send().replace().await, Invalid, &["`replace` needs an id"]);
    for name in ["", "a/b", "a b", "{a}", &long(101)] {
        refused(fixture.duely.queue::<String>(name).send("x").await, Invalid, &["queue"]);
        refused(fixture.duely.topic::<String>(name).publish("x").await, Invalid, &["topic"]);
    }
    let jobs = [NewJob::new("good"), NewJob::new("bad").id("")];
    assert_eq!(refused(fixture.queue.send_all(jobs).await, Invalid, &["job 2"]).stored(), 0);

    let mut probe = fixture.listen(|it| it).await;
    fixture.send("last").await;
    assert_eq!(probe.finish(1).await, "last");
    probe.stop().await;
}

#[apply(every_store)]
async fn the_payload_limit_can_be_raised(fixture: Fixture) {
    let roomy = Fixture::open(&format!("{}&max_payload=3000000", fixture.url)).await;
    roomy.queue.send("x".repeat(3_000_000)).await?;
    assert_eq!(roomy.listen(|it| it).await.next().await.payload().len(), 3_000_000);
}
