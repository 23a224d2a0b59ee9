//! A server beside a broker that has a policy of its own.

use crate::rig::{Served, Site, answer};
use duely_testbed::{Proxy, RabbitMq, eventually};
use futures_util::{StreamExt, stream};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use std::sync::LazyLock;

static BROKER: LazyLock<RabbitMq> = LazyLock::new(|| {
    let broker = RabbitMq::start();
    broker.set_policy("duely", r#"{"delivery-limit":5}"#);
    broker
});

const QUEUE: &str = "/v1/queues/orders.delayed";

/// Publishes a message that is due in an hour, and waits for its confirm.
async fn publish(channel: &Channel, id: &str) {
    let mut headers = FieldTable::default();
    headers.insert("x-delay".into(), AMQPValue::LongInt(3_600_000));
    headers.insert("x-duely-id".into(), AMQPValue::LongString(id.into()));
    let properties = BasicProperties::default().with_headers(headers);
    let from = "orders.delayed".into();
    let sent = channel.basic_publish(from, "key".into(), Default::default(), b"hi", properties);
    assert!(sent.await.unwrap().await.unwrap().is_ack());
}

async fn status(server: &Served, method: &str, path: &str) -> u16 {
    answer(server.request(method, &format!("{QUEUE}{path}"))).await.0
}

#[tokio::test]
async fn a_request_that_follows_a_confirm_finds_the_message_on_either_server() {
    let proxy = Proxy::start(BROKER.port());
    let url = format!("amqp://127.0.0.1:{}", proxy.port());
    let site =
        Site::with_config(format!("[[relay]]\nurl = '{url}'\nfrom = 'orders.delayed'\nto = ''"));
    let servers = [site.start(&[]), site.start(&[])];
    for server in &servers {
        eventually("the relay runs", async || status(server, "DELETE", "/jobs/none").await == 404)
            .await;
    }
    let connection = Connection::connect(&BROKER.url(), Default::default()).await.unwrap();
    let channel = connection.create_channel().await.unwrap();
    channel.confirm_select(Default::default()).await.unwrap();

    let story = async |n: usize| {
        let server = &servers[n % 2];
        let job = format!("/jobs/{n}");
        publish(&channel, &n.to_string()).await;
        match n % 5 {
            0 => assert_eq!(status(server, "GET", &job).await, 200),
            1 => assert_eq!(status(server, "GET", &format!("{job}/why")).await, 200),
            2 => assert_eq!(status(server, "PATCH", &format!("{job}?in=2h")).await, 200),
            // A publisher that doubted its first confirm.
            3 => publish(&channel, &n.to_string()).await,
            _ => {}
        }
        assert_eq!(status(server, "DELETE", &job).await, 200);
    };
    stream::iter(0..300).for_each_concurrent(8, story).await;
    assert_eq!(status(&servers[0], "GET", "/jobs/none").await, 404);
    assert_eq!(servers[0].get(QUEUE).await["scheduled"], 0);
    publish(&channel, "bulk").await;
    assert_eq!(servers[1].post(&format!("{QUEUE}/cancel"), "").await.1, r#"{"count":1}"#);
    eventually("the policy is logged", async || servers[0].log().contains("`delivery-limit` to 5"))
        .await;

    // With no broker, a stored message can still be cancelled, and no other is said to be absent.
    publish(&channel, "stored").await;
    assert_eq!(status(&servers[0], "GET", "/jobs/stored").await, 200);
    proxy.refuse(true);
    proxy.cut();
    assert_eq!(status(&servers[0], "DELETE", "/jobs/stored").await, 200);
    assert_eq!(status(&servers[0], "DELETE", "/jobs/none").await, 503);
}

#[tokio::test]
async fn a_consumer_logs_the_policy_that_overrides_its_queues() {
    let site = Site::new();
    let server = site.start(&["--store", &BROKER.url()]);
    assert_eq!(server.post("/v1/queues/q/claim", "").await.0, 200);
    eventually("it is logged", async || server.log().contains("`delivery-limit` to 5")).await;
}
