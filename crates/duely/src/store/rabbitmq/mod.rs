//! The RabbitMQ store. `docs/rabbitmq.md` has its layout, and what it cannot do.

mod broker;
mod consumer_task;
mod consumers;
mod dead;
mod ladder;
mod layout;
mod leases;
mod link;
mod message;
mod properties;
mod publish;
mod read_ahead;
mod read_channel;
mod session;

use super::{
    Accepted, Address, Broker, Catalog, Due, Exchange, Exchanged, Outgoing, Record, Signal,
    Signals, Store, Stored, Swap, Tally, Watch,
};
use crate::model::clock::Clock;
use crate::model::id::Spelling;
use crate::model::time::{Millis, system_micros, system_millis as now};
use crate::{Error, ErrorKind, Finding, Outcome, Result};
use async_trait::async_trait;
use consumers::Consumers;
use duely_syntax::parse_duration;
use layout::Destination;
use link::{Link, ask};
use message::Message;
use parking_lot::Mutex;
use publish::Patience;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

pub(super) struct RabbitMq {
    link: Arc<Link>,
    /// How long the broker lets a consumer hold a message.
    consumer_timeout: Duration,
    signals: Arc<Signals>,
    /// A broker has nowhere to keep these.
    documents: Mutex<HashMap<String, LocalConfig>>,
    consumers: Consumers,
    listings: dead::Listings,
    /// Each send or publish takes a channel, of which a connection has about 2,000.
    publishes: Semaphore,
}

#[derive(Clone, Default)]
struct LocalConfig {
    stored: Stored,
    delay: Millis,
}

fn instant(time: Millis) -> Instant {
    Instant::now() + Duration::from_micros((time * 1000).saturating_sub(system_micros()))
}

/// There is no shared counter, so each process counts from a random start.
fn serial() -> u64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| fastrand::u64(1..1 << 52).into());
    NEXT.fetch_add(1, Relaxed)
}

/// The link, not yet open, and the broker's `consumer_timeout`.
fn read(address: &Address) -> Result<(Link, Duration)> {
    let [heartbeat, ca_file, timeout] = address.options(["heartbeat", "ca", "consumer_timeout"])?;
    Ok((Link::new(address, heartbeat, ca_file)?, parse_duration(timeout.unwrap_or("30m"))?))
}

pub(super) fn check(address: &Address) -> Result<()> {
    read(address).map(drop)
}

impl RabbitMq {
    pub(super) async fn open(address: &Address, clock: Option<Clock>) -> Result<Self> {
        if clock.is_some() {
            let message =
                "RabbitMQ keeps its own time, and cannot follow a test's clock; use memory://";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let (link, consumer_timeout) = read(address)?;
        let link = Arc::new(link.open().await?);
        let signals = Arc::<Signals>::default();
        Ok(Self {
            consumers: Consumers::new(link.clone(), signals.clone()),
            link,
            consumer_timeout,
            signals,
            documents: Mutex::default(),
            listings: dead::Listings::default(),
            publishes: Semaphore::new(64),
        })
    }

    fn document(&self, queue: &str) -> LocalConfig {
        self.documents.lock().get(queue).cloned().unwrap_or_default()
    }
}

#[async_trait]
impl Store for RabbitMq {
    async fn send(
        &self,
        queue: &str,
        jobs: Vec<Outgoing>,
        in_order: bool,
    ) -> Result<Vec<Accepted>> {
        let (delay, spelling) =
            (self.document(queue).delay, Spelling::new(&self.link.namespace, queue));
        let queue = Arc::from(queue);
        // So that a job on the ladder has somewhere to go, and a mistake there is the sender's.
        self.link.ensure(&Destination::Ready(Arc::clone(&queue))).await?;
        let _permit = self.publishes.acquire().await;
        let now = system_micros();
        let pack = |job: Outgoing| {
            let is_usual = job.due == Due::Default;
            let mut message = Message::new(&queue, spelling, job, now, delay);
            let Record { due, serial, .. } = message.record;
            let fixed = Destination::fixed_delay(&queue, delay)
                .filter(|_| is_usual && message.wake() == due);
            let destination = fixed.unwrap_or_else(|| message.destination(now / 1000));
            let accepted = Accepted::Stored { outcome: Outcome::Created, due, serial };
            (message.parcel(destination, true), accepted)
        };
        let (parcels, mut accepted): (Vec<_>, Vec<_>) = jobs.into_iter().map(pack).unzip();
        let answers = self.link.publish(&parcels, Patience::Limited).await?;
        for (index, answer) in answers.iter().enumerate() {
            let Err(error) = answer else { continue };
            // All went out together, so those after a refusal cannot be held back.
            let overtaken = || answers[index..].iter().any(Result::is_ok);
            if error.kind() == ErrorKind::Full && !(in_order && overtaken()) {
                accepted[index] = Accepted::QueueFull;
            } else if answers.iter().any(Result::is_ok) {
                return Err(Error::new(
                    ErrorKind::Uncertain,
                    format!("only some jobs were stored: {error}"),
                ));
            } else {
                return Err(error.clone());
            }
        }
        Ok(accepted)
    }

