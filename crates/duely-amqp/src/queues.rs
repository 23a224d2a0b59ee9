//! Declaring and reading queues in the way that the store and the relay both do.

use crate::reply::{RESOURCE_LOCKED, code};
use lapin::message::Delivery;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Connection, ExchangeKind, Queue};

/// RabbitMQ 4 drops a message at its 21st delivery, and 3.10 reads "no limit" (-1) as none left.
const DELIVERY_LIMIT: i32 = 1_000_000_000;

/// Text as the value of a header or an argument.
pub fn text(text: impl AsRef<str>) -> AMQPValue {
    AMQPValue::LongString(text.as_ref().into())
}

/// Declares a quorum queue with no delivery limit to speak of, and with these further arguments.
pub async fn declare_quorum(
    channel: &Channel,
    name: ShortString,
    mut arguments: FieldTable,
) -> lapin::Result<()> {
    arguments.insert("x-queue-type".into(), text("quorum"));
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(DELIVERY_LIMIT));
    channel.queue_declare(name, QueueDeclareOptions::durable(), arguments).await?;
    Ok(())
}

/// Declares a durable fanout exchange.
pub async fn declare_fanout(channel: &Channel, name: ShortString) -> lapin::Result<()> {
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    channel.exchange_declare(name, ExchangeKind::Fanout, durable, FieldTable::default()).await
}

/// A queue's counts. If it does not exist, the broker closes the channel.
pub async fn inspect(channel: &Channel, name: ShortString) -> lapin::Result<Queue> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    channel.queue_declare(name, passive, FieldTable::default()).await
}

/// Returns whether this connection now holds the lock of this name. The lock is an exclusive
/// queue, which the broker removes when the connection ends.
pub async fn try_lock(connection: &Connection, name: ShortString) -> lapin::Result<bool> {
    let channel = connection.create_channel().await?;
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    match channel.queue_declare(name, exclusive, FieldTable::default()).await {
        Ok(_) => Ok(true),
        Err(error) if code(&error) == Some(RESOURCE_LOCKED) => Ok(false),
        Err(error) => Err(error),
    }
}

/// How often the broker has had to take this message back from a consumer.
pub fn times_returned(delivery: &Delivery) -> u32 {
    // On a first delivery the header can only be the publisher's.
    if !delivery.redelivered {
        return 0;
    }
    let headers = delivery.properties.headers().as_ref();
    match headers.and_then(|headers| headers.inner().get("x-delivery-count")) {
        Some(&AMQPValue::LongLongInt(count)) => count.try_into().unwrap_or(u32::MAX),
        _ => 1,
    }
}
