//! What only a broker does, or cannot do.

mod dead;
mod faults;
mod flow;
mod policies;
mod refusals;
mod stock;
mod topics;

use crate::prelude::*;
use crate::stores::Namespace;
use duely_testbed::{Certificates, RabbitMq, free_port};
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, message::Delivery};
use std::sync::LazyLock;

/// The broker for all the tests that do it no harm.
static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    let certificates = Certificates::make();
    let tls_port = free_port();
    let [cert, key] = ["cert.pem", "key.pem"].map(|file| certificates.path(file));
    let broker = RabbitMq::start_with(&format!(
        "listeners.ssl.1 = 127.0.0.1:{tls_port}\n\
         ssl_options.certfile = {cert}\nssl_options.keyfile = {key}"
    ));
    Shared { broker, certificates, tls_port }
});

struct Shared {
    broker: RabbitMq,
    certificates: Certificates,
    tls_port: u16,
}

pub(crate) fn namespace() -> Namespace {
    Namespace::on(&SHARED.broker.url())
}

/// Makes a test of `async fn(Fixture)` on the shared broker.
macro_rules! on_broker {
    ($($test:tt)+) => {
        crate::stores::tests! { [rabbitmq] $($test)+ }
    };
}
use on_broker;

fn dead() -> Filter {
    Filter::all().state(JobState::Dead)
}

/// Makes jobs with the ids and payloads 0, 1, 2 and so on, and gives up on each in that order.
async fn bury(fixture: &Fixture, count: usize) -> anyhow::Result<()> {
    let job = |n: usize| NewJob::new(n.to_string()).id(n.to_string()).header("n", n.to_string());
    fixture.queue.send_all((0..count).map(job)).await?;
    let claimed = fixture.queue.claim(count, Duration::ZERO).await?;
    fixture.queue.settle(claimed.iter().map(|it| (&it.token, Settle::Dead("no".into())))).await?;
    fixture.until("all are dead", |counts| counts.dead == count as u64).await;
    Ok(())
}

/// What `doctor` says about this subject.
async fn findings(fixture: &Fixture, subject: &str) -> Vec<Finding> {
    let all = fixture.duely.doctor().await.unwrap();
    all.into_iter().filter(|finding| finding.subject == subject).collect()
}

fn headers<const N: usize>(entries: [(&str, AMQPValue); N]) -> BasicProperties {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    BasicProperties::default().with_headers(table)
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// An AMQP client that knows only the names in the manual.
struct Stock {
    channel: Channel,
    namespace: String,
}

impl Stock {
    async fn beside(fixture: &Fixture) -> anyhow::Result<Self> {
        let server = fixture.url.split('?').next().unwrap_or_default();
        let channel =
            Connection::connect(server, Default::default()).await?.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(Self { channel, namespace: fixture.duely.namespace().into() })
    }

    fn name(&self, queue: &str) -> ShortString {
        format!("duely/{}/{queue}", self.namespace).into()
    }

    async fn publish(&self, queue: &str, body: &str, properties: BasicProperties) {
        let key = self.name(queue);
        let options = Default::default();
        let publishing =
            self.channel.basic_publish("".into(), key, options, body.as_bytes(), properties);
        assert_eq!(publishing.await.unwrap().await.unwrap(), Confirmation::Ack(None));
    }

    /// Waits for a message, and acknowledges it.
    async fn get(&self, queue: &str) -> Delivery {
        loop {
            let getting = self.channel.basic_get(self.name(queue), Default::default());
            if let Some(message) = getting.await.unwrap() {
                message.ack(Default::default()).await.unwrap();
                return message.delivery;
            }
            tokio::time::sleep(ms(10)).await;
        }
    }

    async fn look(&self, queue: &str) -> lapin::Queue {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.channel.queue_declare(self.name(queue), passive, Default::default()).await.unwrap()
    }

    /// Gives the topic a queue that refuses every message.
    async fn bind_full_queue(&self, topic: &str) -> lapin::Result<()> {
        let mut full = FieldTable::default();
        full.insert("x-max-length".into(), AMQPValue::LongInt(0));
        full.insert("x-overflow".into(), text("reject-publish"));
        let queue = self.name("full");
        self.channel.queue_declare(queue.clone(), QueueDeclareOptions::durable(), full).await?;
        let none = FieldTable::default();
        self.channel.queue_bind(queue, self.name(topic), "".into(), Default::default(), none).await
    }

    async fn delete(&self, queue: &str) {
        self.channel.queue_delete(self.name(queue), Default::default()).await.unwrap();
    }
}
