//! Topics, each of which is a fanout exchange.

use super::errors::ask;
use super::layout::{Destination, UNADDRESSED};
use super::link::Link;
use super::message::Message;
use crate::model::id::Spelling;
use crate::model::time::system_micros;
use crate::store::{Due, Outgoing};
use crate::{ErrorKind, Result};
use duely_amqp::Patience;
use duely_amqp::reply::{NOT_FOUND, PRECONDITION_FAILED, code};
use lapin::options::ExchangeDeleteOptions;
use lapin::types::{FieldTable, ShortString};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// How long a topic that had a queue is taken to have one still. Each check logs a line on the broker.
const RECHECK_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Topics {
    link: Arc<Link>,
    /// When each topic was last found to have a queue.
    found_bound: Mutex<HashMap<String, Instant>>,
}

impl Topics {
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self { link, found_bound: Mutex::default() }
    }

    /// Returns whether the topic has a queue.
    pub(super) async fn publish(&self, topic: &str, job: Outgoing) -> Result<bool> {
        let spelling = Spelling::new(&self.link.namespace, topic);
        let is_dated = job.due != Due::Default;
        let now = system_micros();
        let mut message = Message::new(&UNADDRESSED.into(), spelling, job, now, 0);
        message.topic = Some(topic.into());

        // It waits on the ladder until it is due, since a consumer that is not Duely would take
        // its copy at once.
        let destination = message.destination(now / 1000);
        if !destination.is_topic() && !self.has_queue(topic).await? {
            return Ok(false);
        }
        let parcel = if is_dated {
            message.parcel(destination)
        } else {
            message.undated_parcel(destination)
        };
        match self.link.publish(&[parcel], Patience::Limited).await?.remove(0) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// AMQP has one request whose answer tells this: to delete the exchange if it is unused. An
    /// exchange with no binding holds nothing, and it is declared again at once.
    async fn has_queue(&self, topic: &str) -> Result<bool> {
        let mut found_bound = self.found_bound.lock().await;
        found_bound.retain(|_, at| at.elapsed() < RECHECK_AFTER);
        if found_bound.contains_key(topic) {
            return Ok(true);
        }
        let exchange = Destination::Topic(topic.into());
        let name = exchange.name(&self.link.namespace);
        let channel = self.link.channel().await?;
        let if_unused = ExchangeDeleteOptions { if_unused: true, ..Default::default() };
        let deleted = unless_refused(PRECONDITION_FAILED, channel.exchange_delete(name, if_unused));
        if deleted.await? {
            self.link.declare(&exchange).await?;
            return Ok(false);
        }
        found_bound.insert(topic.into(), Instant::now());
        Ok(true)
    }

    pub(super) async fn set_bound(&self, topic: &str, queue: &str, bound: bool) -> Result<()> {
        let ready = Destination::Ready(queue.into());
        let exchange = Destination::Topic(topic.into());
        // Another process's `has_queue` can delete the exchange before it is bound.
        loop {
            self.link.declare(&ready).await?;
            self.link.declare(&exchange).await?;
            if self.change_binding(&exchange, &ready, bound).await? {
                break;
            }
        }
        self.found_bound.lock().await.remove(topic);
        Ok(())
    }

    /// Returns whether both ends existed.
    async fn change_binding(
        &self,
        exchange: &Destination,
        queue: &Destination,
        bound: bool,
    ) -> Result<bool> {
        let exchange = exchange.name(&self.link.namespace);
        let queue = queue.name(&self.link.namespace);
        let key = ShortString::default();
        let none = FieldTable::default();
        let channel = self.link.channel().await?;
        if bound {
            let binding = channel.queue_bind(queue, exchange, key, Default::default(), none);
            unless_refused(NOT_FOUND, binding).await
        } else {
            unless_refused(NOT_FOUND, channel.queue_unbind(queue, exchange, key, none)).await
        }
    }
}

/// Returns `false` if the broker refuses the request with this code.
async fn unless_refused(
    expected: u16,
    request: impl Future<Output = lapin::Result<()>>,
) -> Result<bool> {
    ask(async {
        match request.await {
            Ok(()) => Ok(true),
            Err(error) if code(&error) == Some(expected) => Ok(false),
            Err(error) => Err(error),
        }
    })
    .await
}
