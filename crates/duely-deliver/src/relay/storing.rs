//! From the inbox into the store, in order. A message is acknowledged only once it is safe elsewhere.

use super::batch::Batch;
use super::fault::{Fault, is_bad_input};
use super::ids::{IdUse, compare};
use super::layout::Layout;
use super::limits::{BATCH, PAUSE};
use super::markers::Markers;
use super::message::{Message, Storable};
use super::received::{Received, Step};
use duely::{Bytes, ErrorKind, NewJob, Outcome, Queue};
use duely_amqp::reply::in_time;
use duely_amqp::{ALARM, Patience, Publisher, Receipt};
use futures_util::future::join_all;
use futures_util::stream::ReadyChunks;
use futures_util::{FutureExt, StreamExt};
use lapin::{Channel, Consumer};
use std::collections::VecDeque;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// After this many failures to reach the store, the inbox is left to another server.
const MAX_OUTAGES: u32 = 60;
/// Waiting messages are published afresh once the broker has taken them back this often.
const MAX_RETURNS: u32 = 3;

/// The inbox's messages, as many at a time as have arrived.
pub(super) type Inbox = ReadyChunks<Consumer>;

pub(super) struct Storer<'a> {
    pub layout: &'a Layout,
    pub queue: &'a Queue<Bytes>,
    pub markers: &'a Markers,
    pub stopping: &'a CancellationToken,
    pub channel: &'a Channel,
    pub publisher: Publisher,
}

