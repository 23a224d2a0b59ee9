//! Clients that are not Duely publish to its queues and consume from them.

use super::*;

#[apply(on_broker)]
async fn a_stock_consumer_gets_the_payload_after_a_fixed_delay_with_no_worker(fixture: Fixture) {
    let stock = Stock::beside(&fixture).await?;
    fixture.queue.declare(Settings::new().delay(ms(300))).await?;
    let before = SystemTime::now();
    fixture.queue.send("你好").id("order-7").header("trace", "t1").await?;
    let Delivery { data, properties, .. } = stock.get("jobs").await;
    assert!(before.elapsed()? >= ms(299));
    assert_eq!(data, "你好".as_bytes());
    assert_eq!(properties.message_id(), &Some("order-7".into()));
    assert_eq!(properties.correlation_id(), &Some("order-7".into()));
    assert_eq!(properties.delivery_mode(), &Some(2));
    assert_eq!(properties.headers().as_ref().unwrap().inner()["trace"], text("t1"));
}

#[apply(on_broker)]
async fn a_bare_message_is_a_job_whose_id_lasts_through_a_retry(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.backoff("1ms")).await;
    let stock = Stock::beside(&fixture).await?;
    stock.publish("jobs", "bare", BasicProperties::default()).await;
    let first = probe.next().await;
    let id = first.id().to_owned();
    assert_eq!((first.payload().as_str(), first.attempt(), first.headers().len()), ("bare", 1, 0));
    first.fail();
    let second = probe.next().await;
    assert_eq!((second.id(), second.attempt()), (id.as_str(), 2));
}

#[apply(on_broker)]
async fn a_stock_publisher_delays_by_the_delay_queue_or_by_a_header(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.delay(ms(300))).await;
    let stock = Stock::beside(&fixture).await?;
    let before = SystemTime::now();
    stock.publish("jobs/delay/300", "fixed", BasicProperties::default()).await;
    assert!(probe.next().await.began >= before + ms(299));

    let due = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64 + 900;
    stock.publish("jobs", "dated", headers([("duely-due", text(&due.to_string()))])).await;
    assert!(probe.next().await.began >= SystemTime::UNIX_EPOCH + ms(due));
}

#[apply(on_broker)]
async fn odd_properties_do_no_harm_through_a_delayed_retry(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.attempts(2).backoff("700ms")).await;
    let stock = Stock::beside(&fixture).await?;
    let odd = headers([
        ("count", AMQPValue::ShortInt(-7)),
        ("list", AMQPValue::FieldArray(vec![AMQPValue::Boolean(true), AMQPValue::Void].into())),
        ("bytes", AMQPValue::LongString(vec![b'a', 0xff].into())),
        ("CC", AMQPValue::FieldArray(vec![text("nowhere")].into())),
        ("duely-due", text("soon")),
        ("duely-attempts", AMQPValue::LongLongInt(-1)),
        ("duely-errors", AMQPValue::Double(f64::MAX)),
        ("x-delivery-count", AMQPValue::LongInt(99)),
    ]);
    let odd =
        odd.with_correlation_id("c-1".into()).with_message_id("".into()).with_timestamp(u64::MAX);
    let odd = odd.with_expiration("600000".into()).with_content_type("text/plain".into());
    stock.publish("jobs", "odd", odd).await;
    for attempt in 1..=2 {
        let run = probe.next().await;
        assert_eq!((run.id(), run.attempt()), ("c-1", attempt));
        let expected =
            serde_json::json!({"bytes": "a\u{fffd}", "count": "-7", "list": "[true,null]"});
        assert_eq!(serde_json::to_value(run.headers())?, expected);
        run.fail();
    }
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    let properties = stock.get("jobs/dead").await.properties;
    assert_eq!(
        (properties.content_type(), properties.expiration()),
        (&Some("text/plain".into()), &None)
    );
}

