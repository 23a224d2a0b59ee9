//! Connections that break.

use crate::prelude::*;
use duely_testbed::{Proxy, Redis};

/// One namespace, reached both directly and through a proxy.
struct Net {
    direct: Fixture,
    proxied: Fixture,
    proxy: Proxy,
    _server: Redis,
}

impl Net {
    async fn new() -> Self {
        let server = Redis::start();
        let proxy = Proxy::start(server.port());
        let proxied = Fixture::open(&format!("redis://127.0.0.1:{}", proxy.port())).await;
        Self { direct: Fixture::open(&server.url()).await, proxied, proxy, _server: server }
    }
}

#[tokio::test]
async fn a_worker_outlasts_an_outage_and_settles_what_it_finished_meanwhile() {
    let net = Net::new().await;
    let mut probe = net.proxied.listen(|it| it.lease(secs(3600))).await;
    net.direct.send("before").await;
    let run = probe.next().await;
    net.proxy.refuse(true);
    net.proxy.cut();
    drop(run);
    net.direct.send("during").await;
    tokio::time::sleep(ms(200)).await;
    net.proxy.refuse(false);

    assert_eq!(probe.finish(1).await, "during");
    net.direct.until_idle().await;
    probe.stop().await;
}

#[tokio::test]
async fn a_worker_notices_a_half_open_connection() {
    let net = Net::new().await;
    let mut probe = net.proxied.listen(|it| it).await;
    net.proxy.black_hole();
    net.direct.send("a").await;
    assert_eq!(probe.finish(1).await, "a");
}

#[tokio::test]
async fn a_job_that_takes_long_to_cross_the_network_is_not_taken_for_silence() -> anyhow::Result<()>
{
    let net = Net::new().await;
    net.direct.queue.send("x".repeat(1_000_000)).await?;
    // Eight seconds, where five of silence end a connection.
    net.proxy.throttle(125_000);
    let jobs = net.proxied.queue.claim(1, Duration::ZERO).await?;
    assert_eq!(jobs[0].job.payload.len(), 1_000_000);
    Ok(())
}

#[tokio::test]
async fn jobs_claimed_by_a_worker_that_hears_nothing_reach_another() -> anyhow::Result<()> {
    let net = Net::new().await;
    let mut deaf = net.proxied.listen(|it| it.lease(secs(1))).await;
    net.direct.queue.send_all((0..20).map(|_| NewJob::new("a").after(ms(300)))).await?;
    net.direct.send("first").await;
    let first = deaf.next().await;
    net.proxy.refuse(true);
    net.proxy.drop_replies();

    // It cannot renew, so it must stop its handler unasked.
    first.cancelled().await;
    let mut healthy = net.direct.listen(Listener::guest).await;
    assert_eq!(healthy.finish(21).await, format!("{}first", "a ".repeat(20)));
    net.direct.until_idle().await;
    Ok(())
}

#[tokio::test]
async fn a_send_whose_reply_is_lost_is_uncertain_and_is_not_repeated() {
    let net = Net::new().await;
    net.proxied.send("first").await;
    net.proxy.drop_replies();
    let cut = async {
        net.direct.until("the send has arrived", |counts| counts.ready == 2).await;
        net.proxy.cut();
    };
    let (sent, ()) = tokio::join!(net.proxied.queue.send("second").into_future(), cut);
    refused(sent, ErrorKind::Uncertain, &["may or may not"]);

    net.proxied.send("third").await;
    assert_eq!(net.direct.counts().await, [0, 3, 0, 0, 0]);
}

#[tokio::test]
async fn a_settle_whose_reply_is_lost_counts_once() -> anyhow::Result<()> {
    let net = Net::new().await;
    let mut probe = net.proxied.listen(|it| it.backoff("1h")).await;
    net.direct.queue.send("a").id("a").await?;
    let run = probe.next().await;
    net.proxy.drop_replies();
    run.fail();
    net.direct.until("the failure has arrived", |counts| counts.scheduled == 1).await;
    net.proxy.cut();

    net.direct.send("b").await;
    assert_eq!(probe.finish(1).await, "b");
    let job = net.direct.job("a").await;
    assert_eq!((job.attempt, job.errors.len()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_send_that_never_left_is_unavailable() {
    let net = Net::new().await;
    net.proxy.refuse(true);
    net.proxy.cut();
    eventually("the client knows", async || net.proxied.queue.stats().await.is_err()).await;
    refused(net.proxied.queue.send("a").await, ErrorKind::Unavailable, &[]);
    assert_eq!(net.direct.counts().await, [0; 5]);
}

#[tokio::test]
async fn a_worker_that_starts_during_an_outage_waits_and_can_be_stopped() -> anyhow::Result<()> {
    let net = Net::new().await;
    net.direct.send("a").await;
    net.proxy.refuse(true);
    net.proxy.cut();
    let idle = Listener::new("jobs", async |_: Job<String>| {});
    net.proxied.duely.worker().listen(idle).run_until(tokio::time::sleep(ms(100))).await?;

    let mend = async {
        tokio::time::sleep(ms(100)).await;
        net.proxy.refuse(false);
    };
    let (mut probe, ()) = tokio::join!(net.proxied.listen(|it| it), mend);
    assert_eq!(probe.finish(1).await, "a");
    Ok(())
}

#[tokio::test]
async fn calls_return_though_a_schedule_ticks_faster_than_the_store_answers() -> anyhow::Result<()>
{
    let net = Net::new().await;
    net.direct.queue.schedule("beat", Schedule::every(ms(1))).await?;
    net.direct.queue.pause().await?;
    net.proxy.delay(ms(5));
    let queue = &net.proxied.queue;
    let limit = secs(120);
    assert_eq!(tokio::time::timeout(limit, queue.tick()).await??, Some(Duration::ZERO));
    assert!(tokio::time::timeout(limit, queue.claim(1, ms(50))).await??.is_empty());
    assert!(queue.stats().await?.ready >= 2);
    Ok(())
}
