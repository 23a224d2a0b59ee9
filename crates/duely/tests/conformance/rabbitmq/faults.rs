//! A broker that crashes, blocks or cannot be reached loses nothing.

use super::*;
use duely_testbed::Proxy;
use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

/// Runs a test that has a broker to itself. They take turns on one, as a start is costly.
fn alone(test: impl AsyncFnOnce(&RabbitMq, Fixture) -> anyhow::Result<()>) {
    static BROKER: LazyLock<Mutex<RabbitMq>> = LazyLock::new(|| Mutex::new(RabbitMq::start()));
    let broker = BROKER.lock().unwrap_or_else(PoisonError::into_inner);
    crate::fixture::run(async {
        test(&broker, Fixture::open(&Namespace::on(&broker.url()).url).await).await
    });
}

async fn through_proxy(fixture: &Fixture, options: &str) -> (Proxy, Fixture) {
    let proxy = Proxy::start(SHARED.broker.port());
    let [direct, proxied] = [SHARED.broker.port(), proxy.port()].map(|port| format!(":{port}"));
    (proxy, Fixture::open(&(fixture.url.replace(&direct, &proxied) + options)).await)
}

#[test]
fn every_confirmed_job_arrives_after_the_broker_is_killed_mid_delay() {
    alone(async |broker, fixture| {
        let mut probe = fixture.listen(|it| it.delay(ms(700)).concurrency(100)).await;
        let mut missing = HashSet::new();
        // By the end, jobs are at every stage: on a rung, between two, at the foot and ready.
        for n in 0..300 {
            let sending = fixture.queue.send("x");
            let sent =
                if n % 2 == 0 { sending.await } else { sending.after(ms(n * 37 % 3000)).await };
            missing.insert(sent?.id);
            tokio::time::sleep(ms(3)).await;
        }
        broker.kill();
        let error = fixture.queue.send("refused").await.expect_err("the broker is down");
        assert!(matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Uncertain), "{error:?}");
        broker.restart();
        while !missing.is_empty() {
            let run = probe.next().await;
            assert!(run.began >= run.due());
            missing.remove(run.id());
        }
        Ok(())
    });
}

#[test]
fn a_memory_alarm_refuses_sends_while_workers_drain() {
    alone(async |broker, fixture| {
        let mut probe = fixture.listen(|it| it.concurrency(1).backoff("1ms")).await;
        fixture.send("fails b c").await;
        let first = probe.next().await;
        broker.ctl(&["set_vm_memory_high_watermark", "absolute", "1"]);
        let other = fixture.duely.queue::<String>("other");
        let full = |error: Error| error.kind() == ErrorKind::Full;
        eventually("sends are refused", async || other.send("x").await.is_err_and(full)).await;
        refused(other.send("x").await, ErrorKind::Full, &["memory or disk"]);
        first.fail();
        assert_eq!(probe.finish(2).await, "b c");

        broker.ctl(&["set_vm_memory_high_watermark", "0.6"]);
        assert_eq!(probe.next().await.attempt(), 2);
        eventually("sends are taken", async || other.send("x").await.is_ok()).await;
        Ok(())
    });
}

#[test]
fn an_alarm_is_named_by_doctor_and_costs_no_dead_job() {
    alone(async |broker, fixture| {
        broker.set_policy(
            &format!("duely/{}/", fixture.duely.namespace()),
            r#"{"delivery-limit":2}"#,
        );
        bury(&fixture, 3).await?;
        broker.ctl(&["set_vm_memory_high_watermark", "absolute", "1"]);
        let is_named =
            async || findings(&fixture, "broker").await[0].found.contains("memory or disk");
        eventually("doctor names the alarm", is_named).await;
        let mut listings = Vec::new();
        for _ in 0..5 {
            listings.push(fixture.elsewhere().await.queue.list(&dead(), None, 10).await);
        }
        broker.ctl(&["set_vm_memory_high_watermark", "0.6"]);

        for listing in listings {
            refused(listing, ErrorKind::Full, &["memory or disk"]);
        }
        let list = async || fixture.queue.list(&dead(), None, 10).await;
        eventually("the alarm has ended", async || list().await.is_ok()).await;
        assert_eq!(list().await?.jobs.len(), 3);
        Ok(())
    });
}

#[test]
fn the_brokers_consumer_timeout_ends_neither_a_delay_nor_the_worker() {
    alone(async |broker, fixture| {
        let set = |timeout: u64, tick: u64| {
            let both =
                format!("[{{consumer_timeout, {timeout}}}, {{channel_tick_interval, {tick}}}]");
            broker.ctl(&["eval", &format!("application:set_env([{{rabbit, {both}}}]).")]);
        };
        set(2000, 200);
        let mut probe = fixture.listen(|it| it).await;
        fixture.queue.send("a").after(secs(4)).await?;
        let held = probe.next().await;
        assert!(held.began >= held.due());
        held.cancelled().await;
        set(1_800_000, 60_000);
        drop(held);
        assert_eq!(probe.next().await.attempt(), 1);
        Ok(())
    });
}

#[apply(on_broker)]
async fn a_lost_channel_stops_the_handler_and_the_worker_never_gives_up(fixture: Fixture) {
    let (proxy, far) = through_proxy(&fixture, "").await;
    let mut probe = far.listen(|it| it).await;
    fixture.send("held").await;
    let held = probe.next().await;
    proxy.refuse(true);
    proxy.cut();
    held.cancelled().await;
    drop(held);
    for _ in 0..20 {
        refused(far.queue.stats().await, ErrorKind::Unavailable, &["cannot reach RabbitMQ"]);
    }
    fixture.queue.send("later").after(ms(400)).await?;
    proxy.refuse(false);
    assert_eq!(probe.finish(2).await, "held later");
}

#[apply(on_broker)]
async fn a_silent_connection_is_noticed_and_replaced(fixture: Fixture) {
    let (proxy, far) = through_proxy(&fixture, "&heartbeat=2").await;
    let mut probe = far.listen(|it| it).await;
    far.send("before").await;
    probe.finish(1).await;
    proxy.black_hole();
    refused(far.queue.send("unheard").await, ErrorKind::Uncertain, &["may or may not"]);
    fixture.queue.send("after").after(ms(400)).await?;
    while probe.finish(1).await != "after" {}
}
