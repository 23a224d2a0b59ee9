//! The relay between a real broker and a store.

mod cancels;
mod faults;
mod ids;
mod messages;

use duely::{Bytes, Duely, Filter, JobInfo, JobState, Queue};
use duely_deliver::Relay;
use duely_testbed::{RabbitMq, eventually};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
use std::sync::LazyLock;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

const YEAR: i64 = 365 * 86_400_000;

static BROKER: LazyLock<RabbitMq> = LazyLock::new(RabbitMq::start);

/// An application with an exchange and a queue of one name, bound by `order.#`, and its relay.
struct App {
    name: String,
    from: String,
    duely: Duely,
    held: Queue<Bytes>,
    channel: Channel,
    connection: Connection,
}

struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), duely_deliver::Error>>,
}

impl Running {
    async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap().unwrap();
    }
}

impl App {
    async fn new(name: &str) -> Self {
        Self::on(&BROKER, Duely::connect("memory://").await.unwrap(), name).await
    }

    async fn on(broker: &RabbitMq, duely: Duely, name: &str) -> Self {
        let connection = Connection::connect(&broker.url(), Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        let none = FieldTable::default;
        channel.confirm_select(Default::default()).await.unwrap();
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel.exchange_declare(name.into(), ExchangeKind::Topic, durable, none()).await.unwrap();
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        channel.queue_declare(name.into(), durable, none()).await.unwrap();
        let from = format!("{name}.delayed");
        let held = duely.queue(&from);
        let app = Self { name: name.into(), from, duely, held, channel, connection };
        app.bind("order.#").await;
        app
    }

    async fn bind(&self, key: &str) {
        let name = || self.name.as_str().into();
        let none = FieldTable::default();
        self.channel
            .queue_bind(name(), name(), key.into(), Default::default(), none)
            .await
            .unwrap();
    }

    async fn relay(&self) -> Running {
        self.start(Relay::new(BROKER.url(), &self.from, &self.name)).await
    }

    /// Returns once the relay has declared its side of the broker.
    async fn start(&self, relay: Relay) -> Running {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(relay.run(self.duely.clone(), stopped));
        eventually("the relay starts", async || {
            let inbox = self.inspect(&format!("duely.relay.{}", self.from)).await;
            inbox.is_ok_and(|inbox| inbox.consumer_count() > 0)
                && self.duely.queues().await.unwrap().contains(&self.from)
        })
        .await;
        Running { stop, task }
    }

    async fn publish(&self, messages: impl IntoIterator<Item = Sent>) {
        let publish = async |Sent { key, body, properties }| {
            let from = self.from.as_str().into();
            let options = Default::default();
            self.channel.basic_publish(from, key.into(), options, &body, properties).await?.await
        };
        let confirms = try_join_all(messages.into_iter().map(publish)).await.unwrap();
        assert!(confirms.iter().all(|confirm| confirm.is_ack()));
    }

    async fn receive_from(&self, queue: &str, count: usize) -> Vec<Delivery> {
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer =
            self.channel.basic_consume(queue.into(), "".into(), options, Default::default());
        let consumer = consumer.await.unwrap();
        let tag = consumer.tag();
        let all = consumer.take(count).map(Result::unwrap).collect();
        let all = tokio::time::timeout(Duration::from_mins(2), all).await.expect("they arrive");
        self.channel.basic_cancel(tag, Default::default()).await.unwrap();
        all
    }

    async fn receive(&self, count: usize) -> Vec<String> {
        let all = self.receive_from(&self.name, count).await;
        all.into_iter().map(|it| String::from_utf8(it.data).unwrap()).collect()
    }

    /// Takes the messages that the relay has refused, once there are this many.
    async fn refused(&self, count: usize) -> Vec<Delivery> {
        let queue = format!("duely.refused.{}", self.from);
        let are_there = async || {
            self.inspect(&queue).await.is_ok_and(|it| it.message_count() as usize == count)
        };
        eventually("they are set aside", are_there).await;
        self.receive_from(&queue, count).await
    }

    /// How many messages wait in one of the broker's queues.
    async fn waiting_in(&self, queue: &str) -> u32 {
        self.inspect(queue).await.unwrap().message_count()
    }

    async fn inspect(&self, queue: &str) -> lapin::Result<lapin::Queue> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let channel = self.connection.create_channel().await?;
        channel.queue_declare(queue.into(), passive, Default::default()).await
    }

    /// Waits until this many jobs are in this state.
    async fn jobs(&self, state: JobState, count: usize) -> Vec<JobInfo> {
        let filter = Filter::all().state(state);
        let mut jobs = Vec::new();
        eventually(&format!("{count} jobs are {state}"), async || {
            jobs = self.held.list(&filter, None, 1000).await.unwrap().jobs;
            jobs.len() == count
        })
        .await;
        jobs
    }
}

#[derive(Clone)]
struct Sent {
    key: &'static str,
    body: Vec<u8>,
    properties: BasicProperties,
}

fn message(body: impl ToString) -> Sent {
    let properties = BasicProperties::default().with_delivery_mode(2);
    Sent { key: "order.created", body: body.to_string().into(), properties }
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// A header of a delivery, as text.
fn header(delivery: &Delivery, name: &str) -> String {
    let headers = delivery.properties.headers().as_ref().unwrap();
    headers.inner()[name].as_long_string().unwrap().to_string()
}

impl Sent {
    fn id(self, id: impl ToString) -> Self {
        self.header("x-duely-id", text(&id.to_string()))
    }

    fn header(self, name: &str, value: AMQPValue) -> Self {
        let mut headers = self.properties.headers().clone().unwrap_or_default();
        headers.insert(name.into(), value);
        Self { properties: self.properties.with_headers(headers), ..self }
    }

    fn delay(self, millis: i64) -> Self {
        self.header("x-delay", AMQPValue::LongLongInt(millis))
    }
}
