//! Servers that restart, forget, stall or hold a newer format.

use crate::prelude::*;
use duely_testbed::Redis;

#[tokio::test]
async fn jobs_and_workers_outlive_a_restart() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    let mut probe = fixture.listen(|it| it.lease(secs(2))).await;
    fixture.queue.send("before").id("before").after(secs(3600)).await?;
    server.restart();

    eventually("the client is back", async || fixture.queue.stats().await.is_ok()).await;
    fixture.queue.reschedule("before", ms(1)).await?;
    fixture.send("after").await;
    assert_eq!(probe.finish(2).await, "after before");
    Ok(())
}

#[tokio::test]
async fn a_worker_declares_its_queue_again_after_a_wipe() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    let fixture = Fixture::open(&server.url()).await;
    let mut limited = fixture.listen(|it| it.rate("5/1s").every(secs(3600))).await;
    let mut bound = Probe::start(fixture.duely.worker(), "bound", |it| it.topic("news")).await;
    let settings = fixture.queue.settings().await?;
    fixture.send("lost").await;
    let lost = limited.next().await;
    server.restart();

    lost.cancelled().await;
    eventually("the settings are back", async || {
        fixture.queue.settings().await.is_ok_and(|it| it == settings)
    })
    .await;
    assert_eq!(fixture.queue.schedules().await?.len(), 1);
    let news = fixture.duely.topic::<String>("news");
    eventually("the binding is back", async || news.publish("news").await.is_ok()).await;
    fixture.send("after").await;
    assert_eq!([limited.finish(1).await, bound.finish(1).await], ["after", "news"]);
    assert_eq!(fixture.duely.queues().await?, ["bound", "jobs"]);
    Ok(())
}

#[tokio::test]
async fn no_send_or_claim_after_a_wipe_escapes_the_limits_that_its_process_declared()
-> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    let fixture = Fixture::open(&server.url()).await;
    fixture.queue.declare(Settings::new().capacity(3).rate("2/1h")).await?;

    server.run::<()>("FLUSHALL", "SYNC");
    let sending = fixture.queue.send_all(["a", "b", "c", "d"].map(NewJob::new));
    assert_eq!(refused(sending.await, ErrorKind::Full, &["capacity"]).stored(), 3);

    server.run::<()>("FLUSHALL", "SYNC");
    fixture.elsewhere().await.send("a b c").await;
    assert_eq!(fixture.queue.claim(10, Duration::ZERO).await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn shutdown_ends_though_the_store_is_stopped_and_the_job_runs_later() {
    for stop in [Redis::kill, Redis::freeze] {
        let server = Redis::start();
        let fixture = Fixture::open(&server.url()).await;
        let worker = fixture.duely.worker().grace(ms(100));
        let mut probe = Probe::start(worker, "jobs", |it| it.lease(secs(1))).await;
        fixture.send("a").await;
        let _run = probe.next().await;
        stop(&server);
        probe.stop().await;

        server.restart();
        let run = fixture.elsewhere().await.listen(|it| it).await.next().await;
        assert_eq!((run.payload().as_str(), run.attempt()), ("a", 1));
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let server = Redis::start();
    server.run::<()>("SET", ("duely:{default}:format", 99));
    refused(Duely::connect(server.url()).await, ErrorKind::Store, &["format 99", "upgrade"]);
}
