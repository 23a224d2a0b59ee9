//! A channel that messages arrive on. Each stays the broker's until it is acknowledged here, which
//! happens only once it is done or its copy in another queue is confirmed.

use super::errors::ask;
use super::layout::Destination;
use super::link::Link;
use super::message::Message;
use super::publish::Parcel;
use super::time::now;
use crate::model::time::Millis;
use crate::{ErrorKind, Result};
use duely_amqp::Patience;
use duely_amqp::reply::SUCCESS;
use futures_util::future::try_join_all;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicCancelOptions, BasicQosOptions};
use lapin::types::ShortString;
use lapin::{Channel, Consumer};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

/// How long a message that its queue refused waits on the ladder before another try.
const DETOUR: Millis = 5000;

pub(super) struct ReadChannel {
    link: Arc<Link>,
    channel: Channel,
    acked: Mutex<Acked>,
}

/// A message that has not been acknowledged.
pub(super) struct Delivered {
    pub tag: u64,
    pub message: Message,
    /// Counts it against its subscription's window.
    pub credit: Option<Arc<()>>,
}

/// The delivery tags that are acknowledged: all up to `through`, and those `beyond` a gap.
#[derive(Default)]
struct Acked {
    through: u64,
    beyond: BTreeSet<u64>,
}

impl ReadChannel {
    /// Declares the queues that it will read, and opens a channel.
    pub(super) async fn open(link: &Arc<Link>, queues: &[Destination]) -> Result<Arc<Self>> {
        try_join_all(queues.iter().map(|queue| link.declare(queue))).await?;
        Ok(Self::on(link, link.channel().await?))
    }

    pub(super) fn on(link: &Arc<Link>, channel: Channel) -> Arc<Self> {
        Arc::new(Self { link: link.clone(), channel, acked: Mutex::default() })
    }

    pub(super) fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    /// Lets the broker send messages for as long as fewer than `window` are unacknowledged.
    pub(super) async fn subscribe(
        &self,
        destination: &Destination,
        window: u16,
    ) -> Result<Consumer> {
        ask(self.channel.basic_qos(window, BasicQosOptions::default())).await?;
        let name = destination.name(&self.link.namespace);
        let tag = ShortString::default();
        ask(self.channel.basic_consume(name, tag, Default::default(), Default::default())).await
    }

    pub(super) async fn cancel(&self, tag: ShortString) -> Result<()> {
        ask(self.channel.basic_cancel(tag, BasicCancelOptions::default())).await
    }

    pub(super) async fn get(&self, destination: &Destination) -> Result<Option<Delivery>> {
        let getting =
            self.channel.basic_get(destination.name(&self.link.namespace), Default::default());
        Ok(ask(getting).await?.map(|message| message.delivery))
    }

    /// Once this returns, the broker has seen every earlier acknowledgement.
    pub(super) async fn count(&self, destination: &Destination) -> Result<u64> {
        let name = destination.name(&self.link.namespace);
        Ok(ask(duely_amqp::inspect(&self.channel, name)).await?.message_count().into())
    }

    pub(super) async fn ack(&self, tags: Vec<u64>) -> Result<()> {
        // Locked to the end: acknowledging a tag that a later run has covered closes the channel.
        let Acked { through, beyond } = &mut *self.acked.lock().await;
        beyond.extend(&tags);
        while beyond.remove(&(*through + 1)) {
            *through += 1;
        }
        // One frame for a whole run is also one write to the queue's log.
        let (run, singles): (Vec<_>, Vec<_>) = tags.into_iter().partition(|tag| tag <= through);
        let mut acks = Vec::new();
        if let Some(last) = run.into_iter().max() {
            acks.push(self.channel.basic_ack(last, BasicAckOptions { multiple: true }));
        }
        for tag in singles {
            acks.push(self.channel.basic_ack(tag, BasicAckOptions { multiple: false }));
        }
        ask(try_join_all(acks)).await.map(drop)
    }

    /// Moves each message to where it now belongs. It keeps trying until the channel closes, and
    /// by then the broker has them back. Returns whether all were moved.
    pub(super) async fn forward(self: Arc<Self>, mut jobs: Vec<Delivered>) -> bool {
        // The publisher waits for its confirms whenever the exchange changes.
        jobs.sort_by(|a, b| a.message.topic.cmp(&b.message.topic));
        let mut moves: Vec<_> = jobs.into_iter().map(|job| Move { job, refused: false }).collect();
        let mut tries = 0_u32;
        loop {
            let Err(error) = self.try_moves(&mut moves).await else { return true };
            if tries == 0 && self.is_open() {
                tracing::warn!(%error, jobs = moves.len(), "cannot move jobs on; trying again");
            }
            tokio::time::sleep(Duration::from_millis(100) * tries.min(10)).await;
            if !self.is_open() {
                return false;
            }
            tries = tries.saturating_add(1);
        }
    }

    /// Leaves in `moves` those that failed.
    async fn try_moves(&self, moves: &mut Vec<Move>) -> Result<()> {
        let now = now();
        let parcels: Vec<_> = moves.iter_mut().map(|it| it.parcel(now)).collect();
        let answers = self.link.publish(&parcels, Patience::Endless).await?;

        let mut moved = Vec::new();
        let mut outcome = Ok(());
        let tried = std::mem::take(moves).into_iter().zip(parcels).zip(answers);
        for ((Move { mut job, .. }, parcel), answer) in tried {
            let Err(error) = answer else {
                moved.push(job.tag);
                continue;
            };
            // Either no queue is bound to the topic, or more tries would repeat the others' copies.
            let is_final = parcel.destination.is_topic()
                && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Uncertain);
            if is_final {
                job.message.bury(&error);
            }
            moves.push(Move { job, refused: !is_final });
            outcome = Err(error);
        }
        self.ack(moved).await?;
        outcome
    }

    /// Gives the broker back whatever is not acknowledged.
    pub(super) async fn close(&self) {
        ask(self.channel.close(SUCCESS, "OK".into())).await.ok();
    }
}

/// A message on its way to another queue.
struct Move {
    job: Delivered,
    /// Whether that queue has refused it.
    refused: bool,
}

impl Move {
    fn parcel(&mut self, now: Millis) -> Parcel {
        let message = &mut self.job.message;
        // If they waited here, messages for one full queue would soon be all that the channel has.
        let destination =
            if self.refused { message.ladder().rung(DETOUR) } else { message.destination(now) };
        message.parcel(destination)
    }
}