impl Storer<'_> {
    /// While the store fails, it also takes in what has arrived in `inbox` behind these.
    pub(super) async fn store_all(
        &self,
        messages: VecDeque<Received>,
        inbox: &mut Inbox,
    ) -> Result<(), Fault> {
        let mut batch = Batch { left: messages, most: BATCH };
        let mut failures = 0_u32;
        // Once the channel is gone the broker delivers these again, and storing would double them.
        while !batch.left.is_empty() && self.channel.status().connected() {
            let error = match self.take_step(&mut batch).await {
                Ok(()) if self.stopping.is_cancelled() => break,
                Ok(()) => continue,
                Err(Fault::Store(error)) => error,
                Err(fault) => return Err(fault),
            };
            failures += 1;
            if failures.is_power_of_two() {
                tracing::warn!(from = self.queue.name(), %error, "cannot store; waiting");
            }
            self.spare_delivery_limit(&mut batch, inbox).await?;
            if failures >= MAX_OUTAGES && error.kind() != ErrorKind::Full {
                return Err(Fault::Store(error));
            }
            if self.stopping.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none() {
                break;
            }
        }
        if self.stopping.is_cancelled() && self.channel.status().connected() {
            self.spare_delivery_limit(&mut batch, inbox).await?;
        }
        Ok(())
    }

    /// The broker counts a return for every message that it has lent us, read or not. So those that
    /// wait behind the batch are looked at too, and all keep their order.
    async fn spare_delivery_limit(
        &self,
        batch: &mut Batch,
        inbox: &mut Inbox,
    ) -> Result<(), Fault> {
        while let Some(Some(arrived)) = inbox.next().now_or_never() {
            for delivery in arrived {
                batch.left.push_back(Received::new(delivery?));
            }
        }
        if batch.left.iter().any(|it| it.times_returned >= MAX_RETURNS) {
            self.publish_afresh(batch).await?;
        }
        Ok(())
    }

    /// Does what the first message needs next, and the same for those like it that follow.
    async fn take_step(&self, batch: &mut Batch) -> Result<(), Fault> {
        let first = &batch.left[0];
        match &first.step {
            Step::Store(_) => self.store(batch).await?,
            Step::Cancel(_) => self.cancel(batch).await?,
            Step::Compare { id, storable } => {
                match compare(self.queue, id, storable, &first.message).await? {
                    IdUse::Settled => batch.ack(1).await?,
                    IdUse::Conflict(reason) => batch.refuse_first(reason),
                    IdUse::Running => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
            Step::Announce(token) => {
                self.markers.announce(token, &self.publisher, self.layout).await;
                batch.ack(1).await?;
            }
            Step::Refuse(reason) => {
                if self.set_aside(&first.message, reason).await? {
                    batch.ack(1).await?;
                } else {
                    // Unacknowledged, it stays with the broker and holds up no other.
                    batch.left.pop_front();
                }
            }
        }
        Ok(())
    }

    async fn store(&self, batch: &mut Batch) -> Result<(), Fault> {
        let jobs = self.next_jobs(batch).await?;
        let count = jobs.len();
        let error = match self.queue.send_all(jobs).await {
            Ok(sent) => {
                let created = sent.iter().map(|it| it.outcome == Outcome::Created).collect();
                batch.most = BATCH.min(2 * batch.most);
                return Ok(batch.ack_created(created).await?);
            }
            Err(error) => error,
        };
        // An error does not say which of the jobs before it found their ids taken.
        batch.ack_created(vec![false; error.stored()]).await?;
        if error.stored() > 0 {
            // They are compared at once, before they can run. The error will come again.
            return Ok(());
        }
        if !is_bad_input(&error) {
            return Err(error.into());
        }
        if count > 1 {
            // One bad job refuses the whole call. Halving finds it.
            batch.most = count / 2;
        } else {
            batch.refuse_first(error.to_string().trim_start_matches("job 1: "));
        }
        Ok(())
    }

    /// The jobs for one call to the store.
    async fn next_jobs(&self, batch: &Batch) -> duely::Result<Vec<NewJob<Bytes>>> {
        let mut run = batch.storables();
        // If a full queue cut the call short, nothing would show whether such a job was new: it may
        // have run and gone. So it goes last, where the call's own answer tells.
        if let Some(index) = run.iter().position(|it| it.id.is_some() && it.is_due_soon())
            && index + 1 < run.len()
            && self.has_capacity().await?
        {
            run.truncate(index + 1);
        }
        Ok(run.into_iter().map(Storable::to_job).collect())
    }

    async fn has_capacity(&self) -> duely::Result<bool> {
        let settings = self.queue.settings().await?;
        Ok(settings.iter().any(|it| it.name == "capacity" && it.value != "off"))
    }

    async fn cancel(&self, batch: &mut Batch) -> Result<(), Fault> {
        let ids = batch.left.iter().map_while(|it| match &it.step {
            Step::Cancel(id) => Some(id.clone()),
            _ => None,
        });
        let cancels: Vec<_> = ids.map(|id| self.queue.cancel(id)).collect();
        let results = join_all(cancels).await;
        batch.ack(results.iter().take_while(|it| it.is_ok()).count()).await?;
        match results.into_iter().find_map(Result::err) {
            Some(error) if is_bad_input(&error) => batch.refuse_first(error),
            Some(error) => return Err(error.into()),
            None => {}
        }
        Ok(())
    }

    /// Returns whether the broker now has the message in its queue for refused ones.
    async fn set_aside(&self, message: &Message, reason: &str) -> lapin::Result<bool> {
        let from = self.queue.name();
        let kept_in = self.layout.refused.as_str();
        in_time(self.layout.declare_refused(self.channel)).await?;
        let own_user = self.publisher.connection().endpoint().user();
        let refused = message.refused(reason, own_user).to(&self.layout.refused);
        let error = loop {
            match self.publisher.publish_one(refused.clone(), Patience::Endless).await {
                Receipt::Routed => {
                    tracing::warn!(from, reason, kept_in, "cannot hold a message");
                    return Ok(true);
                }
                Receipt::Blocked if self.stopping.is_cancelled() => break ALARM.into(),
                Receipt::Blocked => tokio::time::sleep(PAUSE).await,
                Receipt::Unroutable | Receipt::Nacked => break "its queue did not take it".into(),
                Receipt::Refused(error) => break error.to_string(),
                Receipt::Unsent(error) | Receipt::Unknown(error) => return Err(error),
            }
        };
        tracing::error!(from, reason, error, "cannot set a message aside");
        Ok(false)
    }

    /// Each restart during an outage of the store gives the same messages back to the broker, and a
    /// policy's delivery limit would at last drop them. A copy starts with a count of zero.
    async fn publish_afresh(&self, batch: &mut Batch) -> lapin::Result<()> {
        let copies: Vec<_> =
            batch.left.iter().map(|it| it.message.to(&self.layout.inbox)).collect();
        let receipts = self.publisher.publish(&copies, Patience::Endless).await;
        for (mut received, receipt) in std::mem::take(&mut batch.left).into_iter().zip(receipts) {
            if let Receipt::Routed = receipt {
                received.ack().await?;
            } else {
                // It is not tried again on this connection.
                received.times_returned = 0;
                batch.left.push_back(received);
            }
        }
        Ok(())
    }
}
