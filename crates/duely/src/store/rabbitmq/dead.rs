//! Reading, reviving and removing dead jobs.
//!
//! A broker shows a message only by delivering it, and a policy's delivery limit drops one that is
//! given back too often. So each call takes every job from the dead queue, and publishes again
//! those that stay.

use super::errors::{ask, failure, unconfirmed};
use super::layout::Destination;
use super::link::Link;
use super::message::Message;
use super::read_channel::{Delivered, ReadChannel};
use crate::store::{Action, DeadJob};
use crate::{Error, ErrorKind, Result};
use duely_amqp::reply::{SUCCESS, TIMEOUT};
use duely_amqp::{ALARM, Patience, Publication, Receipt, try_lock};
use futures_util::{StreamExt, TryStreamExt};
use lapin::Connection;
use lapin::types::ShortString;
use std::sync::Arc;
use std::time::Duration;

/// How many messages are taken at a time.
const CHUNK: u64 = 200;

/// One pass over a queue's dead jobs. Each job that it gives must be forwarded or removed.
pub(super) struct DeadReader {
    link: Arc<Link>,
    queue: Arc<str>,
    /// Its own, since the lock ends with it.
    connection: Connection,
    lock: ShortString,
    channel: Arc<ReadChannel>,
    unread: u64,
}

impl DeadReader {
    pub(super) async fn begin(link: &Arc<Link>, queue: Arc<str>) -> Result<Self> {
        let connection = ask(link.endpoint().connect()).await?;
        let dead = Destination::Dead(queue.clone());
        // Two passes at once would each see a part.
        let lock = ShortString::from(format!("{}/lock", dead.name(&link.namespace)));
        let locking = ask(async {
            while !try_lock(&connection, lock.clone()).await? {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        });
        locking.await.map_err(|error| error.context("waiting for the dead jobs"))?;
        let channel = ReadChannel::on(link, ask(connection.create_channel()).await?);
        let unread = link.count(&dead).await?;
        Ok(Self { link: link.clone(), queue, connection, lock, channel, unread })
    }

    /// Fails if the jobs could not be put back, so that none is taken.
    pub(super) async fn check_publishing(&self) -> Result<()> {
        if self.unread == 0 {
            return Ok(());
        }
        // A broker with an alarm still takes one message from a connection, and then blocks it.
        for _ in 0..2 {
            let sent = self.send_trial().await;
            sent.map_err(|error| error.context("reading dead jobs means publishing them again"))?;
        }
        Ok(())
    }

    /// Sends an empty message to the lock, with which it will vanish.
    async fn send_trial(&self) -> Result<()> {
        let trial = Publication { routing_key: self.lock.clone(), ..Publication::default() };
        let publisher = &self.link.publisher;
        match publisher.publish_one(trial, Patience::Limited).await {
            Receipt::Routed | Receipt::Unroutable | Receipt::Nacked => Ok(()),
            Receipt::Blocked => Err(Error::new(ErrorKind::Full, ALARM)),
            Receipt::Unknown(_) if publisher.is_blocked().await => {
                Err(Error::new(ErrorKind::Full, ALARM))
            }
            Receipt::Refused(error) | Receipt::Unsent(error) | Receipt::Unknown(error) => {
                Err(failure(error))
            }
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Delivered>>> {
        let count = self.unread.min(CHUNK);
        if count == 0 {
            return Ok(None);
        }
        let dead = Destination::Dead(self.queue.clone());
        let mut consumer = self.channel.subscribe(&dead, count as u16).await?;
        let deliveries: Vec<_> = ask(consumer.by_ref().take(count as usize).try_collect()).await?;
        self.channel.cancel(consumer.tag()).await?;
        self.unread -= count;

        let mut jobs = Vec::new();
        for delivery in deliveries {
            let tag = delivery.delivery_tag;
            let mut message = Message::read(delivery, self.queue.clone(), 0);
            // One that another client put here does not say when it died.
            message.died = message.died.or(Some(message.record.sent_at));
            jobs.push(Delivered { tag, message, credit: None });
        }
        Ok(Some(jobs))
    }

    /// Puts the jobs back, but for those that were revived, which go to their queue.
    pub(super) async fn forward(&self, jobs: Vec<Delivered>) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        // The task keeps the jobs and goes on trying, however long an alarm lasts.
        let moving = tokio::spawn(self.channel.clone().forward(jobs));
        match tokio::time::timeout(TIMEOUT, moving).await {
            Ok(Ok(true)) => Ok(()),
            _ => Err(unconfirmed("the dead jobs were being moved")),
        }
    }

    async fn remove(&self, jobs: Vec<Delivered>) -> Result<()> {
        self.channel.ack(jobs.iter().map(|job| job.tag).collect()).await.map_err(unconfirmed)
    }

    pub(super) async fn end(self) -> Result<()> {
        self.channel.close().await;
        ask(self.connection.close(SUCCESS, "OK".into())).await
    }
}

/// Runs a pass to its end even if the caller is dropped, which would give its jobs back.
pub(super) async fn to_the_end<T: Send + 'static>(
    pass: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(pass).await.map_err(unconfirmed)?
}

/// Revives or discards one job, or else all, and counts them.
pub(super) async fn act(
    link: Arc<Link>,
    queue: Arc<str>,
    action: Action,
    one: Option<DeadJob>,
) -> Result<u64> {
    let revives = matches!(action, Action::Revive);
    let mut reader = DeadReader::begin(&link, queue).await?;
    // Removing them all publishes nothing, and is one way to end an alarm.
    if revives || one.is_some() {
        reader.check_publishing().await?;
    }
    let mut count = 0;
    while let Some(jobs) = reader.next().await? {
        let mut kept = Vec::new();
        let mut discarded = Vec::new();
        for mut job in jobs {
            let is_chosen = one.as_ref().is_none_or(|one| {
                let has_serial =
                    one.serial.is_none_or(|serial| serial == job.message.record.serial);
                count == 0 && job.message.id() == one.id && has_serial
            });
            if !is_chosen {
                kept.push(job);
                continue;
            }
            count += 1;
            if revives {
                job.message.revive();
                kept.push(job);
            } else {
                discarded.push(job);
            }
        }
        reader.remove(discarded).await?;
        reader.forward(kept).await?;
    }
    reader.end().await?;
    Ok(count)
}
