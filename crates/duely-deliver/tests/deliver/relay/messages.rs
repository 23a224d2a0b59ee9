use super::{App, BROKER, Sent, YEAR, header, message, text};
use crate::rig::{assert_says, numbered, python};
use duely::testing::Clock;
use duely::{Cancel, JobState, Settings};
use duely_deliver::Relay;
use lapin::types::{AMQPValue, DecimalValue};
use std::time::Duration;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stock_clients_message_arrives_whole_after_its_delay() {
    let app = App::new("stock").await;
    let _relay = app.relay().await;
    assert_eq!(python("stock_client.py", &[&BROKER.url(), &app.from, "stock"]), "arrived whole\n");
}

#[tokio::test]
async fn each_header_keeps_its_type_whatever_its_size() {
    use AMQPValue::*;
    let app = App::new("types").await;
    let _relay = app.relay().await;
    let values = [ShortShortInt(-1), ShortShortUInt(1), ShortInt(-2), LongUInt(3), Float(0.1)];
    let typed = message("body").header("all", FieldArray(values.to_vec().into()));
    let typed = typed.header("raw", LongString(b"\xff".into()));
    let sent = [typed.clone(), typed.header("trace", text(&"at line\n".repeat(5000))), message("")];
    app.publish(sent.clone()).await;

    for (sent, got) in sent.iter().zip(app.receive_from("types", 3).await) {
        assert!((&got.data, &got.properties) == (&sent.body, &sent.properties), "{got:?}");
    }
}

#[tokio::test]
async fn x_delay_is_read_in_any_numeric_type_or_as_text() {
    use AMQPValue::*;
    let duely = Clock::default().connect("memory://").await.unwrap();
    let app = App::on(&BROKER, duely, "delays").await;
    let _relay = app.relay().await;
    let delays = [
        (ShortShortUInt(200), 200),
        (ShortInt(300), 300),
        (Float(400.0), 400),
        (Double(500.2), 501),
        (DecimalValue(self::DecimalValue { scale: 1, value: 6005 }), 601),
        (text(" 700 "), 700),
        (ByteArray(b"800"[..].into()), 800),
        (LongInt(i32::MAX), i32::MAX as u128),
        (LongUInt(u32::MAX), u32::MAX.into()),
        (LongLongInt(50 * YEAR), 50 * YEAR as u128),
    ];
    app.publish(delays.iter().map(|it| message("later").header("x-delay", it.0.clone()))).await;
    app.publish([message("missing"), message("negative").delay(-5000)]).await;
    app.publish([message("void").header("x-delay", Void)]).await;

    assert_eq!(app.receive(3).await, ["missing", "negative", "void"]);
    let jobs = app.jobs(JobState::Scheduled, delays.len()).await;
    let held = jobs.iter().map(|job| job.due.duration_since(job.sent_at).unwrap().as_millis());
    assert_eq!(held.collect::<Vec<_>>(), delays.map(|it| it.1));
}

#[tokio::test]
async fn a_held_message_can_be_listed_moved_and_cancelled_by_its_id() {
    let app = App::new("ids").await;
    let _relay = app.relay().await;
    let named = |body, id| message(body).delay(YEAR).header("x-duely-id", id);
    let seven = text("order-7");
    let eight = AMQPValue::LongInt(8);
    app.publish([named("seven", seven.clone()), named("again", seven), named("eight", eight)])
        .await;

    assert_eq!(app.refused(1).await[0].data, b"again");
    assert_eq!(app.jobs(JobState::Scheduled, 2).await[0].payload, "seven");
    assert_eq!(app.held.cancel("order-7").await.unwrap(), Cancel::Cancelled);
    app.held.reschedule("8", Duration::ZERO).await.unwrap();
    assert_eq!(app.receive(1).await, ["eight"]);
    assert_eq!(app.held.stats().await.unwrap().scheduled, 0);
}