    async fn exchange(&self, queue: &str, mut request: Exchange) -> Result<Exchanged> {
        let LocalConfig { stored, delay } = self.document(queue);
        let config = (stored.version != request.version).then_some(stored);
        if config.is_some() {
            request.claim.max = 0;
        }
        let reply = self.consumers.exchange(queue, request, delay).await?;
        Ok(Exchanged { now: system_micros(), config, ..reply })
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        self.link.ensure(&Destination::Ready(queue.into())).await?;
        Ok(self.signals.watch(queue))
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        Ok((self.document(queue).stored, now()))
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        // Declared now, for the clients that publish to it and are not Duely.
        let (name, delay) = (Arc::from(queue), swap.rules.delay);
        self.link
            .ensure(&Destination::fixed_delay(&name, delay).unwrap_or(Destination::Ready(name)))
            .await?;
        let mut documents = self.documents.lock();
        let document = documents.entry(queue.into()).or_default();
        let expected = document.stored.version == swap.expected;
        if expected {
            *document = LocalConfig { stored: swap.new, delay };
            self.signals.send(queue, Signal::ALL);
        }
        Ok(expected)
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        let [ready, suspects, dead] =
            [Destination::Ready, Destination::Suspects, Destination::Dead]
                .map(|it| it(queue.into()));
        let waiting = self.link.count(&ready).await? + self.link.count(&suspects).await?;
        let dead = self.link.count(&dead).await?;
        Ok(Tally { now: now(), waiting, due_by: vec![waiting; horizons], dead, ..Tally::default() })
    }

    async fn queues(&self) -> Result<Vec<String>> {
        Err(cannot_list("queues", "name the queue, or run `rabbitmqctl list_queues`"))
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        let destinations = [Destination::Ready(queue.into()), Destination::Topic(topic.into())];
        for destination in &destinations {
            self.link.declare(destination).await?;
        }
        let [queue, topic] = destinations.map(|destination| destination.name(&self.link.namespace));
        let (channel, key, none) =
            (self.link.channel().await?, Default::default(), Default::default());
        match bound {
            true => ask(channel.queue_bind(queue, topic, key, Default::default(), none)).await?,
            false => ask(channel.queue_unbind(queue, topic, key, none)).await?,
        }
        Ok(true)
    }

    async fn bindings(&self, _: Option<&str>) -> Result<Vec<(String, String)>> {
        Err(cannot_list("bindings", "run `rabbitmqctl list_bindings`"))
    }

    async fn examine(&self) -> Result<Vec<Finding>> {
        self.link.channel().await?;
        let found = "RabbitMQ answers. It does not tell a client of its queues or its alarms.";
        Ok(vec![Finding::ok("broker", found)])
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        None
    }

    fn broker(&self) -> Option<&dyn Broker> {
        Some(self)
    }
}

fn cannot_list(what: &str, way_out: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("RabbitMQ does not list its {what} to a client; {way_out}"),
    )
}
