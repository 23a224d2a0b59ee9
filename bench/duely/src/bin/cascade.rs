//! The usual way to delay on RabbitMQ with no plugin: a cascade of TTL queues, one for each bit of
//! the delay. The routing key spells the bits; a 1 enters its level's queue, and a 0 skips it.

use anyhow::{Result, ensure};
use futures::{TryStreamExt, future::try_join_all};
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ExchangeKind};
use tokio::runtime::Builder;
use workload::{Driver, Message, Setup, drive, handle, now, serve};

/// Enough for a year, in milliseconds.
const LEVELS: usize = 35;
const READY: &str = "ready";
const PREFETCH: u16 = 1000;

#[derive(Clone)]
struct Cascade {
    channel: Channel,
    setup: &'static Setup,
}

/// The exchange and the queue of a bit, counted from 1. Level 0 leads to the ready queue.
fn level(number: usize) -> ShortString {
    format!("level-{number}").into()
}

async fn open(setup: &Setup) -> Result<Channel> {
    Ok(Connection::connect(&setup.url, Default::default()).await?.create_channel().await?)
}

async fn declare(channel: &Channel, number: usize) -> lapin::Result<()> {
    let text = |text: &str| AMQPValue::LongString(text.into());
    let name = level(number);
    let none = FieldTable::default;
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    channel.exchange_declare(name.clone(), ExchangeKind::Topic, durable, none()).await?;

    let mut arguments = none();
    let higher_bits = "*.".repeat(LEVELS - number);
    arguments.insert("x-queue-type".into(), text("quorum"));
    let (queue, key) = if number == 0 {
        (READY.into(), "#".into())
    } else {
        let next = level(number - 1);
        let skip = format!("{higher_bits}0.#").into();
        arguments.insert("x-message-ttl".into(), AMQPValue::LongLongInt(1 << (number - 1)));
        arguments.insert("x-dead-letter-exchange".into(), text(next.as_str()));
        arguments.insert("x-dead-letter-strategy".into(), text("at-least-once"));
        arguments.insert("x-overflow".into(), text("reject-publish"));
        channel.exchange_bind(next, name.clone(), skip, Default::default(), none()).await?;
        (name.clone(), format!("{higher_bits}1.#").into())
    };
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.clone(), durable, arguments).await?;
    channel.queue_bind(queue, name, key, Default::default(), none()).await
}

impl Driver for Cascade {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        let channel = open(setup).await?;
        for number in 0..=LEVELS {
            declare(&channel, number).await?;
        }
        channel.confirm_select(Default::default()).await?;
        Ok(Self { channel, setup })
    }

    async fn caller(&self) -> Result<Self> {
        Ok(self.clone())
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        self.send_all(vec![message]).await
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        let publish = async |message: Message| {
            let delay = message.due.saturating_sub(now() as u64);
            let bits = (0..LEVELS).rev().map(|bit| if delay >> bit & 1 == 1 { "1." } else { "0." });
            let key = bits.chain([READY]).collect::<String>().into();
            // Straight to the highest bit that is set.
            let first = level((u64::BITS - delay.leading_zeros()) as usize);
            let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
            let persistent = BasicProperties::default().with_delivery_mode(2);
            let body = serde_json::to_vec(&message)?;
            let confirm = self.channel.basic_publish(first, key, mandatory, &body, persistent);
            ensure!(confirm.await?.await? == Confirmation::Ack(None), "a publish was refused");
            Ok(())
        };
        try_join_all(messages.into_iter().map(publish)).await.map(drop)
    }

    async fn work(&self) -> Result<()> {
        let channel = open(self.setup).await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        let (options, arguments) = Default::default();
        let consumer = channel.basic_consume(READY.into(), "".into(), options, arguments).await?;
        tokio::spawn(async move {
            let mut batches = consumer.try_ready_chunks(PREFETCH.into());
            while let Some(batch) = batches.try_next().await.unwrap() {
                for delivery in &batch {
                    let message: Message = serde_json::from_slice(&delivery.data).unwrap();
                    handle(message.i, message.due);
                }
                let last = batch[batch.len() - 1].delivery_tag;
                channel.basic_ack(last, BasicAckOptions { multiple: true }).await.unwrap();
            }
        });
        Ok(())
    }

    async fn stored(&mut self) -> Result<u64> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.channel.queue_declare(READY.into(), passive, Default::default()).await?;
        Ok(queue.message_count().into())
    }
}

fn main() -> Result<()> {
    serve(|_| Builder::new_multi_thread(), drive::<Cascade>)
}
