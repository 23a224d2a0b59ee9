//! A channel that messages arrive on. Each stays the broker's until it is acknowledged here, which
//! happens only once it is done or its copy in another place is confirmed.

use super::layout::Destination;
use super::link::{Link, SUCCESS, ask};
use super::message::Message;
use super::now;
use super::publish::Patience;
use crate::Result;
use crate::model::time::Millis;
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
    pub link: Arc<Link>,
    pub channel: Channel,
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
    /// Declares what it will read, and opens a channel: if `apart`, on a connection of its own.
    pub(super) async fn open(
        link: &Arc<Link>,
        destinations: &[Destination],
        apart: bool,
    ) -> Result<Arc<Self>> {
        try_join_all(destinations.iter().map(|destination| link.declare(destination))).await?;
        let channel = match apart {
            true => ask(async { link.connect().await?.create_channel().await }).await?,
            false => link.channel().await?,
        };
        Ok(Self::on(link, channel))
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
        let (name, tag) = (destination.name(&self.link.namespace), ShortString::default());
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
        ask(destination.count(&self.channel, &self.link.namespace)).await
    }

    pub(super) async fn ack(&self, mut tags: Vec<u64>) -> Result<()> {
        // Held to the end: acknowledging a tag that a later run has covered closes the channel.
        let Acked { through, beyond } = &mut *self.acked.lock().await;
        beyond.extend(&tags);
        while beyond.remove(&(*through + 1)) {
            *through += 1;
        }
        // One frame for a whole run is also one write to the queue's log.
        let run = tags.extract_if(.., |tag| *tag <= *through).max();
        let frames = run.map(|last| (last, true)).into_iter();
        let mut acks = Vec::new();
        for (tag, multiple) in frames.chain(tags.into_iter().map(|tag| (tag, false))) {
            acks.push(self.channel.basic_ack(tag, BasicAckOptions { multiple }));
        }
        ask(try_join_all(acks)).await.map(drop)
    }

    /// Moves each message to where it now belongs. It keeps trying until the channel closes, and
    /// by then the broker has them back.
    pub(super) async fn forward(self: Arc<Self>, jobs: Vec<Delivered>) {
        let mut jobs: Vec<_> = jobs.into_iter().map(|job| (job, false)).collect();
        for tries in 0_u32.. {
            let now = now();
            let pack = |(Delivered { message, .. }, refused): &mut (Delivered, bool)| {
                // Held here, messages for one full queue would soon be all that this channel has.
                let destination = if *refused {
                    message.ladder().destination(DETOUR)
                } else {
                    message.destination(now)
                };
                message.parcel(destination, true)
            };
            let parcels: Vec<_> = jobs.iter_mut().map(pack).collect();
            let (mut stored, mut cause) = (Vec::new(), None);
            match self.link.publish(&parcels, Patience::Endless).await {
                Ok(answers) => {
                    for ((job, _), answer) in std::mem::take(&mut jobs).into_iter().zip(answers) {
                        match answer {
                            Ok(()) => stored.push(job.tag),
                            Err(error) => {
                                cause = Some(error);
                                jobs.push((job, true));
                            }
                        }
                    }
                }
                Err(error) => cause = Some(error),
            }
            let (Ok(()), Some(error)) = (self.ack(stored).await, cause) else { return };
            if tries == 0 {
                tracing::warn!(%error, jobs = jobs.len(), "cannot move jobs on; trying again");
            }
            tokio::time::sleep(Duration::from_millis(100) * tries.min(10)).await;
            if !self.is_open() {
                return;
            }
        }
    }

    /// Gives the broker back whatever is not acknowledged.
    pub(super) async fn close(&self) {
        ask(self.channel.close(SUCCESS, "OK".into())).await.ok();
    }
}
