//! One listener's conversation with the store.
//!
//! At most one exchange is under way. It settles whatever finished during the last, renews the
//! leases when they need it, and claims as many jobs as there is room for.

use super::ending::Ending;
use super::floor::{Finished, Floor};
use super::holdings::Holdings;
use super::job::{Held, Origin};
use super::listener::Listener;
use super::prefetch::Prefetch;
use super::state::States;
use crate::consumer::{Consumer, Turn};
use crate::store::{Claim, Exchange, MAX_BYTES, MAX_JOBS, POLL, Signal, Token, Verdict, Watch};
use crate::time::{Millis, sleep_until};
use crate::{Duely, Queue, Result};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;

pub(crate) struct Pump {
    queue: Queue<Bytes>,
    consumer: Arc<Consumer>,
    floor: Arc<Floor>,
    states: Arc<States>,
    runners: JoinSet<()>,
    holdings: Holdings,
    prefetch: Prefetch,
    watch: Option<Watch>,
    /// Verdicts that the store has not confirmed, oldest first.
    verdicts: VecDeque<(Token, Verdict)>,
    flight: Option<Flight>,
    /// When a claim is next worth making, and the same by the store's clock.
    claim_at: Instant,
    next: Option<Millis>,
    /// When to talk to the store even with no room: for a tick, a cancel or the slow poll.
    check_at: Instant,
    failures: u32,
    retry_at: Instant,
    /// The right to run a suspect, which all the worker's listeners share.
    suspects: Arc<Semaphore>,
    suspect: Suspect,
    started: u64,
    closing: bool,
}

struct Flight {
    reply: BoxFuture<'static, Result<Turn>>,
    asked: Instant,
    lease: Duration,
    settled: usize,
    renewed: Vec<u64>,
    claim: Claim,
}

enum Suspect {
    None,
    Due,
    Allowed(OwnedSemaphorePermit),
    Running { token: Token, _permit: OwnedSemaphorePermit },
}

/// How a [`Pump::run_until_idle`] went.
pub(crate) struct Round {
    pub ran: u64,
    pub next: Option<Millis>,
}