#[tokio::test]
async fn a_job_sent_to_the_relays_queue_is_published_too() {
    let app = App::new("direct").await;
    let _relay = app.relay().await;
    app.held.send(&b"hi"[..]).header("amqp-routing-key", "order.paid").await.unwrap();
    let got = &app.receive_from("direct", 1).await[0];
    assert_eq!(
        (got.routing_key.as_str(), got.properties.delivery_mode()),
        ("order.paid", &Some(2))
    );
}

#[tokio::test]
async fn many_messages_arrive_once_and_in_order() {
    let app = App::new("many").await;
    let relay = app.relay().await;
    app.publish(numbered(3000).iter().map(|body| message(body).delay(100))).await;
    assert!(app.receive(3000).await == numbered(3000));
    relay.stop().await;
    assert_eq!(app.waiting_in("many").await + app.waiting_in("duely.relay.many.delayed").await, 0);
}

#[tokio::test]
async fn a_message_that_cannot_be_held_stays_with_the_broker_with_a_reason() {
    let app = App::new("unheld").await;
    let _relay = app.relay().await;
    let mut expiring = message("soon").header("x-delay", text("soon"));
    expiring.properties = expiring.properties.with_expiration("500000".into());
    let bad = [
        (expiring, "`x-delay` is \"soon\", not a number"),
        (message("flag").header("x-delay", AMQPValue::Boolean(true)), "neither a number nor text"),
        (message("never").delay(i64::MAX), "9999"),
        (message("x".repeat(2 << 20)), "the payload is 2097152 bytes"),
        (message("nameless").header("x-duely-id", text("")), "the id is empty"),
    ];
    app.publish(bad.iter().flat_map(|it| [it.0.clone(), message("fine")])).await;

    assert_eq!(app.receive(5).await, ["fine"; 5]);
    let kept = app.refused(5).await;
    for ((sent, reason), kept) in bad.iter().zip(&kept) {
        assert!(kept.data == sent.body && kept.routing_key.as_str() == sent.key);
        assert_says(header(kept, "x-duely-reason"), reason);
    }
    assert_eq!(header(&kept[0], "x-duely-expiration"), "500000");
}

#[tokio::test]
async fn only_the_unroutable_of_a_batch_are_dead_and_they_can_be_retried() {
    let app = App::new("unrouted").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().attempts(1).setting("paused", true)).await.unwrap();
    let key = |n: usize| if n % 7 == 3 { "refund" } else { "order.paid" };
    app.publish((0..70).map(|n| Sent { key: key(n), ..message(n) })).await;
    app.jobs(JobState::Ready, 70).await;
    app.held.resume().await.unwrap();

    let with_key = |wanted| (0..70).filter(|&n| key(n) == wanted).map(|n| n.to_string()).collect();
    let routed: Vec<_> = with_key("order.paid");
    let unrouted: Vec<_> = with_key("refund");
    assert_eq!(app.receive(60).await, routed);
    let dead = app.jobs(JobState::Dead, 10).await;
    assert_says(dead[0].last_error().unwrap(), "routes it to no queue (routing key \"refund\")");
    app.bind("refund").await;
    app.held.retry_all(&duely::Filter::all()).await.unwrap();
    assert_eq!(app.receive(10).await, unrouted);
}

#[tokio::test]
async fn a_missing_exchange_is_the_jobs_reason() {
    let app = App::new("lost").await;
    let _relay = app.start(Relay::new(BROKER.url(), &app.from, "nowhere")).await;
    app.held.set(Settings::new().attempts(2).backoff("1ms")).await.unwrap();
    app.publish(numbered(50).iter().map(message)).await;
    for job in app.jobs(JobState::Dead, 50).await {
        assert_says(job.last_error().unwrap(), "no exchange 'nowhere'");
    }
}

