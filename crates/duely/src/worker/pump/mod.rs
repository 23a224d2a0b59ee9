//! One listener's conversation with the store.
//!
//! At most one exchange is under way. It settles whatever finished during the last, renews the
//! leases when they need it, and claims as many jobs as there is room for.

mod agenda;
mod exchange;
mod holdings;
mod life;
mod prefetch;
mod suspects;

pub(super) use agenda::pause_after;
pub(super) use life::Phase;

use super::executor::{Executor, Finished};
use super::job::ClaimedJob;
use super::listener::Listener;
use super::state::States;
use crate::client::connection::Consumer;
use crate::client::ending::Ending;
use crate::model::policy::Policy;
use crate::model::time::sleep_until;
use crate::store::{MAX_BYTES, MAX_JOBS, Token, Verdict, Watch};
use crate::{Duely, Queue, Result};
use agenda::Agenda;
use bytes::Bytes;
use exchange::OpenExchange;
use holdings::Holdings;
use prefetch::Prefetch;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;
use suspects::Suspects;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// The most verdicts in one exchange: more than it can claim, so that they never pile up.
const MAX_VERDICTS: usize = 2 * MAX_JOBS;

pub(crate) struct Pump {
    queue: Queue<Bytes>,
    consumer: Arc<Consumer>,
    executor: Arc<Executor>,
    states: Arc<States>,
    runners: JoinSet<()>,
    watch: Option<Watch>,
    agenda: Agenda,
    holdings: Holdings,
    prefetch: Prefetch,
    suspects: Suspects,
    /// Verdicts that the store has not confirmed, oldest first.
    verdicts: VecDeque<(Token, Verdict)>,
    exchange: Option<OpenExchange>,
    /// Attempts that have ended.
    ran: u64,
    closing: bool,
}

impl Pump {
    pub(super) fn new(
        duely: &Duely,
        name: &str,
        listener: Listener,
        states: &Arc<States>,
        suspects: &Arc<Semaphore>,
    ) -> Result<Self> {
        let queue = duely.queue(&listener.queue);
        let build = listener.declaration.as_ref().map(|it| queue.build(it)).transpose()?;
        let consumer = Consumer::new(queue.name(), Some(name), listener.concurrency, build);
        let now = Instant::now();
        Ok(Self {
            executor: Executor::new(listener, consumer.clone()),
            queue,
            consumer,
            states: states.clone(),
            runners: JoinSet::new(),
            watch: None,
            agenda: Agenda::new(now),
            holdings: Holdings::default(),
            prefetch: Prefetch::new(now),
            suspects: Suspects::new(suspects.clone()),
            verdicts: VecDeque::new(),
            exchange: None,
            ran: 0,
            closing: false,
        })
    }

    /// Starts an exchange if one is called for, and then waits for one thing to happen. Safe to drop.
    async fn step(&mut self) -> Result<()> {
        let now = Instant::now();
        self.holdings.stop_lapsed(now);
        if self.patience_ends().is_some_and(|end| end <= now) {
            // The handlers have slowed down, so give the jobs that were claimed ahead back to the
            // store, where a free worker can take them.
            self.executor.hand_back(false);
            self.prefetch = Prefetch::new(now);
        }
        self.prefetch.fade(now);
        self.collect();
        let room = self.room();
        if self.talk_at(now, room).is_some_and(|at| at <= now) {
            self.start_exchange(now, room);
        }

        let idle = self.exchange.is_none();
        let talk_at = self.talk_at(now, room);
        let alarm = self.patience_ends().into_iter().chain(self.holdings.lapse_at()).min();
        tokio::select! {
            biased;
            answer = when(self.exchange.as_mut().map(OpenExchange::reply)) => return self.end_exchange(answer),
            // Signals are read during an exchange too. A busy worker nearly always has one open, and
            // would otherwise never hear of a cancel.
            signal = when(self.watch.as_mut().map(Watch::next)) => self.agenda.hear(signal),
            () = self.executor.has_news.notified(), if idle => {}
            () = self.suspects.wait_for_permit(), if idle && room > 0 => self.agenda.claim_now(),
            () = when(talk_at.map(sleep_until)) => {}
            () = when(alarm.map(|at| tokio::time::sleep_until(at.into()))) => {}
        }
        Ok(())
    }

    /// When the next exchange should start, or `None` during one.
    fn talk_at(&self, now: Instant, room: usize) -> Option<Instant> {
        let settle_at = (!self.verdicts.is_empty()).then_some(now);
        let own = settle_at.or_else(|| self.holdings.renew_at());
        self.exchange.is_none().then(|| self.agenda.talk_at(own, room > 0))
    }

    /// When to hand back the jobs that wait for a handler.
    fn patience_ends(&self) -> Option<Instant> {
        self.executor.waiting_since().map(|since| since + self.prefetch.patience())
    }

    /// Turns the jobs that have left the executor into verdicts.
    fn collect(&mut self) {
        let config = self.consumer.config();
        for Finished { job, ending, took } in self.executor.take_finished() {
            if let Some(took) = took {
                self.ran += 1;
                self.prefetch.saw(took);
            }
            self.finish(&job, ending, &config.policy);
        }
    }

    fn finish(&mut self, job: &ClaimedJob, ending: Ending, policy: &Policy) {
        self.holdings.remove(job);
        self.verdicts.push_back((job.token, ending.verdict(job.attempt(), policy)));
    }

    /// How many more jobs may be claimed before `stop_after` or a shutdown ends this pump.
    fn left(&self) -> usize {
        let limit = if self.closing { Some(0) } else { self.executor.listener.stop_after };
        let taken = self.ran + self.holdings.jobs as u64;
        limit.map_or(usize::MAX, |limit| limit.saturating_sub(taken) as usize)
    }

    /// How many jobs to claim.
    fn room(&self) -> usize {
        if self.verdicts.len() > MAX_VERDICTS {
            return 0;
        }
        let listener = &self.executor.listener;
        let each = if listener.by_key { 1 } else { listener.batch };
        let free = self.executor.free_runners().saturating_mul(each);
        let room = match self.spare() {
            0 => free,
            spare => {
                let target = listener.concurrency.saturating_mul(each).saturating_add(spare);
                target.saturating_sub(self.holdings.jobs).min(free.saturating_add(spare))
            }
        };
        room.min(MAX_JOBS).min(self.left())
    }

    /// How many jobs may wait for a handler.
    fn spare(&self) -> usize {
        // A `rate` counts starts, so under one a job is claimed only when it can start at once.
        let limited = !self.consumer.config().policy.rules.rate.is_empty();
        let heavy = self.holdings.bytes >= 2 * MAX_BYTES;
        if limited || heavy || self.executor.listener.by_key { 0 } else { self.prefetch.jobs() }
    }
}

/// Waits for a future if there is one, and otherwise for ever.
async fn when<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
