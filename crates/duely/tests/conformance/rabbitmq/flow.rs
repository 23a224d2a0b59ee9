//! How jobs move through a broker that is well.

use super::*;

#[apply(on_broker)]
async fn a_job_climbs_the_same_rungs_on_each_retry_and_is_never_early(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.backoff("1400ms")).await;
    for size in [1, 100_000] {
        fixture.queue.send("x".repeat(size)).after(ms(1400)).await?;
    }
    for _ in 0..6 {
        let run = probe.next().await;
        assert!(run.began >= run.due() && run.due() >= run.sent_at() + ms(1400) * run.attempt());
        if run.attempt() < 3 {
            run.fail();
        }
    }
}

#[apply(on_broker)]
async fn a_busy_worker_leaves_the_backlog_to_others(fixture: Fixture) {
    fixture.queue.send_all((0..50).map(|n| NewJob::new(n.to_string()))).await?;
    let mut busy = fixture.listen(|it| it.concurrency(2)).await;
    let _held = [busy.next().await, busy.next().await];
    assert_eq!(fixture.queue.stats().await?.ready, 48);
    fixture.elsewhere().await.listen(|it| it).await.finish(48).await;
}

#[apply(on_broker)]
async fn jobs_fetched_for_a_worker_that_has_slowed_down_go_back_unharmed(fixture: Fixture) {
    let stalling = Listener::new("jobs", async |job: Job<u64>| {
        if *job.payload() >= 1000 {
            std::future::pending::<()>().await;
        }
    });
    fixture.duely.queue::<u64>("jobs").send_all((0..1500).map(NewJob::new)).await?;
    let _worker = fixture.work(stalling.concurrency(2)).await;
    fixture.until("only two are held", |counts| counts.ready == 498).await;
    let claimed = fixture.elsewhere().await.queue.claim(1000, secs(120)).await?;
    assert!(claimed.iter().all(|it| it.job.attempt == 1));
}

#[apply(on_broker)]
async fn a_deleted_queue_is_declared_again_and_holds_up_no_other(fixture: Fixture) {
    let stock = Stock::beside(&fixture).await?;
    let doomed = fixture.duely.queue::<String>("doomed");
    doomed.send_all((0..100).map(|_| NewJob::new("x").after(ms(400)))).await?;
    stock.delete("doomed").await;
    fixture.queue.send("behind").after(ms(400)).await?;
    let mut probe = fixture.listen(|it| it).await;
    assert_eq!(probe.finish(1).await, "behind");
    eventually("none is lost", async || doomed.stats().await.unwrap().ready >= 100).await;

    stock.delete("jobs").await;
    stock.delete("~ladder1/small").await;
    fixture.send("now").await;
    fixture.queue.send("soon").after(ms(400)).await?;
    while probe.finish(1).await != "soon" {}
}

#[apply(on_broker)]
async fn a_worker_follows_a_queue_that_is_deleted_and_at_once_made_again(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    let stock = Stock::beside(&fixture).await?;
    for round in ["1", "2", "3", "4", "5"] {
        fixture.send(round).await;
        while probe.finish(1).await != round {}
        stock.delete("jobs").await;
    }
}

#[apply(on_broker)]
async fn a_queue_that_cannot_be_used_keeps_its_jobs_and_holds_up_no_other(fixture: Fixture) {
    let stock = Stock::beside(&fixture).await?;
    let broken = fixture.duely.queue::<String>("broken");
    // More than the ladder's consumer takes at a time.
    let large = "x".repeat(20_000);
    broken.send_all((0..100).map(|_| NewJob::new(&large).after(ms(100)))).await?;
    fixture.queue.send(&large).after(ms(100)).await?;
    stock.delete("broken").await;
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    let mut classic = FieldTable::default();
    classic.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
    stock.channel.queue_declare(stock.name("broken"), durable, classic).await?;

    let process = fixture.elsewhere().await;
    let mut probe = process.listen(|it| it).await;
    probe.next().await;
    let sending = process.duely.queue::<String>("broken").send("x").await;
    refused(sending, ErrorKind::Store, &["broken", "inequivalent arg"]);
    stock.delete("broken").await;
    eventually("none is lost", async || broken.stats().await.unwrap().ready == 100).await;
}

#[apply(on_broker)]
async fn a_topic_copy_waits_for_its_own_queues_delay(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.topic("news").delay(ms(500))).await;
    let publisher = fixture.elsewhere().await;
    let before = SystemTime::now();
    let published = publisher.duely.topic::<String>("news").publish("a").await?;
    let run = probe.next().await;
    assert!(run.id() == published.id && run.began >= before + ms(500));
}

#[apply(on_broker)]
async fn a_worker_that_has_stopped_leaves_no_consumer_behind(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    let stock = Stock::beside(&fixture).await?;
    fixture.queue.send("a").after(ms(10)).await?;
    probe.finish(1).await;
    probe.stop().await;
    for queue in ["jobs", "~ladder1/small"] {
        eventually(queue, async || stock.look(queue).await.consumer_count() == 0).await;
    }
}

#[apply(on_broker)]
async fn tls_needs_a_certificate_that_it_can_trust(fixture: Fixture) {
    let url =
        format!("amqps://127.0.0.1:{}/?namespace={}", SHARED.tls_port, fixture.duely.namespace());
    refused(Duely::connect(&url).await, ErrorKind::Unavailable, &["certificate"]);
    let secure = Fixture::open(&format!("{url}&ca={}", SHARED.certificates.path("ca.pem"))).await;
    secure.queue.send("a").after(ms(10)).await?;
    assert_eq!(secure.listen(|it| it).await.finish(1).await, "a");
}

#[apply(on_broker)]
async fn no_error_shows_the_password(fixture: Fixture) {
    let wrong = fixture.url.replace("guest:guest", "guest:s3cret");
    for (url, kind) in [
        (wrong.clone(), ErrorKind::Store),
        (format!("amqp://guest:s3cret@127.0.0.1:{}", free_port()), ErrorKind::Unavailable),
        ("amqp://guest:s3cret@127.0.0.1:port".into(), ErrorKind::Invalid),
        (format!("{wrong}&heartbeat=0"), ErrorKind::Invalid),
        (format!("{wrong}&ca=ca.pem"), ErrorKind::Invalid),
    ] {
        let error = refused(Duely::connect(url).await, kind, &[]);
        assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
    }
}
