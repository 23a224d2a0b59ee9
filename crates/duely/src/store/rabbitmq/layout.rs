//! The queues and exchanges that Duely declares, as `docs/rabbitmq.md` lists them.

use crate::model::time::Millis;
use duely_amqp::{declare_fanout, declare_quorum, text};
use lapin::Channel;
use lapin::types::{AMQPValue, FieldTable, ShortString};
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
/// The queue for a message on the ladder that has no queue of its own.
pub(super) const UNADDRESSED: &str = "unaddressed";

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
    pub(super) const BOTH: [Self; 2] = [Self::Small, Self::Large];

    pub(super) fn for_size(bytes: usize) -> Self {
        if bytes <= 16 << 10 { Self::Small } else { Self::Large }
    }

    pub(super) fn prefetch(self) -> u16 {
        if self == Self::Small { 4000 } else { 64 }
    }

    /// The longest rung that fits in `wait`: 1, 2 or 3 times a power of four steps. If none
    /// fits, it is the foot.
    pub(super) fn rung(self, wait: Millis) -> Destination {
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

    pub(super) fn is_topic(&self) -> bool {
        matches!(self, Self::Topic(_))
    }

    /// No name holds a `/`, so no two queues share one.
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
        let name = self.name(namespace);
        let (target, ttl) = match self {
            Self::Delay(queue, ttl) => (Self::Ready(queue.clone()), *ttl),
            Self::Rung(ladder, ttl) => (Self::Foot(*ladder), *ttl),
            Self::Topic(_) => return declare_fanout(channel, name).await,
            Self::Ready(queue) => {
                // Counting a queue that does not exist puts an error in the broker's log.
                for it in [self.clone(), Self::Suspects(queue.clone()), Self::Dead(queue.clone())] {
                    declare_quorum(channel, it.name(namespace), FieldTable::default()).await?;
                }
                return Ok(());
            }
            Self::Suspects(_) | Self::Dead(_) | Self::Foot(_) => {
                return declare_quorum(channel, name, FieldTable::default()).await;
            }
        };
        Box::pin(target.declare(channel, namespace)).await?;
        declare_quorum(channel, name, move_after(ttl, target.name(namespace))).await
    }
}

/// The arguments of a queue whose messages go on to `target` after `ttl`.
fn move_after(ttl: Millis, target: ShortString) -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-message-ttl".into(), AMQPValue::LongLongInt(ttl as i64));
    arguments.insert("x-dead-letter-exchange".into(), text(""));
    arguments.insert("x-dead-letter-routing-key".into(), text(target.as_str()));
    // Without both of these, a crash of the broker loses what it was moving.
    arguments.insert("x-dead-letter-strategy".into(), text("at-least-once"));
    arguments.insert("x-overflow".into(), text("reject-publish"));
    arguments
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
            while let Destination::Rung(_, ttl) = Ladder::Small.rung(wait) {
                assert!(ttl + MARGIN <= wait && ttl <= MAX_TTL);
                rungs.insert(ttl);
                wait = (wait - ttl) % (4 * ttl);
            }
            assert!(wait < LAST_WAIT);
        }
        assert_eq!(rungs.len(), 40);
    }
}