/// A message of format 1, spelled out. Later releases must go on reading it.
fn format_1(id: &str, extra: &[(&str, AMQPValue)]) -> BasicProperties {
    let number = AMQPValue::LongLongInt;
    let mut failure = FieldTable::default();
    for (name, value) in
        [("at", number(1_700_000_001_000)), ("attempt", number(1)), ("error", text("boom"))]
    {
        failure.insert(name.into(), value);
    }
    let mut table = FieldTable::default();
    let fixed = [
        ("trace", text("t1")),
        ("duely-format", number(1)),
        ("duely-serial", number(7)),
        ("duely-sent-at", number(1_700_000_000_000)),
        ("duely-due", number(1_700_000_002_000)),
        ("duely-attempts", number(1)),
        ("duely-errors", AMQPValue::FieldArray(vec![AMQPValue::FieldTable(failure)].into())),
    ];
    for (name, value) in fixed.iter().chain(extra) {
        table.insert((*name).into(), value.clone());
    }
    BasicProperties::default().with_message_id(id.into()).with_delivery_mode(2).with_headers(table)
}

#[apply(on_broker)]
async fn jobs_of_format_1_drain_from_every_place(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.delay(ms(50))).await;
    let stock = Stock::beside(&fixture).await?;
    // These make Duely declare the fixed delay's queue and the foot of the ladder.
    fixture.queue.send("first").await?;
    fixture.queue.send("second").after(ms(300)).await?;
    probe.finish(2).await;

    let places = [
        ("jobs", None),
        ("jobs/delay/50", None),
        ("jobs/suspects", Some(("duely-lapses", AMQPValue::LongLongInt(2)))),
        ("~ladder1/small", Some(("duely-queue", text("jobs")))),
        ("jobs/dead", Some(("duely-died-at", AMQPValue::LongLongInt(1_700_000_003_000)))),
    ];
    for (place, extra) in places {
        stock.publish(place, "payload", format_1(place, extra.as_slice())).await;
        let mut attempt = 2;
        if place == "jobs/dead" {
            fixture.until("the job is dead", |counts| counts.dead == 1).await;
            assert_eq!(
                fixture.queue.list(&dead(), None, 1).await?.jobs[0].last_error(),
                Some("boom")
            );
            assert_eq!(fixture.queue.retry_all(&dead()).await?, 1);
            attempt = 1;
        }
        let run = probe.next().await;
        assert_eq!((run.id(), run.attempt(), run.header("trace")), (place, attempt, Some("t1")));
        assert_eq!(run.sent_at(), SystemTime::UNIX_EPOCH + secs(1_700_000_000));
    }
}

#[apply(on_broker)]
async fn a_topic_with_one_full_queue_is_uncertain_and_doubles_nothing(fixture: Fixture) {
    let topic = fixture.duely.topic::<String>("news");
    let stock = Stock::beside(&fixture).await?;
    topic.bind("jobs").await?;
    stock.bind_full_queue("news").await?;

    assert_eq!(topic.publish("hello").await.unwrap_err().kind(), ErrorKind::Uncertain);
    fixture.until("the other queue has one copy", |counts| counts.ready == 1).await;
}

#[apply(on_broker)]
async fn a_message_in_a_newer_format_is_dead_with_the_reason(fixture: Fixture) {
    let probe = fixture.listen(|it| it).await;
    let stock = Stock::beside(&fixture).await?;
    let future = headers([("duely-format", AMQPValue::LongInt(2)), ("duely-new", text("kept"))]);
    stock.publish("jobs", "future", future).await;
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    let page = fixture.queue.list(&dead(), None, 1).await?;
    assert!(page.jobs[0].last_error().is_some_and(|error| error.contains("upgrade Duely")));
    let properties = stock.get("jobs/dead").await.properties;
    assert_eq!(properties.headers().as_ref().unwrap().inner()["duely-new"], text("kept"));
    probe.stop().await;
}