/// The wait before trying the store again.
pub(super) fn pause_after(failures: u32) -> Duration {
    Duration::from_millis(25 << failures.min(6)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl Pump {
    pub(super) fn new(
        duely: &Duely,
        name: &str,
        listener: Listener,
        states: &Arc<States>,
        suspects: &Arc<Semaphore>,
    ) -> Self {
        let queue = duely.queue(&listener.queue);
        let consumer = Consumer::new(&queue, Some(name), listener.concurrency);
        let now = Instant::now();
        Self {
            floor: Floor::new(listener, consumer.clone()),
            queue,
            consumer,
            states: states.clone(),
            runners: JoinSet::new(),
            holdings: Holdings::default(),
            prefetch: Prefetch::new(now),
            watch: None,
            verdicts: VecDeque::new(),
            flight: None,
            claim_at: now,
            next: None,
            check_at: now,
            failures: 0,
            retry_at: now,
            suspects: suspects.clone(),
            suspect: Suspect::None,
            started: 0,
            closing: false,
        }
    }

    pub(super) async fn declare(&mut self) -> Result<()> {
        if self.floor.listener.by_key {
            self.queue.catalog("keys")?;
        }
        self.consumer.set_config(match &self.floor.listener.declaration {
            Some(declaration) => self.queue.adopt(declaration, true).await?,
            None => self.queue.config().await?,
        });
        self.watch = Some(self.queue.store()?.watch(self.queue.name()).await?);
        Ok(())
    }

    /// Works until `deadline` is given, and then finishes by it.
    pub(super) async fn run(mut self, mut deadline: watch::Receiver<Option<Instant>>) {
        let deadline = loop {
            if self.left() == 0 && self.is_settled() {
                break Instant::now();
            }
            tokio::select! {
                biased;
                given = deadline.wait_for(Option::is_some) => {
                    break given.ok().and_then(|it| *it).unwrap_or_else(Instant::now);
                }
                result = self.step() => self.log(result),
            }
        };
        tokio::time::timeout_at(deadline.into(), self.wind_down(false)).await.ok();
        self.holdings.all().for_each(|job| job.stop());
        if !self.floor.listener.blocking {
            self.runners.shutdown().await;
            self.collect();
            for job in self.holdings.all().cloned().collect::<Vec<_>>() {
                self.finish(&job, job.ending.get().map_or(Ending::Stopped, |own| (**own).clone()));
            }
        }
        self.wind_down(true).await;
        if self.failures == 0 {
            self.consumer.leave(&self.queue).await;
        }
    }

    /// Starts nothing more, and sees what has started to its end. When `late`, it gives up on a
    /// store that is away: the leases will lapse.
    async fn wind_down(&mut self, late: bool) {
        self.closing = true;
        self.floor.hand_back();
        self.collect();
        while !(self.is_settled() || (late && self.failures > 0 && self.holdings.jobs == 0)) {
            let result = self.step().await;
            self.log(result);
        }
    }

    /// Works until nothing is due or running.
    pub(crate) async fn run_until_idle(&mut self) -> Result<Round> {
        let before = self.started;
        self.claim_at = Instant::now();
        while !self.is_settled()
            || self.claim_at <= Instant::now()
            || !matches!(self.suspect, Suspect::None)
        {
            self.step().await?;
        }
        Ok(Round { ran: self.started - before, next: self.next })
    }

    fn is_settled(&self) -> bool {
        self.holdings.jobs == 0 && self.verdicts.is_empty() && self.flight.is_none()
    }

    fn log(&self, result: Result<()>) {
        if let Err(error) = result
            && self.failures.is_power_of_two()
        {
            tracing::warn!(queue = self.queue.name(), %error, "cannot reach the store; trying again");
        }
    }

    /// Starts an exchange if one is called for, and then waits for one thing to happen. Safe to drop.
    async fn step(&mut self) -> Result<()> {
        let now = Instant::now();
        self.holdings.stop_lapsed(now);
        let overdue = self.floor.waiting_since().map(|since| since + self.prefetch.patience());
        if overdue.is_some_and(|overdue| overdue <= now) {
            // Handlers have slowed down, and another worker may be free.
            self.floor.hand_back();
            self.prefetch = Prefetch::new(now);
        }
        self.prefetch.fade(now);
        self.collect();
        let room = self.room();
        let mut talk_at = self.talk_at(now, room);
        if talk_at.is_some_and(|at| at <= now) {
            self.launch(now, room);
            talk_at = None;
        }
        let alarm = [overdue, self.holdings.through(3)].into_iter().flatten().min();
        let flying = self.flight.is_some();
        tokio::select! {
            biased;
            turn = when(self.flight.as_mut().map(|flight| &mut flight.reply)) => return self.land(turn),
            () = self.floor.bell.notified(), if !flying => {}
            signal = when(self.watch.as_mut().map(Watch::next)), if !flying => self.hear(signal),
            Ok(permit) = self.suspects.clone().acquire_owned(),
                if matches!(self.suspect, Suspect::Due) && room > 0 && !flying =>
            {
                self.suspect = Suspect::Allowed(permit);
                self.claim_at = now;
            }
            () = when(talk_at.map(sleep_until)) => {}
            () = when(alarm.map(|at| tokio::time::sleep_until(at.into()))) => {}
        }
        Ok(())
    }

    fn hear(&mut self, signal: Signal) {
        let now = Instant::now();
        if let Some(due_in) = signal.due_in {
            self.claim_at = self.claim_at.min(now + due_in);
        }
        if signal.check {
            self.check_at = now;
        }
    }

    fn collect(&mut self) {
        let finished = self.floor.take_finished();
        if finished.is_empty() {
            return;
        }
        let config = self.consumer.config();
        for Finished { job, ending, took } in finished {
            if let Some(took) = took {
                self.started += 1;
                self.prefetch.saw(took);
            }
            self.release(&job, ending.verdict(job.attempt(), &config.policy));
        }
    }

    fn finish(&mut self, job: &Held, ending: Ending) {
        self.release(job, ending.verdict(job.attempt(), &self.consumer.config().policy));
    }

    fn release(&mut self, job: &Held, verdict: Verdict) {
        self.holdings.remove(job);
        self.verdicts.push_back((job.token, verdict));
    }

    /// How many more jobs may ever be claimed.
    fn left(&self) -> usize {
        let limit = if self.closing { Some(0) } else { self.floor.listener.stop_after };
        let taken = self.started + self.holdings.jobs as u64;
        limit.map_or(usize::MAX, |limit| limit.saturating_sub(taken) as usize)
    }

    /// How many jobs to claim.
    fn room(&self) -> usize {
        let listener = &self.floor.listener;
        let each = if listener.by_key { 1 } else { listener.batch };
        // A `rate` counts starts, so under one a job is claimed only when it can start at once.
        let unlimited = self.consumer.config().policy.rules.rate.is_empty();
        let spare = match unlimited && !listener.by_key && self.holdings.bytes < 2 * MAX_BYTES {
            true => self.prefetch.jobs(),
            false => 0,
        };
        let free = self.floor.free_runners().saturating_mul(each);
        let target = listener.concurrency.saturating_mul(each).saturating_add(spare);
        let room = if spare == 0 {
            free
        } else {
            target.saturating_sub(self.holdings.jobs).min(free.saturating_add(spare))
        };
        // The store must hear of finished jobs at least as fast as it hands out new ones.
        if self.verdicts.len() > 2 * MAX_JOBS { 0 } else { room.min(MAX_JOBS).min(self.left()) }
    }

    /// When the next exchange should start, or `None` during one.
    fn talk_at(&self, now: Instant, room: usize) -> Option<Instant> {
        let reasons = [
            (!self.verdicts.is_empty()).then_some(now),
            (room > 0).then_some(self.claim_at),
            self.holdings.through(1),
        ];
        let first = reasons.into_iter().flatten().fold(self.check_at, Instant::min);
        self.flight.is_none().then_some(first.max(self.retry_at))
    }

    fn launch(&mut self, now: Instant, room: usize) {
        let listener = &self.floor.listener;
        let renew = self.check_at <= now || self.holdings.through(1).is_some_and(|at| at <= now);
        let claim = Claim {
            max: room,
            followers: if listener.by_key { listener.batch - 1 } else { 0 },
            suspect: matches!(self.suspect, Suspect::Allowed(_)),
            lease_each: false,
        };
        let request = Exchange {
            settle: self.verdicts.iter().take(2 * MAX_JOBS).cloned().collect(),
            renew: if renew { self.holdings.serials() } else { Vec::new() },
            claim,
            ..Exchange::default()
        };
        if renew {
            self.check_at = now + POLL;
        }
        let (consumer, queue, floor) =
            (self.consumer.clone(), self.queue.clone(), self.floor.clone());
        self.flight = Some(Flight {
            asked: now,
            lease: consumer.config().policy.lease,
            settled: request.settle.len(),
            renewed: request.renew.clone(),
            claim,
            reply: Box::pin(async move {
                let known = consumer.config().version;
                let turn = consumer.exchange(&queue, request).await?;
                // The store has lost its data, and with it the limits that this listener needs.
                if let Some(declaration) = &floor.listener.declaration
                    && known != 0
                    && consumer.config().version == 0
                {
                    consumer.set_config(queue.adopt(declaration, true).await?);
                }
                Ok(turn)
            }),
        });
    }

    fn land(&mut self, turn: Result<Turn>) -> Result<()> {
        let Some(flight) = self.flight.take() else { return Ok(()) };
        let now = Instant::now();
        let Turn { reply, claim_at, tick_at, again } = turn.inspect_err(|_| {
            self.failures += 1;
            self.retry_at = now + pause_after(self.failures);
            self.check_at = now;
        })?;
        self.failures = 0;
        self.prefetch.round_trip(now - flight.asked);

        for (settled, _) in self.verdicts.drain(..flight.settled) {
            if matches!(self.suspect, Suspect::Running { token, .. } if token == settled) {
                self.suspect = Suspect::None;
            }
        }
        let term = (flight.asked, flight.lease);
        for (serial, answer) in flight.renewed.into_iter().zip(reply.renewed) {
            self.holdings.renewed(serial, answer, term);
        }

        // Without a claim the reply says nothing of what is due.
        self.claim_at = if flight.claim.max > 0 { claim_at } else { now };
        self.next = reply.next;
        self.check_at =
            self.check_at.min(if again { now } else { tick_at.unwrap_or(self.check_at) });
        let origin = Arc::new(Origin {
            queue: self.queue.clone(),
            states: self.states.clone(),
            asked: flight.asked,
            stopping: Notify::new(),
        });
        let mut suspect = None;
        for lease in reply.leases {
            let hold = |(slot, record)| {
                Held::new(record, Token { lease: lease.serial, slot }, origin.clone())
            };
            let mut jobs: Vec<_> = (0..).zip(lease.jobs).map(hold).collect();
            self.holdings.add(lease.serial, &jobs, term);
            suspect = suspect.or(jobs.iter().find(|job| job.is_suspect()).map(|job| job.token));
            let expired =
                |job: &mut Arc<Held>| job.record.expires.is_some_and(|at| at <= reply.now / 1000);
            jobs.extract_if(.., expired).for_each(|job| self.finish(&job, Ending::Expired));
            match self.closing {
                true => jobs.iter().for_each(|job| self.finish(job, Ending::Unstarted)),
                false => self.floor.add(jobs, &mut self.runners),
            }
        }
        self.suspect = match (std::mem::replace(&mut self.suspect, Suspect::None), suspect) {
            (Suspect::Allowed(_permit), Some(token)) => Suspect::Running { token, _permit },
            (running @ Suspect::Running { .. }, _) => running,
            _ if reply.suspects => Suspect::Due,
            _ => Suspect::None,
        };
        Ok(())
    }
}

/// Waits for a future if there is one, and otherwise for ever.
async fn when<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
