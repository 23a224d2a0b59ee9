//! The jobs that the broker has sent ahead for one consumer.
//!
//! A subscription's window is fixed, and cancelling one that is busy makes the broker count its
//! messages in transit as lost. So the window grows by adding subscriptions, and they are
//! cancelled only when there are plainly too many.

use super::errors::{failure, unavailable};
use super::layout::{Destination, LAST_WAIT};
use super::message::Message;
use super::read_channel::{Delivered, ReadChannel};
use super::time::now;
use crate::Result;
use crate::model::time::Millis;
use crate::store::MAX_JOBS;
use crate::store::record::SUSPECT_LAPSES;
use duely_amqp::times_returned;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::types::ShortString;
use std::collections::BTreeMap;
use std::sync::Arc;

/// How long a job may lie here unclaimed, or half of the window unused.
const MAX_UNUSED: Millis = 1000;
/// After this long with no message, the subscriptions are made anew.
const QUIET: Millis = 60_000;
/// The least time between two small additions to the window.
const GROWTH_PAUSE: Millis = 50;

pub(super) struct ReadAhead {
    channel: Arc<ReadChannel>,
    queue: Arc<str>,
    /// The queue's `delay`.
    pub delay: Millis,
    tags: Vec<ShortString>,
    /// `None` says that a subscription has ended.
    arrivals: SelectAll<BoxStream<'static, Option<lapin::Result<Delivery>>>>,
    /// How many unacknowledged jobs its subscriptions allow together.
    window: usize,
    /// Shared with each unacknowledged job that came through the window, so that its
    /// count of owners says how much of the window is in use.
    credit: Arc<()>,
    grown_at: Millis,
    needed_at: Millis,
    heard_at: Millis,
    /// By when each could first be claimed.
    jobs: BTreeMap<(Millis, u64), Delivered>,
    /// Jobs that belong somewhere else.
    pub leaving: Vec<Delivered>,
}

impl ReadAhead {
    pub(super) fn new(channel: Arc<ReadChannel>, queue: Arc<str>) -> Self {
        Self {
            channel,
            queue,
            delay: 0,
            tags: Vec::new(),
            arrivals: SelectAll::new(),
            window: 0,
            credit: Arc::default(),
            grown_at: 0,
            needed_at: 0,
            heard_at: now(),
            jobs: BTreeMap::new(),
            leaving: Vec::new(),
        }
    }

    /// Waits for messages, and takes in all that have come. Safe to drop.
    pub(super) async fn receive(&mut self) -> Result<()> {
        let Some(first) = self.arrivals.next().await else { return std::future::pending().await };
        let mut next = Some(first);
        while let Some(arrival) = next {
            let delivery = arrival.ok_or_else(|| unavailable("it ended the subscription"))?;
            self.admit(delivery.map_err(failure)?, Some(self.credit.clone()));
            next = self.arrivals.next().now_or_never().flatten();
        }
        Ok(())
    }

    /// Asks for one message, and returns whether there was one.
    pub(super) async fn fetch(&mut self) -> Result<bool> {
        let delivery = self.channel.get(&Destination::Ready(self.queue.clone())).await?;
        let Some(delivery) = delivery else { return Ok(false) };
        self.admit(delivery, None);
        Ok(true)
    }

    fn admit(&mut self, delivery: Delivery, credit: Option<Arc<()>>) {
        let tag = delivery.delivery_tag;
        let returns = times_returned(&delivery);
        let mut message = Message::read(delivery, self.queue.clone(), self.delay);
        // Whatever it was meant for, a message in a ready queue is that queue's job.
        message.topic = None;
        if message.died.is_some() {
            // Somebody moved it here from the dead with the broker's own tools.
            message.revive();
        }
        // The process that lost it may never have started it, so returns can make it a suspect
        // but cannot kill it.
        message.lapse(returns.min(SUSPECT_LAPSES.saturating_sub(message.record.lapses)));
        if let Err(newer) = message.check_format() {
            message.bury(newer);
        }
        let job = Delivered { tag, message, credit };
        let now = now();
        self.heard_at = now;
        let Message { record, died, .. } = &job.message;
        if died.is_some() || record.is_suspect() || record.due >= now + LAST_WAIT {
            self.leaving.push(job);
        } else {
            self.jobs.insert((record.due.max(now), tag), job);
        }
    }

    /// The first job, if it is due.
    pub(super) fn take(&mut self) -> Option<Delivered> {
        let first = self.jobs.first_entry()?;
        let (claimable_at, _) = *first.key();
        if claimable_at <= now() { Some(first.remove()) } else { None }
    }

    /// When the first job is, or was, there to be claimed.
    pub(super) fn first(&self) -> Option<Millis> {
        self.jobs.keys().next().map(|&(at, _)| at)
    }

    /// Whether a job has lain here so long that another consumer should have it.
    pub(super) fn is_stale(&self) -> bool {
        self.first().is_some_and(|first| first + MAX_UNUSED <= now())
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.heard_at + QUIET <= now()
    }

    pub(super) fn subscriptions(&self) -> usize {
        self.tags.len()
    }

    /// Whether acknowledging this job brings another.
    pub(super) fn is_refilled_by(&self, job: &Delivered) -> bool {
        job.credit.as_ref().is_some_and(|credit| Arc::ptr_eq(credit, &self.credit))
    }

    /// Whether the consumer wants fewer jobs than its first window, as one does before it stops.
    pub(super) fn would_overfill(&self, leased: usize, room: usize) -> bool {
        self.tags.len() == 1 && (room == 0 || (leased + room < self.window && self.open() == 0))
    }

    /// How many more jobs the broker may send.
    fn open(&self) -> usize {
        self.window.saturating_sub(Arc::strong_count(&self.credit) - 1)
    }

    /// Fits the window to a consumer that holds `leased` jobs and has `room` for more. Returns when
    /// to call again, if it is still too narrow.
    pub(super) async fn fit(&mut self, leased: usize, room: usize) -> Result<Option<Millis>> {
        let now = now();
        if 2 * (leased + room) >= self.window {
            self.needed_at = now;
        } else if self.needed_at + MAX_UNUSED <= now {
            self.cancel().await?;
        }
        let lacking = room.saturating_sub(self.open() + self.jobs.len()).min(MAX_JOBS);
        if lacking == 0 {
            return Ok(None);
        }
        // Each addition is one more subscription, so small ones are made only now and then.
        if 4 * lacking < self.window && now < self.grown_at + GROWTH_PAUSE {
            return Ok(Some(self.grown_at + GROWTH_PAUSE));
        }
        let ready = Destination::Ready(self.queue.clone());
        let consumer = self.channel.subscribe(&ready, lacking as u16).await?;
        self.tags.push(consumer.tag());
        self.arrivals.push(consumer.map(Some).chain(stream::iter([None])).boxed());
        self.window += lacking;
        self.grown_at = now;
        Ok(None)
    }

    /// Ends every subscription. What they brought stays.
    pub(super) async fn cancel(&mut self) -> Result<()> {
        for tag in std::mem::take(&mut self.tags) {
            self.channel.cancel(tag).await?;
        }
        while let Some(arrival) = self.arrivals.next().await {
            if let Some(Ok(delivery)) = arrival {
                self.admit(delivery, None);
            }
        }
        self.window = 0;
        self.credit = Arc::default();
        Ok(())
    }

    /// Ends every subscription, and lets all that they brought go.
    pub(super) async fn give_up(&mut self) -> Result<()> {
        self.cancel().await?;
        self.leaving.extend(std::mem::take(&mut self.jobs).into_values());
        Ok(())
    }
}
