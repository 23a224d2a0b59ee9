//! How jobs move through a broker that is well.

use super::*;
use lapin::types::{AMQPValue, FieldTable};

#[apply(on_broker)]
async fn a_job_climbs_the_same_rungs_on_each_retry_and_is_never_early(bed: Bed) {
    let mut probe = bed.listen(|it| it.backoff("1400ms")).await;
    for size in [1, 100_000] {
        bed.queue.send("x".repeat(size)).after(ms(1400)).await?;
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
async fn a_busy_worker_leaves_the_backlog_to_others(bed: Bed) {
    bed.queue.send_all((0..50).map(|n| NewJob::new(n.to_string()))).await?;
    let mut busy = bed.listen(|it| it.concurrency(2)).await;
    let _held = [busy.next().await, busy.next().await];
    assert_eq!(bed.queue.stats().await?.ready, 48);
    bed.elsewhere().await.listen(|it| it).await.finish(48).await;
}

#[apply(on_broker)]
async fn jobs_fetched_for_a_worker_that_has_slowed_down_go_back_unharmed(bed: Bed) {
    let stalling = Listener::new("jobs", async |job: Job<u64>| {
        if *job.payload() >= 1000 {
            std::future::pending::<()>().await;
        }
    });
    bed.duely.queue::<u64>("jobs").send_all((0..1500).map(NewJob::new)).await?;
    let _worker = bed.work(stalling.concurrency(2)).await;
    bed.until("only two are held", |counts| counts.ready == 498).await;
    let claimed = bed.elsewhere().await.queue.claim(1000, secs(120)).await?;
    assert!(claimed.iter().all(|it| it.job.attempt == 1));
}

#[apply(on_broker)]
async fn a_deleted_queue_is_declared_again_and_holds_up_no_other(bed: Bed) {
    let (stock, doomed) = (Stock::beside(&bed).await?, bed.duely.queue::<String>("doomed"));
    doomed.send_all((0..100).map(|_| NewJob::new("x").after(ms(400)))).await?;
    stock.delete("doomed").await;
    bed.queue.send("behind").after(ms(400)).await?;
    let mut probe = bed.listen(|it| it).await;
    assert_eq!(probe.finish(1).await, "behind");
    eventually("none is lost", async || doomed.stats().await.unwrap().ready >= 100).await;

    stock.delete("jobs").await;
    stock.delete("~ladder1/small").await;
    bed.send("now").await;
    bed.queue.send("soon").after(ms(400)).await?;
    while probe.finish(1).await != "soon" {}
}

#[apply(on_broker)]
async fn a_worker_follows_a_queue_that_is_deleted_and_at_once_made_again(bed: Bed) {
    let (mut probe, stock) = (bed.listen(|it| it).await, Stock::beside(&bed).await?);
    for round in ["1", "2", "3", "4", "5"] {
        bed.send(round).await;
        while probe.finish(1).await != round {}
        stock.delete("jobs").await;
    }
}

#[apply(on_broker)]
async fn a_queue_that_cannot_be_used_keeps_its_jobs_and_holds_up_no_other(bed: Bed) {
    let (stock, broken) = (Stock::beside(&bed).await?, bed.duely.queue::<String>("broken"));
    // More than the ladder's consumer takes at a time.
    let large = "x".repeat(20_000);
    broken.send_all((0..100).map(|_| NewJob::new(&large).after(ms(100)))).await?;
    bed.queue.send(&large).after(ms(100)).await?;
    stock.delete("broken").await;
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    let mut classic = FieldTable::default();
    classic.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
    stock.channel.queue_declare(stock.name("broken"), durable, classic).await?;

    let process = bed.elsewhere().await;
    let mut probe = process.listen(|it| it).await;
    probe.next().await;
    let sending = process.duely.queue::<String>("broken").send("x").await;
    refused(sending, ErrorKind::Store, &["broken", "inequivalent arg"]);
    stock.delete("broken").await;
    eventually("none is lost", async || broken.stats().await.unwrap().ready == 100).await;
}

#[apply(on_broker)]
async fn a_topic_copy_waits_for_its_own_queues_delay(bed: Bed) {
    let mut probe = bed.listen(|it| it.topic("news").delay(ms(500))).await;
    let (publisher, before) = (bed.elsewhere().await, SystemTime::now());
    let published = publisher.duely.topic::<String>("news").publish("a").await?;
    let run = probe.next().await;
    assert!(run.id() == published.id && run.began >= before + ms(500));
}

#[apply(on_broker)]
async fn a_worker_that_has_stopped_leaves_no_consumer_behind(bed: Bed) {
    let (mut probe, stock) = (bed.listen(|it| it).await, Stock::beside(&bed).await?);
    bed.queue.send("a").after(ms(10)).await?;
    probe.finish(1).await;
    probe.stop().await;
    for queue in ["jobs", "~ladder1/small"] {
        eventually(queue, async || stock.look(queue).await.consumer_count() == 0).await;
    }
}

#[apply(on_broker)]
async fn tls_needs_a_certificate_that_it_can_trust(bed: Bed) {
    let url = format!("amqps://127.0.0.1:{}/?namespace={}", SHARED.tls_port, bed.duely.namespace());
    refused(Duely::connect(&url).await, ErrorKind::Unavailable, &["certificate"]);
    let secure = Bed::open(&format!("{url}&ca={}", SHARED.certificates.path("ca.pem"))).await;
    secure.queue.send("a").after(ms(10)).await?;
    assert_eq!(secure.listen(|it| it).await.finish(1).await, "a");
}

#[apply(on_broker)]
async fn no_error_shows_the_password(bed: Bed) {
    let wrong = bed.url.replace("guest:guest", "guest:s3cret");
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
