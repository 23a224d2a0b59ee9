//! What a relay declares on the broker, as `docs/relay.md` lists it.

use duely_amqp::{declare_fanout, declare_quorum};
use lapin::Channel;
use lapin::types::{FieldTable, ShortString};

/// The names that belong to the relay from one exchange.
#[derive(Clone)]
pub(super) struct Layout {
    /// The exchange that applications publish to.
    pub from: ShortString,
    /// The queue behind `from`. An exchange of this name leads to it too, for the relay's own
    /// messages, which other queues that are bound to `from` must not see.
    pub inbox: ShortString,
    /// The exchange and the queue for messages that cannot be held.
    pub refused: ShortString,
    /// The exclusive queue of the one server that reads the inbox.
    pub lock: ShortString,
    /// The exchange on which that server tells the others of the markers that it has reached.
    pub replies: ShortString,
}

impl Layout {
    pub(super) fn new(from: &str) -> Self {
        Self {
            from: from.into(),
            inbox: format!("duely.relay.{from}").into(),
            refused: format!("duely.refused.{from}").into(),
            lock: format!("duely.relay.{from}/lock").into(),
            replies: format!("duely.relay.{from}/replies").into(),
        }
    }

    pub(super) async fn declare_inbox(&self, channel: &Channel) -> lapin::Result<()> {
        declare_fanout(channel, self.from.clone()).await?;
        declare_with_exchange(channel, &self.inbox).await?;
        bind(channel, &self.from, &self.inbox).await
    }

    pub(super) async fn declare_refused(&self, channel: &Channel) -> lapin::Result<()> {
        declare_with_exchange(channel, &self.refused).await
    }
}

/// A queue, and a fanout of the same name by which a message reaches it whatever its routing key.
async fn declare_with_exchange(channel: &Channel, name: &ShortString) -> lapin::Result<()> {
    declare_fanout(channel, name.clone()).await?;
    declare_quorum(channel, name.clone(), FieldTable::default()).await?;
    bind(channel, name, name).await
}

pub(super) async fn bind(
    channel: &Channel,
    exchange: &ShortString,
    queue: &ShortString,
) -> lapin::Result<()> {
    let none = FieldTable::default();
    channel.queue_bind(queue.clone(), exchange.clone(), "".into(), Default::default(), none).await
}
