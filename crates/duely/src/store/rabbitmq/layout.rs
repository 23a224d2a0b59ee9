//! The queues and exchanges that Duely declares, as `docs/rabbitmq.md` lists them.

use crate::model::time::Millis;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, ExchangeKind};
use std::sync::Arc;

/// The version of these names and of the messages in them. It is apart from the other stores'
/// format, since a new one would strand the jobs on the old ladder.
pub(super) const LAYOUT: u64 = 1;
/// The ladder's shortest rung.
const STEP: Millis = 256;
/// A job leaves the ladder at least this long before it is due, as the broker's timers run late.
const MARGIN: Millis = 64;
/// A wait shorter than this is spent in a consumer's memory.
pub(super) const LAST_WAIT: Millis = STEP + MARGIN;
/// The longest TTL that RabbitMQ takes: ten years.
const MAX_TTL: Millis = 315_360_000_000;

/// Where a message can be published.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Destination {
    Ready(Arc<str>),
    /// Jobs that may be what crashes their worker. They are fetched one at a time.
    Suspects(Arc<str>),
    Dead(Arc<str>),
    /// A queue's fixed `delay`.
    Delay(Arc<str>, Millis),
    Rung(Ladder, Millis),
    /// Where every rung of a ladder ends.
    Foot(Ladder),
    Topic(Arc<str>),
}

/// AMQP limits a consumer by messages and not by bytes, so large ones have a ladder of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Ladder {
    Small,
    Large,
}

impl Ladder {
    pub(super) fn for_size(bytes: usize) -> Self {
        if bytes <= 16 << 10 { Self::Small } else { Self::Large }
    }

    pub(super) fn prefetch(self) -> u16 {
        if self == Self::Small { 4000 } else { 64 }
    }

    /// The longest rung that fits in `wait`: 1, 2 or 3 times a power of four steps.
    pub(super) fn destination(self, wait: Millis) -> Destination {
        let steps = (wait.saturating_sub(MARGIN) / STEP).min(4_u64.pow(13));
        match steps.checked_ilog(4).map(|power| 4_u64.pow(power)) {
            Some(unit) => Destination::Rung(self, steps / unit * unit * STEP),
            None => Destination::Foot(self),
        }
    }
}

impl Destination {
    /// Where the broker alone can wait out a queue's `delay`.
    pub(super) fn fixed_delay(queue: &Arc<str>, delay: Millis) -> Option<Self> {
        (1..=MAX_TTL).contains(&delay).then(|| Self::Delay(queue.clone(), delay))
    }

    /// No name holds a `/`, so no two places share one.
    pub(super) fn name(&self, namespace: &str) -> ShortString {
        let ladder = |ladder: &Ladder| {
            let size = if *ladder == Ladder::Small { "small" } else { "large" };
            format!("duely/{namespace}/~ladder{LAYOUT}/{size}")
        };
        ShortString::from(match self {
            Self::Ready(name) | Self::Topic(name) => format!("duely/{namespace}/{name}"),
            Self::Suspects(queue) => format!("duely/{namespace}/{queue}/suspects"),
            Self::Dead(queue) => format!("duely/{namespace}/{queue}/dead"),
            Self::Delay(queue, ttl) => format!("duely/{namespace}/{queue}/delay/{ttl}"),
            Self::Rung(size, ttl) => format!("{}/{ttl}", ladder(size)),
            Self::Foot(size) => ladder(size),
        })
    }

    /// The exchange and the routing key.
    pub(super) fn route(&self, namespace: &str) -> (ShortString, ShortString) {
        match self {
            Self::Topic(_) => (self.name(namespace), ShortString::default()),
            _ => (ShortString::default(), self.name(namespace)),
        }
    }

    /// Declares it, with the queues that its messages go on to.
    pub(super) async fn declare(&self, channel: &Channel, namespace: &str) -> lapin::Result<()> {
        let text = |text: &str| AMQPValue::LongString(text.into());
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), text("quorum"));
        // RabbitMQ 4 drops a message at its 21st delivery, and 3.10 reads "no limit" as none left.
        arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(1_000_000_000));
        let drain = match self {
            Self::Delay(queue, ttl) => Some((Self::Ready(queue.clone()), *ttl)),
            Self::Rung(ladder, ttl) => Some((Self::Foot(*ladder), *ttl)),
            Self::Topic(_) => {
                let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
                let (name, none) = (self.name(namespace), FieldTable::default());
                return channel.exchange_declare(name, ExchangeKind::Fanout, durable, none).await;
            }
            _ => None,
        };
        if let Some((target, ttl)) = drain {
            Box::pin(target.declare(channel, namespace)).await?;
            // Without all of these, a crash of the broker loses what it was dead-lettering.
            for (name, value) in [
                ("x-message-ttl", AMQPValue::LongLongInt(ttl as i64)),
                ("x-dead-letter-exchange", text("")),
                ("x-dead-letter-routing-key", text(target.name(namespace).as_str())),
                ("x-dead-letter-strategy", text("at-least-once")),
                ("x-overflow", text("reject-publish")),
            ] {
                arguments.insert(name.into(), value);
            }
        }
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        channel.queue_declare(self.name(namespace), durable, arguments).await?;
        // Counting a queue that does not exist puts an error in the broker's log.
        if let Self::Ready(queue) = self {
            for destination in [Self::Suspects(queue.clone()), Self::Dead(queue.clone())] {
                Box::pin(destination.declare(channel, namespace)).await?;
            }
        }
        Ok(())
    }

    /// How many messages wait in this queue, which must exist.
    pub(super) async fn count(&self, channel: &Channel, namespace: &str) -> lapin::Result<u64> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = channel.queue_declare(self.name(namespace), passive, FieldTable::default());
        Ok(queue.await?.message_count().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::LATEST;
    use std::collections::HashSet;

    #[test]
    fn forty_rungs_cover_any_wait_and_none_overshoots() {
        let mut rungs = HashSet::new();
        for mut wait in (0..20_000).map(|n| 1.002_f64.powi(n) as Millis).filter(|&it| it < LATEST) {
            while let Destination::Rung(_, ttl) = Ladder::Small.destination(wait) {
                assert!(ttl + MARGIN <= wait && ttl <= MAX_TTL);
                rungs.insert(ttl);
                wait = (wait - ttl) % (4 * ttl);
            }
            assert!(wait < LAST_WAIT);
        }
        assert_eq!(rungs.len(), 40);
    }
}
