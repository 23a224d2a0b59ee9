//! One consumer's side of each exchange, for as long as its channel lasts.
//!
//! A job that is handed back is published again, not rejected: the broker's count of deliveries
//! then counts only the consumers that vanished.

use super::layout::Destination;
use super::leases::Leases;
use super::link::{Link, unavailable};
use super::message::Message;
use super::now;
use super::properties::returns;
use super::read_ahead::ReadAhead;
use super::read_channel::{Delivered, ReadChannel};
use crate::Result;
use crate::model::time::{Millis, millis};
use crate::store::{Exchange, Exchanged, Lease, MAX_BYTES, POLL, Signal, Signals, Verdict};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

/// How long a settle waits for its moves. A blocked broker must not stop a worker from draining it.
const SETTLE_WAIT: Duration = Duration::from_secs(5);
/// With this many batches waiting to be moved, no more is asked of the broker.
const MAX_MOVES: usize = 100;

pub(super) struct Session {
    queue: Arc<str>,
    signals: Arc<Signals>,
    channel: Arc<ReadChannel>,
    pub read_ahead: ReadAhead,
    leases: Leases,
    /// Each says whether it moved a suspect.
    moves: JoinSet<bool>,
    /// Whether any waited at `looked_at`, or has been moved there since.
    suspects: bool,
    looked_at: Millis,
    /// The consumer is `Queue::claim`, which may never call again, so nothing is fetched ahead.
    by_hand: bool,
}

impl Session {
    pub(super) async fn open(
        link: &Arc<Link>,
        queue: Arc<str>,
        signals: Arc<Signals>,
        apart: bool,
    ) -> Result<Self> {
        let destinations =
            [Destination::Ready(queue.clone()), Destination::Suspects(queue.clone())];
        let channel = ReadChannel::open(link, &destinations, apart).await?;
        Ok(Self {
            suspects: channel.count(&destinations[1]).await? > 0,
            looked_at: now(),
            read_ahead: ReadAhead::new(channel.clone(), queue.clone()),
            queue,
            signals,
            channel,
            leases: Leases::default(),
            moves: JoinSet::new(),
            by_hand: false,
        })
    }

    /// Fills in what became of the request's settles and renewals.
    pub(super) async fn settle(&mut self, request: &Exchange, reply: &mut Exchanged) -> Result<()> {
        self.tidy().await?;
        let (mut done, mut stale, mut refills) = (Vec::new(), Vec::new(), false);
        for (token, verdict) in &request.settle {
            let Some(mut job) = self.leases.release(*token) else {
                stale.push(*token);
                continue;
            };
            refills |= self.read_ahead.is_refilled_by(&job);
            if *verdict == Verdict::Done {
                done.push(job);
            } else {
                job.message.settle(verdict.clone());
                self.read_ahead.leaving.push(job);
            }
        }
        let last_word = request.claim.max == 0;
        if refills && self.read_ahead.would_overfill(self.leases.jobs(), request.claim.max) {
            self.read_ahead.cancel().await?;
        }
        self.channel.ack(done.into_iter().map(|job| job.tag).collect()).await?;
        let stuck = self.moves.len() > 1;
        if self.dispatch() && !stuck {
            tokio::time::timeout(SETTLE_WAIT, self.finish_moves()).await.ok();
        }
        // The answer also proves that the broker still has this channel.
        if last_word || !request.renew.is_empty() || self.looked_at + millis(POLL) / 2 <= now() {
            self.suspects =
                self.channel.count(&Destination::Suspects(self.queue.clone())).await? > 0;
            self.looked_at = now();
        }
        // Nothing can cancel a job here, so no renewal has cancelled slots.
        let renew = |&serial| self.leases.renew(serial, request.lease).then(Vec::new);
        reply.renewed = request.renew.iter().map(renew).collect();
        reply.stale = stale;
        Ok(())
    }

    pub(super) async fn claim(&mut self, request: &Exchange, reply: &mut Exchanged) -> Result<()> {
        let (claim, mut jobs, mut bytes) = (request.claim, Vec::new(), 0);
        self.by_hand = claim.lease_each;
        if claim.suspect {
            jobs.extend(self.take_suspect().await?);
        }
        while jobs.len() < claim.max && bytes < MAX_BYTES {
            if let Some(job) = self.read_ahead.take() {
                bytes += job.message.record.payload.len();
                jobs.push(job);
            } else if !(self.by_hand
                && self.read_ahead.first().is_none()
                && self.read_ahead.fetch().await?)
            {
                break;
            } else if self.read_ahead.leaving.len() >= claim.max {
                reply.next = Some(now());
                break;
            }
        }
        let (leased, room) = if !self.by_hand {
            (self.leases.jobs() + jobs.len(), claim.max - jobs.len())
        } else if jobs.is_empty() {
            // A window of one, to hear of the next job.
            (0, self.is_awaited().into())
        } else {
            self.stop_listening().await?;
            (0, 0)
        };
        let again = match self.moves.len() < MAX_MOVES {
            true => self.read_ahead.fit(leased, room).await?,
            false => None,
        };
        self.dispatch();
        reply.next = [reply.next, again, self.read_ahead.first()].into_iter().flatten().min();
        reply.suspects = self.suspects;
        let mut jobs = jobs.into_iter().peekable();
        while jobs.peek().is_some() {
            let jobs: Vec<_> =
                jobs.by_ref().take(if self.by_hand { 1 } else { claim.max }).collect();
            reply.leases.push(self.leases.grant(jobs, request.lease));
        }
        Ok(())
    }

