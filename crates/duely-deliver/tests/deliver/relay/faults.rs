use super::{App, BROKER, message};
use crate::rig::numbered;
use duely::testing::Clock;
use duely::{Duely, JobState, Settings};
use duely_deliver::Relay;
use duely_testbed::{Proxy, RabbitMq, Redis, eventually};
use std::time::Duration;

fn through(proxy: &Proxy, app: &App) -> Relay {
    let url = format!("amqp://127.0.0.1:{}/?heartbeat=3", proxy.port());
    Relay::new(url, &app.from, &app.name)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_falls_due_while_the_broker_is_down_arrives_afterwards_at_no_attempt() {
    let broker = RabbitMq::start();
    let clock = Clock::default();
    let app = App::on(&broker, clock.connect("memory://").await.unwrap(), "orders").await;
    let _relay = app.start(Relay::new(broker.url(), &app.from, "orders")).await;
    app.held.set(Settings::new().attempts(1)).await.unwrap();
    app.publish(numbered(20).iter().map(|body| message(body).delay(60_000))).await;
    app.jobs(JobState::Scheduled, 20).await;

    // Not SIGKILL, after which RabbitMQ 3.10 can leave a new quorum queue with no leader.
    broker.ctl(&["stop_app"]);
    clock.advance(Duration::from_mins(1));
    broker.ctl(&["start_app"]);
    let app = App::on(&broker, app.duely, "orders").await;
    assert_eq!(app.receive(20).await, numbered(20));
    app.publish([message("new")]).await;
    assert_eq!(app.receive(1).await, ["new"]);
}

#[tokio::test]
async fn a_silent_connection_is_noticed_and_costs_no_attempt() {
    let app = App::new("silent").await;
    let proxy = Proxy::start(BROKER.port());
    let _relay = app.start(through(&proxy, &app)).await;
    app.held.set(Settings::new().attempts(1)).await.unwrap();
    proxy.black_hole();
    app.held.send(&b"held"[..]).header("amqp-routing-key", "order.x").await.unwrap();
    app.publish([message("new").delay(1)]).await;

    let mut got = app.receive_from("silent", 2).await;
    got.sort_by(|a, b| a.data.cmp(&b.data));
    assert_eq!([&got[0].data[..], &got[1].data], [&b"held"[..], b"new"]);
    // Though the broker delivered it to the relay twice.
    assert_eq!(got[1].properties, message("new").delay(1).properties);
}

#[tokio::test]
async fn a_relay_waits_for_its_broker_and_still_stops_when_asked() {
    let app = App::new("late").await;
    let proxy = Proxy::start(BROKER.port());
    proxy.refuse(true);
    let moment = || tokio::time::sleep(Duration::from_millis(300));
    through(&proxy, &app).run(app.duely.clone(), moment()).await.unwrap();

    let open = async {
        moment().await;
        proxy.refuse(false);
    };
    let (_relay, ()) = tokio::join!(app.start(through(&proxy, &app)), open);
    app.publish([message("hello")]).await;
    assert_eq!(app.receive(1).await, ["hello"]);
}

#[tokio::test]
async fn nothing_is_acknowledged_while_the_store_is_away() {
    let redis = Redis::start();
    let app = App::on(&BROKER, Duely::connect(redis.url()).await.unwrap(), "storeless").await;
    let relay = app.relay().await;
    redis.kill();
    app.publish(numbered(10).iter().map(message)).await;
    let inbox = "duely.relay.storeless.delayed";
    eventually("the relay has them", async || app.waiting_in(inbox).await == 0).await;
    relay.stop().await;
    eventually("the broker has them back", async || app.waiting_in(inbox).await == 10).await;

    redis.restart();
    eventually("Redis is back", async || app.duely.queues().await.is_ok()).await;
    let _relay = app.relay().await;
    assert_eq!(app.receive(10).await, numbered(10));
}

#[tokio::test]
async fn a_full_queue_leaves_the_rest_with_the_broker_until_there_is_room() {
    let app = App::new("full").await;
    let _relay = app.relay().await;
    app.held.set(Settings::new().capacity(3).setting("paused", true)).await.unwrap();
    app.publish(numbered(7).iter().map(message)).await;
    app.jobs(JobState::Ready, 3).await;
    app.held.resume().await.unwrap();
    assert_eq!(app.receive(7).await, numbered(7));
}

#[tokio::test]
async fn restarts_while_the_queue_is_full_use_up_no_delivery_limit() {
    let app = App::new("limited").await;
    let inbox = "duely.relay.limited.delayed";
    BROKER.set_policy(inbox, r#"{"delivery-limit":5}"#);
    app.held.set(Settings::new().capacity(1).setting("paused", true)).await.unwrap();
    let mut relay = app.relay().await;
    app.publish(numbered(5).iter().map(message)).await;
    app.jobs(JobState::Ready, 1).await;
    for _ in 0..10 {
        eventually("the relay has them", async || app.waiting_in(inbox).await == 0).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        relay.stop().await;
        relay = app.relay().await;
    }
    app.held.set(Settings::new().capacity(100)).await.unwrap();
    app.held.resume().await.unwrap();
    let mut got = app.receive(5).await;
    got.sort();
    assert_eq!(got, numbered(5));
}
