//! One consumer's side of each exchange, for as long as its channel lasts.
//!
//! A job that is handed back is published again, not rejected: the broker's count of deliveries
//! then counts only the consumers that vanished.

use super::errors::unavailable;
use super::layout::Destination;
use super::leases::Leases;
use super::link::Link;
use super::message::Message;
use super::read_ahead::ReadAhead;
use super::read_channel::{Delivered, ReadChannel};
use super::time::now;
use crate::Result;
use crate::model::time::{Millis, millis};
use crate::store::{Claim, Exchange, Exchanged, Lease, MAX_BYTES, POLL, Signal, Signals, Verdict};
use duely_amqp::times_returned;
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
    /// Whether any suspect waited at `looked_at`, or has been moved there since.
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
    ) -> Result<Self> {
        let destinations =
            [Destination::Ready(queue.clone()), Destination::Suspects(queue.clone())];
        let channel = ReadChannel::open(link, &destinations).await?;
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
        let mut done = Vec::new();
        let mut stale = Vec::new();
        let mut refills = false;
        for (token, verdict) in &request.settle {
            let Some(mut job) = self.leases.release(*token) else {
                stale.push(*token);
                continue;
            };
            refills |= self.read_ahead.is_refilled_by(&job);
            if *verdict == Verdict::Done {
                done.push(job);
            } else {
                job.message.settle(verdict);
                self.read_ahead.leaving.push(job);
            }
        }
        if refills && self.read_ahead.would_overfill(self.leases.jobs(), request.claim.max) {
            self.read_ahead.cancel().await?;
        }
        self.channel.ack(done.into_iter().map(|job| job.tag).collect()).await?;
        // If earlier moves are still waiting, publishing is blocked and these would wait in vain.
        let is_stuck = self.moves.len() > 1;
        let any_left = self.dispatch();
        if any_left && !is_stuck {
            tokio::time::timeout(SETTLE_WAIT, self.finish_moves()).await.ok();
        }
        // The count's reply also proves that the broker still has this channel, and has seen the
        // acknowledgements. A renewal needs that, and so does a consumer that may be stopping.
        let may_be_last = request.claim.max == 0;
        if may_be_last || !request.renew.is_empty() || self.looked_at + millis(POLL) / 2 <= now() {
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
        let claim = request.claim;
        self.by_hand = claim.lease_each;
        let jobs = self.take_jobs(claim, reply).await?;
        let widen_at = self.fit_window(jobs.len(), claim.max).await?;
        self.dispatch();
        reply.next = [reply.next, widen_at, self.read_ahead.first()].into_iter().flatten().min();
        reply.suspects = self.suspects;
        if claim.lease_each {
            for job in jobs {
                reply.leases.push(self.leases.grant(vec![job], request.lease));
            }
        } else if !jobs.is_empty() {
            reply.leases.push(self.leases.grant(jobs, request.lease));
        }
        Ok(())
    }

    async fn take_jobs(&mut self, claim: Claim, reply: &mut Exchanged) -> Result<Vec<Delivered>> {
        let mut jobs = Vec::new();
        let mut bytes = 0;
        if claim.suspect {
            jobs.extend(self.take_suspect().await?);
        }
        while jobs.len() < claim.max && bytes < MAX_BYTES {
            if let Some(job) = self.read_ahead.take() {
                bytes += job.message.record.payload.len();
                jobs.push(job);
                continue;
            }
            // A claim by hand has no subscription, so it asks for each job.
            let must_fetch = self.by_hand && self.read_ahead.first().is_none();
            if !must_fetch || !self.read_ahead.fetch().await? {
                break;
            }
            // The queue may be full of jobs that belong elsewhere. The next claim goes on with them.
            if self.read_ahead.leaving.len() >= claim.max {
                reply.next = Some(now());
                break;
            }
        }
        Ok(jobs)
    }

    /// Asks the broker for what the consumer lacks, now that it has `taken` of the jobs that it
    /// `wanted`. Returns when to call again, if that was not all.
    async fn fit_window(&mut self, taken: usize, wanted: usize) -> Result<Option<Millis>> {
        if self.by_hand && taken > 0 {
            self.stop_listening().await?;
            return Ok(None);
        }
        if self.moves.len() >= MAX_MOVES {
            return Ok(None);
        }
        if self.by_hand {
            // A window of one is enough to hear of the next job.
            let room = usize::from(self.is_awaited());
            return self.read_ahead.fit(0, room).await;
        }
        self.read_ahead.fit(self.leases.jobs() + taken, wanted - taken).await
    }

    async fn take_suspect(&mut self) -> Result<Option<Delivered>> {
        let suspects = Destination::Suspects(self.queue.clone());
        while self.suspects {
            let Some(delivery) = self.channel.get(&suspects).await? else {
                self.suspects = false;
                break;
            };
            let tag = delivery.delivery_tag;
            let returns = times_returned(&delivery);
            let mut message = Message::read(delivery, self.queue.clone(), 0);
            message.lapse(returns);
            let can_run = message.died.is_none() && message.record.due <= now();
            let job = Delivered { tag, message, credit: None };
            // One that was returned is published again first. Its lapses are then in its headers,
            // and the broker's count never nears a policy's delivery limit.
            if can_run && returns == 0 {
                return Ok(Some(job));
            }
            // The move must end before the next suspect can crash this process.
            let moving = self.channel.clone().forward(vec![job]);
            if tokio::time::timeout(SETTLE_WAIT, tokio::spawn(moving)).await.is_err() {
                break;
            }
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
        if jobs.is_empty() {
            return false;
        }
        let has_suspect = jobs.iter().any(|job| job.message.record.is_suspect());
        let moving = self.channel.clone().forward(jobs);
        self.moves.spawn(async move {
            moving.await;
            has_suspect
        });
        true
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
