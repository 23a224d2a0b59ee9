//! The kit for users' tests.

use crate::prelude::*;
use duely::testing::Harness;
use std::panic::{AssertUnwindSafe, catch_unwind};

async fn running(listeners: impl IntoIterator<Item = Listener>) -> Result<(Harness, Queue<u32>)> {
    let mut test = Harness::new().await?;
    let duely = test.duely().clone();
    test.start(listeners.into_iter().fold(duely.worker(), Worker::listen)).await?;
    Ok((test, duely.queue("jobs")))
}

#[tokio::test]
async fn advancing_plays_out_retries_and_schedules() -> anyhow::Result<()> {
    let failing = Listener::new("jobs", async |_: Job<u32>| Err("no")).backoff("1h").attempts(3);
    let ticking = Listener::new("ticks", async |_: Job<()>| {}).every(secs(600));
    let (mut test, queue) = running([failing, ticking]).await?;
    let start = test.clock().now();
    queue.send(1).await?;
    assert_eq!(test.advance(secs(7199)).await?, 2 + 11);
    assert_eq!(test.advance(secs(1)).await?, 1 + 1);
    assert_eq!((queue.stats().await?.dead, test.clock().now()), (1, start + secs(7200)));
    Ok(())
}

#[tokio::test]
async fn a_thousand_attempts_wait_no_longer_than_the_backoffs_cap() -> anyhow::Result<()> {
    let failing = Listener::new("jobs", async |_: Job<u32>| Err("no")).attempts(1000);
    let (mut test, queue) = running([failing]).await?;
    queue.send(1).await?;
    assert_eq!(test.advance(secs(3600) * 1000).await?, 1000);
    assert_eq!(queue.stats().await?.dead, 1);
    Ok(())
}

#[tokio::test]
async fn jobs_that_handlers_send_run_in_the_same_round() -> anyhow::Result<()> {
    let pass = |from, to: &'static str| {
        Listener::new(from, move |job: Job<u32>| async move {
            if let Some(left) = job.payload().checked_sub(1) {
                job.duely().queue::<u32>(to).send(left).await?;
            }
            anyhow::Ok(())
        })
    };
    let (mut test, queue) = running([pass("jobs", "back"), pass("back", "jobs")]).await?;
    queue.send(9).await?;
    assert_eq!(test.run_due().await?, 10);
    assert_eq!(payloads(&test.sent(&queue)), "9 7 5 3 1");
    Ok(())
}

#[tokio::test]
async fn a_listener_that_has_ended_does_not_hold_up_the_clock() -> anyhow::Result<()> {
    let once = Listener::new("jobs", async |_: Job<u32>| {}).stop_after(1);
    let (mut test, queue) = running([once]).await?;
    queue.send_all([1, 2].map(NewJob::new)).await?;
    assert_eq!(test.advance(Duration::MAX).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_failed_assertion_prints_what_was_sent() -> anyhow::Result<()> {
    let test = Harness::new().await?;
    let mail = test.duely().queue::<String>("mail");
    mail.send("welcome").id("w1").await?;
    let checks: [&dyn Fn(); 2] =
        [&|| drop(test.assert_sent(&mail, "goodbye")), &|| test.assert_nothing_sent(&mail)];
    for check in checks {
        let panic = catch_unwind(AssertUnwindSafe(check)).expect_err("it must fail");
        let text = panic.downcast::<String>().expect("a message");
        assert!(["`mail`", "w1", "welcome"].iter().all(|word| text.contains(word)), "{text}");
    }
    Ok(())
}

#[tokio::test]
async fn the_clock_stops_in_the_year_9999() -> anyhow::Result<()> {
    let (mut test, queue) = running([Listener::new("jobs", async |_: Job<u32>| {})]).await?;
    queue.send(1).after(secs(7000 * 365 * 86_400)).await?;
    test.clock().advance(Duration::MAX);
    let end = test.clock().now();
    assert!(jiff::Timestamp::try_from(end)?.to_string().starts_with("9999-12-30"));
    test.clock().set(end + secs(1 << 50));
    assert_eq!((test.run_due().await?, test.clock().now()), (1, end));
    Ok(())
}