#[tokio::test]
async fn a_message_that_closes_the_channel_harms_no_other() {
    let app = App::new("poison").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().attempts(1).setting("paused", true)).await.unwrap();
    app.publish([message("before")]).await;
    app.jobs(JobState::Ready, 1).await;
    // As the relay stores the message of another user: only `user_id` is set, to `bob`.
    let properties = data_encoding::BASE64.encode(b"\x00\x10\x03bob");
    app.held.send(&b"bob's"[..]).header("amqp-properties", properties).await.unwrap();
    app.publish([message("after")]).await;
    app.jobs(JobState::Ready, 3).await;
    app.held.resume().await.unwrap();

    assert_eq!(app.receive(2).await, ["before", "after"]);
    assert_says(app.jobs(JobState::Dead, 1).await[0].last_error().unwrap(), "user_id");
}

#[tokio::test]
async fn an_exchange_of_another_type_is_refused_at_start_up() {
    let app = App::new("taken").await;
    let run = Relay::new(BROKER.url(), "taken", "b").run(app.duely, std::future::pending::<()>());
    assert_says(run.await.unwrap_err(), "`from` must be a new name");
}

#[tokio::test]
async fn an_expiration_shorter_than_the_delay_starts_when_the_message_is_passed_on() {
    let clock = Clock::default();
    let app = App::on(&BROKER, clock.connect("memory://").await.unwrap(), "expiring").await;
    let _relay = app.relay().await;
    let mut sent = message("late").delay(YEAR);
    sent.properties = sent.properties.with_expiration("600000".into());
    app.publish([sent.clone()]).await;
    assert_eq!(app.jobs(JobState::Scheduled, 1).await[0].expires_at, None);
    clock.advance(Duration::from_millis(YEAR as u64));
    assert_eq!(app.receive_from("expiring", 1).await[0].properties, sent.properties);
}

#[tokio::test]
async fn text_that_is_not_utf_8_is_mended_and_holds_up_no_other_message() {
    let app = App::new("gbk").await;
    let _relay = app.relay().await;
    BROKER.publish_raw(&app.from, b"order.x", b"\x04\x00\x03c\xd6\xd0", b"odd id");
    BROKER.publish_raw(&app.from, b"order.\xff", b"\x00\x00", b"odd key");
    app.publish([message("plain")]).await;

    let got = app.receive_from("gbk", 3).await;
    assert_eq!(
        [&got[0].data[..], &got[1].data, &got[2].data],
        [&b"odd id"[..], b"odd key", b"plain"]
    );
    assert_eq!(got[0].properties.correlation_id(), &Some("c??".into()));
    assert_eq!(got[1].routing_key.as_str(), "order.?");
    let originals = &got[0].properties.headers().as_ref().unwrap().inner()["x-duely-unreadable"];
    assert_eq!(*originals, AMQPValue::FieldArray(vec![text(r"c\xd6\xd0")].into()));
}

#[tokio::test]
async fn properties_that_outgrow_a_frame_harm_no_other_message() {
    let app = App::new("frame").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().attempts(1)).await.unwrap();
    // These fill a frame of 128 KiB, and the header that tells of the bad id will not fit.
    let filler = [&b"\x01aS"[..], &131_030_u32.to_be_bytes(), &[b'x'; 131_030]].concat();
    let size = (filler.len() as u32).to_be_bytes();
    let properties = [&b"\x20\x80"[..], &size, &filler, b"\x01\xff"].concat();
    BROKER.publish_raw(&app.from, b"order.x", &properties, b"huge");
    app.publish([message("plain")]).await;
    assert_eq!(app.receive(1).await, ["plain"]);
    assert_says(app.jobs(JobState::Dead, 1).await[0].last_error().unwrap(), "a frame holds");
}

#[tokio::test]
async fn cc_is_carried_and_the_broker_removes_bcc_before_the_relay_sees_it() {
    let app = App::new("copies").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().attempts(1)).await.unwrap();
    let also = |name| {
        let keys = AMQPValue::FieldArray(vec![text("order.copy")].into());
        Sent { key: "unbound", ..message(name) }.header(name, keys)
    };
    app.publish([also("CC"), also("BCC")]).await;
    assert_eq!(app.receive(1).await, ["CC"]);
    assert_eq!(app.jobs(JobState::Dead, 1).await[0].payload, "BCC");
}
