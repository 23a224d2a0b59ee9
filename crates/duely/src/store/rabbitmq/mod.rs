//! The RabbitMQ store. `docs/rabbitmq.md` has its layout, and what it cannot do.

mod broker;
mod checkup;
mod consumer_task;
mod consumers;
mod dead;
mod errors;
mod fields;
mod ladder;
mod layout;
mod leases;
mod link;
mod listing;
mod message;
mod properties;
mod publish;
mod read_ahead;
mod read_channel;
mod send;
mod session;
mod time;
mod topics;
mod transition;

use super::{
    Accepted, Address, Broker, Catalog, Exchange, Exchanged, Outgoing, Signal, Signals, Store,
    Stored, Swap, Tally, Watch,
};
use crate::model::clock::Clock;
use crate::model::policy::Policy;
use crate::model::time::{Millis, system_micros};
use crate::{Error, ErrorKind, Finding, Result};
use async_trait::async_trait;
use consumers::Consumers;
use duely_syntax::parse_duration;
use layout::Destination;
use link::Link;
use listing::Listings;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use time::now;
use tokio::sync::Semaphore;
use topics::Topics;

pub(super) struct RabbitMq {
    link: Arc<Link>,
    /// How long the broker lets a consumer hold a message.
    consumer_timeout: Duration,
    signals: Arc<Signals>,
    /// A broker has nowhere to keep these.
    documents: Mutex<HashMap<String, LocalConfig>>,
    consumers: Consumers,
    topics: Topics,
    listings: Listings,
    /// Each send or publish takes a channel, of which a connection has about 2,000.
    publishes: Semaphore,
}

/// A queue's settings, as this process has declared them.
#[derive(Clone, Default)]
struct LocalConfig {
    stored: Stored,
    delay: Millis,
}

/// The link, not yet open, and the broker's `consumer_timeout`.
fn read(address: &Address) -> Result<(Link, Duration)> {
    let [heartbeat, ca_file, timeout] = address.options(["heartbeat", "ca", "consumer_timeout"])?;
    Ok((Link::new(address, heartbeat, ca_file)?, parse_duration(timeout.unwrap_or("30m"))?))
}

pub(super) fn check(address: &Address) -> Result<()> {
    read(address).map(drop)
}

pub(super) fn check_policy(address: &Address, policy: &Policy) -> Result<()> {
    let (_, consumer_timeout) = read(address)?;
    broker::check_policy(policy, consumer_timeout)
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
            topics: Topics::new(link.clone()),
            link,
            consumer_timeout,
            signals,
            documents: Mutex::default(),
            listings: Listings::default(),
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
        let _permit = self.publishes.acquire().await;
        send::send(&self.link, queue.into(), self.document(queue).delay, jobs, in_order).await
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
        let delay = swap.rules.delay;
        let name = Arc::from(queue);
        // Declared now, for the clients that publish to it and are not Duely.
        let entrance = Destination::fixed_delay(&name, delay).unwrap_or(Destination::Ready(name));
        self.link.ensure(&entrance).await?;
        let mut documents = self.documents.lock();
        let document = documents.entry(queue.into()).or_default();
        if document.stored.version != swap.expected {
            return Ok(false);
        }
        *document = LocalConfig { stored: swap.new, delay };
        self.signals.send(queue, Signal::ALL);
        Ok(true)
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        let ready = self.link.count(&Destination::Ready(queue.into())).await?;
        let suspects = self.link.count(&Destination::Suspects(queue.into())).await?;
        let dead = self.link.count(&Destination::Dead(queue.into())).await?;
        let waiting = ready + suspects;
        Ok(Tally { now: now(), waiting, due_by: vec![waiting; horizons], dead, ..Tally::default() })
    }

    async fn queues(&self) -> Result<Vec<String>> {
        Err(cannot_list("queues", "name the queue, or run `rabbitmqctl list_queues`"))
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        self.topics.set_bound(topic, queue, bound).await?;
        Ok(true)
    }

    async fn bindings(&self, _: Option<&str>) -> Result<Vec<(String, String)>> {
        Err(cannot_list("bindings", "run `rabbitmqctl list_bindings`"))
    }

    async fn examine(&self) -> Result<Vec<Finding>> {
        checkup::examine(&self.link).await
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