    async fn take_suspect(&mut self) -> Result<Option<Delivered>> {
        while self.suspects {
            let Some(delivery) =
                self.channel.get(&Destination::Suspects(self.queue.clone())).await?
            else {
                self.suspects = false;
                break;
            };
            let (tag, returns) = (delivery.delivery_tag, returns(&delivery));
            let mut message = Message::read(delivery, self.queue.clone(), 0);
            message.lapse(returns);
            let job = Delivered { tag, message, credit: None };
            if job.message.died.is_none() && job.message.record.due <= now() {
                return Ok(Some(job));
            }
            // Before the next suspect can crash this process.
            let moving = self.channel.clone().forward(vec![job]);
            tokio::time::timeout(SETTLE_WAIT, tokio::spawn(moving)).await.ok();
        }
        Ok(None)
    }

    /// Hands back leases that nobody was there to receive.
    pub(super) fn withdraw(&mut self, leases: Vec<Lease>) {
        for lease in leases {
            self.read_ahead.leaving.extend(self.leases.revoke(lease.serial));
        }
        self.dispatch();
    }

    /// Waits for the broker to send or confirm something, and tells the consumer. Safe to drop.
    pub(super) async fn listen(&mut self) -> Result<()> {
        tokio::select! {
            received = self.read_ahead.receive() => received?,
            Some(Ok(suspects)) = self.moves.join_next() => self.suspects |= suspects,
        }
        self.dispatch();
        self.announce();
        Ok(())
    }

    fn announce(&self) {
        let signal = Signal { due_in: Some(Duration::ZERO), ..Signal::default() };
        self.signals.send(&self.queue, signal);
    }

    /// Whether [`tidy`](Self::tidy) may find anything to do.
    pub(super) fn is_busy(&self) -> bool {
        let listening = self.by_hand && self.read_ahead.subscriptions() > 0;
        listening
            || !self.leases.is_empty()
            || !self.moves.is_empty()
            || self.read_ahead.first().is_some()
    }

    /// Takes back the leases that have lapsed, and lets go of jobs that nobody claims.
    pub(super) async fn tidy(&mut self) -> Result<()> {
        if !self.channel.is_open() {
            return Err(unavailable("the channel has closed"));
        }
        for mut job in self.leases.lapsed() {
            job.message.lapse(1);
            self.read_ahead.leaving.push(job);
        }
        if self.read_ahead.is_stale() {
            self.read_ahead.give_up().await?;
            self.announce();
        } else if self.by_hand && !self.is_awaited() {
            self.stop_listening().await?;
        }
        Ok(())
    }

    fn is_awaited(&self) -> bool {
        self.signals.watched().iter().any(|queue| **queue == *self.queue)
    }

    /// Any other caller that is waiting wakes, and subscribes again.
    async fn stop_listening(&mut self) -> Result<()> {
        if self.read_ahead.subscriptions() > 0 {
            self.read_ahead.cancel().await?;
            self.announce();
        }
        Ok(())
    }

    /// Starts moving the jobs that are leaving, and returns whether there were any.
    pub(super) fn dispatch(&mut self) -> bool {
        let jobs = std::mem::take(&mut self.read_ahead.leaving);
        let (any, suspects) =
            (!jobs.is_empty(), jobs.iter().any(|job| job.message.record.is_suspect()));
        if any {
            let moving = self.channel.clone().forward(jobs);
            self.moves.spawn(async move {
                moving.await;
                suspects
            });
        }
        any
    }

    async fn finish_moves(&mut self) {
        while let Some(suspects) = self.moves.join_next().await {
            self.suspects |= suspects.unwrap_or_default();
        }
    }

    pub(super) async fn close(mut self) {
        if self.read_ahead.give_up().await.is_ok() {
            self.dispatch();
            tokio::time::timeout(SETTLE_WAIT, self.finish_moves()).await.ok();
        }
        self.channel.close().await;
    }
}
