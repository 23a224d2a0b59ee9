//! Messages whose `x-duely-id` is taken.

use super::{App, BROKER, Sent, YEAR, header, message, text};
use crate::rig::assert_says;
use duely::{Duely, JobState, Settings};
use duely_testbed::{Redis, eventually};
use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;
use std::collections::HashMap;
use std::time::Duration;

/// Consumes 200 messages, and publishes each again as it came until it has been seen five times.
async fn retry_each_at_once(app: App) {
    let _relay = app.relay().await;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let queue = app.name.as_str().into();
    let consuming = app.channel.basic_consume(queue, "".into(), no_ack, Default::default());
    let mut consumer = consuming.await.unwrap();
    app.publish((0..200).map(|n| message(n).id(n).delay(n % 3))).await;

    let mut seen = HashMap::new();
    for _ in 0..200 * 5 {
        let next = tokio::time::timeout(Duration::from_mins(2), consumer.next()).await;
        let got = next.expect("no retry is lost").unwrap().unwrap();
        let times = seen.entry(got.data.clone()).or_insert(0);
        *times += 1;
        if *times < 5 {
            let from = app.from.as_str().into();
            let key = got.routing_key.clone();
            let retry = app.channel.basic_publish(
                from,
                key,
                Default::default(),
                &got.data,
                got.properties.clone(),
            );
            retry.await.unwrap();
        }
    }
    assert!(seen.values().all(|&times| times == 5), "{seen:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_consumer_that_retries_with_the_headers_it_received_loses_nothing() {
    retry_each_at_once(App::new("retries").await).await;
    let redis = Redis::start();
    let duely = Duely::connect(redis.url()).await.unwrap();
    retry_each_at_once(App::on(&BROKER, duely, "retries-redis").await).await;
}

#[tokio::test]
async fn a_message_waits_for_the_job_that_is_running_under_its_id() {
    let app = App::new("running").await;
    app.held.set(Settings::new().setting("lease", "10m")).await.unwrap();
    app.held.send(&b"same"[..]).id("7").header("amqp-routing-key", "order.created").await.unwrap();
    // As another server does while it publishes the job.
    let claimed = app.held.claim(1, Duration::ZERO).await.unwrap();
    let _relay = app.relay().await;
    app.publish([message("same").id(7).delay(YEAR)]).await;
    let inbox = "duely.relay.running.delayed";
    eventually("the relay has it", async || app.waiting_in(inbox).await == 0).await;
    // Time enough to drop it, if the relay were going to.
    tokio::time::sleep(Duration::from_millis(300)).await;

    app.held.settle([(&claimed[0].token, duely::Settle::Done)]).await.unwrap();
    assert_eq!(app.jobs(JobState::Scheduled, 1).await[0].id, "7");
}

#[tokio::test]
async fn a_repeat_is_dropped_and_a_different_message_is_kept_with_the_reason() {
    let app = App::new("clash").await;
    let _relay = app.relay().await;
    let first = message("first").id(7).delay(YEAR);
    let mut repeat = first.clone();
    repeat.properties = repeat.properties.with_message_id("another".into());
    let different = [
        Sent { body: b"second".into(), ..first.clone() },
        Sent { key: "order.remind", ..first.clone() },
        first.clone().delay(2 * YEAR),
        first.clone().header("action", text("close")),
    ];
    app.publish([first, repeat].into_iter().chain(different.clone())).await;

    let kept = app.refused(different.len()).await;
    for (sent, kept) in different.iter().zip(&kept) {
        assert!(kept.data == sent.body && kept.properties.message_id().is_none());
        assert_says(header(kept, "x-duely-reason"), "a different message with the id \"7\"");
    }
    assert_eq!(app.jobs(JobState::Scheduled, 1).await[0].payload, "first");
}

#[tokio::test]
async fn an_id_that_dedupe_for_still_takes_is_no_silent_loss() {
    let app = App::new("spent").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().setting("dedupe_for", "1h")).await.unwrap();
    app.publish([message("once").id(7)]).await;
    assert_eq!(app.receive(1).await, ["once"]);
    app.publish([message("again").id(7), message("behind")]).await;
    assert_says(header(&app.refused(1).await[0], "x-duely-reason"), "`dedupe_for`");
}

#[tokio::test]
async fn a_batch_that_fills_the_queue_hides_no_clash_and_doubles_nothing() {
    let app = App::new("filling").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().capacity(3).setting("paused", true)).await.unwrap();
    let first = [message("later").id("x").delay(YEAR), message("clash").id("x").delay(YEAR)];
    app.publish(first.into_iter().chain((0..12).map(|n| message(n).id(n)))).await;
    app.jobs(JobState::Ready, 2).await;
    assert_eq!(app.refused(1).await[0].data, b"clash");
    app.held.resume().await.unwrap();
    assert_eq!(app.receive(12).await, (0..12).map(|n| n.to_string()).collect::<Vec<_>>());
}