#[apply(on_broker)]
async fn names_ids_and_headers_at_their_limits_fit_amqp(fixture: Fixture) {
    let namespace = "n".repeat(100);
    let queue = "q".repeat(100);
    let id = "i".repeat(256);
    let fixture = Fixture::open(&fixture.url.replace(fixture.duely.namespace(), &namespace)).await;
    let decade = |it: Listener| it.delay(secs(3650 * 86_400)).topic("t".repeat(100));
    let mut probe = Probe::start(fixture.duely.worker(), &queue, decade).await;
    let queue = fixture.duely.queue::<String>(&queue);
    let names = ["CC", "x-death", &id, "a\0b"];
    queue.send("in a decade").await?;
    queue.send("in a millennium").after(secs(1000 * 365 * 86_400)).await?;
    names
        .iter()
        .fold(queue.send("now").after(ms(400)).id(&id), |job, name| job.header(*name, "v"))
        .await?;

    let run = probe.next().await;
    assert_eq!((run.id(), run.headers().len()), (id.as_str(), names.len()));
    assert!(names.iter().all(|name| run.header(name) == Some("v")));
    run.end(give_up("no"));
    eventually("it is dead", async || queue.list(&dead(), None, 1).await.unwrap().jobs.len() == 1)
        .await;
}

/// Properties that lapin cannot read, or cannot write again, each with what the job says was there.
const UNREADABLE: [(&[u8], &str); 5] = [
    (b"\x00\x80\x03id\xff", r"id\\xff"),                // message_id
    (b"\x04\x00\x02\xd6\xd0", r"\\xd6\\xd0"),           // correlation_id, in GBK
    (b"\x80\x00\x03a\x00b", r"a\\x00b"),                // content_type
    (b"\x00\x08\x01\x80", r"\\x80"),                    // app_id
    (b"\x20\x00\x00\x00\x00\x04\x02n\xe9V", r"n\\xe9"), // a header's name
];

#[apply(on_broker)]
async fn a_property_that_is_not_utf_8_stops_no_queue_and_loses_no_message(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.attempts(2).backoff("400ms")).await;
    let stock = Stock::beside(&fixture).await?;
    for (properties, original) in UNREADABLE {
        SHARED.broker.publish_raw("", stock.name("jobs").as_str().as_bytes(), properties, b"odd");
        for attempt in 1..=2 {
            let run = probe.next().await;
            assert_eq!((run.payload().as_str(), run.attempt()), ("odd", attempt));
            assert_eq!(run.header("x-duely-unreadable"), Some(&*format!("[\"{original}\"]")));
            run.fail();
        }
    }
    fixture.until("all are dead", |counts| counts.dead == 5).await;

    // The same is met by every other reader.
    let (properties, _) = UNREADABLE[0];
    for queue in ["jobs/dead", "jobs/suspects", "~ladder1/small"] {
        SHARED.broker.publish_raw("", stock.name(queue).as_str().as_bytes(), properties, b"odd");
    }
    assert_eq!(fixture.queue.list(&dead(), None, 10).await?.jobs.len(), 6);
    assert_eq!(probe.next().await.id(), "id?");
    let unaddressed = fixture.duely.queue::<String>("unaddressed");
    assert_eq!(unaddressed.claim(1, secs(120)).await?[0].job.id, "id?");
}

#[apply(on_broker)]
async fn a_stock_message_in_the_dead_queue_stays_there_and_keeps_one_id(fixture: Fixture) {
    bury(&fixture, 1).await?;
    Stock::beside(&fixture).await?.publish("jobs/dead", "bare", BasicProperties::default()).await;
    let listed = fixture.queue.list(&dead(), None, 10).await?.jobs;
    let bare = listed.iter().find(|job| job.payload == "bare").unwrap();
    let counts = fixture.queue.stats().await?;
    assert_eq!((counts.ready, counts.dead), (0, 2));
    fixture.queue.discard(&bare.id).await?;
}
