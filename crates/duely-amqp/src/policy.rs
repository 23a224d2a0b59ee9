//! Finding the policies that override the arguments of Duely's queues.
//!
//! AMQP does not show a client its queues' policies. So this declares a queue beside Duely's own,
//! where the same patterns match, and watches how it behaves.

use crate::endpoint::Endpoint;
use crate::publisher::{ALARM, Patience, Publication, Publisher, Receipt};
use crate::queues::{declare_quorum, inspect, text};
use crate::reply::in_time;
use lapin::Channel;
use lapin::options::{BasicRejectOptions, ExchangeDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use std::time::Duration;
use std::{fmt, io};

/// How to be rid of an [`Override`]. RabbitMQ applies only one policy to a queue.
pub const POLICY_ADVICE: &str = "Give Duely's queues a policy of their own, with a higher priority: \
    rabbitmqctl set_policy --priority 1000 --apply-to queues duely '^duely[/.]' \
    '{\"delivery-limit\":1000000000}'. An operator policy must leave them out by its pattern.";

/// The highest delivery limit that is found.
const RETURNS_TRIED: u32 = 100;
/// A length limit is found if it is below this.
const LENGTH_TRIED: usize = 1001;
/// The broker removes a probe's queue after this many milliseconds, should its process be killed.
const ABANDONED_AFTER: i64 = 60_000;

/// Something that a policy does to Duely's queues. It displays as a sentence or two.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Override {
    /// A message is dropped once it has been returned more than this many times.
    DeliveryLimit(u32),
    /// A queue that has this many messages drops the oldest.
    MaxLength(u32),
    /// A queue that was declared to refuse messages when it is full drops old ones instead.
    Overflow,
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeliveryLimit(limit) => write!(
                f,
                "A policy sets `delivery-limit` to {limit}, which overrides Duely's own. The broker \
                 drops a message that consumers lose more often than that, as when they crash."
            ),
            Self::MaxLength(length) => write!(
                f,
                "A policy such as `max-length` or `message-ttl` makes queues drop messages: of \
                 {LENGTH_TRIED} that were confirmed, {length} remained."
            ),
            Self::Overflow => f.write_str(
                "A policy sets `overflow` to `drop-head`, which overrides Duely's own. A full queue \
                 drops its oldest messages, and a crash of the broker can lose delayed jobs.",
            ),
        }
    }
}

/// Probes the policies of the queues whose names start with `prefix`.
pub async fn find_overrides(publisher: &Publisher, prefix: &str) -> lapin::Result<Vec<Override>> {
    let connection = publisher.connection().endpoint().connect().await?;
    let channel = in_time(connection.create_channel()).await?;

    let probe = Probe::declare(&channel, publisher, prefix, FieldTable::default()).await?;
    let delivery_limit = probe.delivery_limit().await?;
    let max_length = probe.max_length().await?;
    probe.delete().await?;

    let mut refusing = FieldTable::default();
    refusing.insert("x-max-length".into(), AMQPValue::LongInt(1));
    refusing.insert("x-overflow".into(), text("reject-publish"));
    let probe = Probe::declare(&channel, publisher, prefix, refusing).await?;
    let overflow = probe.overflow().await?;
    probe.delete().await?;

    Ok([delivery_limit, max_length, overflow].into_iter().flatten().collect())
}

/// Logs each override once. It waits a little first, so that a short command probes nothing.
pub async fn warn_of_overrides(endpoint: Endpoint, prefix: String) {
    tokio::time::sleep(Duration::from_secs(3)).await;
    let overrides = loop {
        match find_overrides(&Publisher::new(endpoint.clone()), &prefix).await {
            Ok(overrides) => break overrides,
            Err(error) => tracing::debug!(%error, "cannot probe the broker's policies"),
        }
        tokio::time::sleep(Duration::from_mins(5)).await;
    };
    for found in overrides {
        tracing::warn!(advice = POLICY_ADVICE, "{found}");
    }
}

/// A short-lived queue, and an exchange of the same name that leads to it. The default exchange
/// would need a permission that a relay's user may lack.
struct Probe<'a> {
    channel: &'a Channel,
    publisher: &'a Publisher,
    name: ShortString,
}

impl<'a> Probe<'a> {
    async fn declare(
        channel: &'a Channel,
        publisher: &'a Publisher,
        prefix: &str,
        mut arguments: FieldTable,
    ) -> lapin::Result<Self> {
        let name = ShortString::from(format!("{prefix}/~probe/{:016x}", fastrand::u64(..)));
        arguments.insert("x-expires".into(), AMQPValue::LongLongInt(ABANDONED_AFTER));
        // No exchange has this name. It keeps the probe's messages out of a policy's own.
        arguments.insert("x-dead-letter-exchange".into(), text(format!("{name}/nowhere")));
        in_time(declare_quorum(channel, name.clone(), arguments)).await?;

        let none = FieldTable::default;
        let with_its_queue = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        let fanout = lapin::ExchangeKind::Fanout;
        in_time(channel.exchange_declare(name.clone(), fanout, with_its_queue, none())).await?;
        let binding =
            channel.queue_bind(name.clone(), name.clone(), "".into(), Default::default(), none());
        in_time(binding).await?;
        Ok(Self { channel, publisher, name })
    }

    /// Returns one message again and again, until it is gone.
    async fn delivery_limit(&self) -> lapin::Result<Option<Override>> {
        self.publish(1).await?;
        for returns in 0..=RETURNS_TRIED + 1 {
            let getting = self.channel.basic_get(self.name.clone(), Default::default());
            let Some(message) = in_time(getting).await? else {
                return Ok(returns.checked_sub(1).map(Override::DeliveryLimit));
            };
            let requeue = returns <= RETURNS_TRIED;
            in_time(message.reject(BasicRejectOptions { requeue })).await?;
        }
        Ok(None)
    }

    async fn max_length(&self) -> lapin::Result<Option<Override>> {
        let confirmed = self.publish(LENGTH_TRIED).await?;
        let kept = self.count().await?;
        Ok((kept < confirmed).then_some(Override::MaxLength(kept)))
    }

    /// The queue has room for one message, and should refuse the rest.
    async fn overflow(&self) -> lapin::Result<Option<Override>> {
        let confirmed = self.publish(3).await?;
        let kept = self.count().await?;
        Ok((kept < confirmed).then_some(Override::Overflow))
    }

    /// Publishes empty messages, and counts those that the queue took.
    async fn publish(&self, count: usize) -> lapin::Result<u32> {
        let message = Publication { exchange: self.name.clone(), ..Publication::default() };
        let mut confirmed = 0;
        for receipt in self.publisher.publish(&vec![message; count], Patience::Limited).await {
            match receipt {
                Receipt::Routed => confirmed += 1,
                Receipt::Nacked | Receipt::Unroutable => {}
                Receipt::Blocked => return Err(io::Error::other(ALARM).into()),
                Receipt::Refused(error) | Receipt::Unsent(error) | Receipt::Unknown(error) => {
                    return Err(error);
                }
            }
        }
        Ok(confirmed)
    }

    async fn count(&self) -> lapin::Result<u32> {
        Ok(in_time(inspect(self.channel, self.name.clone())).await?.message_count())
    }

    async fn delete(self) -> lapin::Result<()> {
        in_time(self.channel.queue_delete(self.name, Default::default())).await.map(drop)
    }
}
