//! From the broker into the store. A message is acknowledged only once it is safe elsewhere.

use super::broker::{Broker, Fate, MISMATCH, Publisher, code, within};
use super::message::Message;
use super::{BATCH, Fault, OPENING, PAUSE};
use crate::Error;
use duely::{Bytes, ErrorKind, Queue};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Acker, Channel, Connection, Consumer, ExchangeKind};
use std::io;
use tokio_util::sync::CancellationToken;

struct Intake {
    broker: Broker,
    queue: Queue<Bytes>,
    connection: Connection,
    channel: Channel,
    consumer: Consumer,
    /// The broker's queue for messages that the store cannot hold, and the way to it.
    refused: String,
    publisher: Option<Publisher>,
}

/// Stores messages until `stopping` is cancelled or the connection fails.
pub(super) async fn run(
    broker: &Broker,
    queue: &Queue<Bytes>,
    stopping: &CancellationToken,
) -> Result<(), Fault> {
    let opening = within(OPENING, Intake::open(broker, queue.clone()));
    let mut intake = match stopping.run_until_cancelled(opening).await {
        None => return Ok(()),
        Some(Err(error)) if code(&error) == Some(MISMATCH) => {
            let advice = "`from` must be a new name, which Duely declares as a fanout";
            return Err(Fault::Mistake(Error::new(error).context(advice)));
        }
        Some(intake) => intake?,
    };
    let result = intake.take_all(stopping).await;
    // The reply shows that the broker has seen every acknowledgement.
    within(5 * PAUSE, intake.connection.close(200, "".into())).await.ok();
    Ok(result?)
}

impl Intake {
    async fn open(broker: &Broker, queue: Queue<Bytes>) -> lapin::Result<Self> {
        let (from, connection) = (queue.name(), broker.connect().await?);
        let (inbox, refused) = (format!("duely.relay.{from}"), format!("duely.refused.{from}"));
        let (channel, none) = (connection.create_channel().await?, FieldTable::default);
        declare(&channel, from, &inbox).await?;
        channel.basic_qos(2 * BATCH as u16, Default::default()).await?;
        let consumer =
            channel.basic_consume(inbox.into(), "".into(), Default::default(), none()).await?;
        let broker = broker.clone();
        Ok(Self { broker, queue, connection, channel, consumer, refused, publisher: None })
    }

    async fn take_all(&mut self, stopping: &CancellationToken) -> lapin::Result<()> {
        let mut batches = self.consumer.clone().ready_chunks(BATCH);
        while let Some(batch) = stopping.run_until_cancelled(batches.next()).await {
            let batch = batch.ok_or_else(|| io::Error::other("the relay's queue was deleted"))?;
            let mut received = Vec::new();
            for delivery in batch {
                let mut delivery = delivery?;
                received.push((Message::received(&mut delivery), delivery.acker));
            }
            self.store(received, stopping).await?;
        }
        Ok(())
    }

    async fn store(
        &mut self,
        mut left: Vec<(Message, Acker)>,
        stopping: &CancellationToken,
    ) -> lapin::Result<()> {
        let (mut most, mut failures) = (BATCH, 0u32);
        // Once the channel is gone the broker delivers these again, and storing would double them.
        while !left.is_empty() && self.channel.status().connected() {
            let jobs = left.iter().take(most).map_while(|(message, _)| message.to_job().ok());
            let jobs: Vec<_> = jobs.collect();
            let (count, result) = (jobs.len(), self.queue.send_all(jobs).await);
            let stored = result.as_ref().map_or_else(duely::Error::stored, Vec::len);
            let ack =
                |(_, acker): (Message, Acker)| async move { acker.ack(Default::default()).await };
            try_join_all(left.drain(..stored).map(ack)).await?;

            let refusal = match result {
                Ok(_) if count > 0 => None,
                Ok(_) => left[0].0.to_job().err().map(|error| error.to_string()),
                Err(error) if !matches!(error.kind(), ErrorKind::Invalid | ErrorKind::TooLarge) => {
                    failures += 1;
                    if failures.is_power_of_two() {
                        tracing::warn!(from = self.queue.name(), %error, "cannot store; waiting");
                    }
                    if stopping.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none() {
                        break;
                    }
                    continue;
                }
                // One bad job refuses the whole call. Halving finds it.
                Err(_) if count > 1 => {
                    most = count / 2;
                    continue;
                }
                Err(error) => Some(error.to_string().trim_start_matches("job 1: ").into()),
            };
            if let Some(reason) = refusal {
                let (message, acker) = left.remove(0);
                self.set_aside(message, acker, &reason).await?;
            }
            most = BATCH.min(2 * most);
        }
        Ok(())
    }

    async fn set_aside(
        &mut self,
        message: Message,
        acker: Acker,
        reason: &str,
    ) -> lapin::Result<()> {
        let (from, kept_in) = (self.queue.name(), self.refused.as_str());
        let publisher = match &mut self.publisher {
            Some(publisher) => publisher,
            none => none.insert(Publisher::open(&self.broker).await?),
        };
        declare(&self.channel, kept_in, kept_in).await?;

        let message = message.refused(reason, self.broker.user());
        match publisher.publish(kept_in, &[message]).await.remove(0) {
            Fate::Routed => {
                tracing::warn!(from, reason, kept_in, "cannot hold a message");
                acker.ack(Default::default()).await?;
            }
            // Unacknowledged, it stays with the broker and holds up no other.
            Fate::Refused(error) => {
                tracing::error!(from, reason, error, "cannot set a message aside")
            }
            Fate::Unknown(error) => return Err(error),
        }
        Ok(())
    }
}

/// A fanout exchange and its one queue, which a message reaches whatever its routing key.
async fn declare(channel: &Channel, exchange: &str, queue: &str) -> lapin::Result<()> {
    let none = FieldTable::default;
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    channel.exchange_declare(exchange.into(), ExchangeKind::Fanout, durable, none()).await?;
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    // RabbitMQ 4 drops a message after 20 deliveries, and 3.10 misreads the -1 for "no limit".
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(1_000_000_000));
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), durable, arguments).await?;
    channel.queue_bind(queue.into(), exchange.into(), "".into(), Default::default(), none()).await
}
