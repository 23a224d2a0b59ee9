//! Asking the store, and taking in its reply.

use super::holdings::Term;
use super::{MAX_VERDICTS, Pump};
use crate::client::consumer::Turn;
use crate::client::ending::Ending;
use crate::client::queue::Declarer;
use crate::store::{Claim, Exchange, Exchanged, Token};
use crate::worker::job::{Held, Origin};
use crate::{Error, Result};
use futures_util::future::BoxFuture;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;
use tokio::sync::Notify;

/// The exchange that is under way.
pub(super) struct Flight {
    reply: BoxFuture<'static, Result<Turn>>,
    /// Of the leases that it claims or renews.
    term: Term,
    settled: usize,
    renewed: Vec<u64>,
}

impl Flight {
    pub(super) fn reply(&mut self) -> impl Future<Output = Result<Turn>> {
        &mut self.reply
    }
}

impl Pump {
    pub(super) fn launch(&mut self, now: Instant, room: usize) {
        let listener = &self.floor.listener;
        let lane = if listener.by_key { listener.batch.min(self.left() / room.max(1)) } else { 1 };
        let renew =
            self.agenda.wants_check(now) || self.holdings.renew_at().is_some_and(|at| at <= now);
        let request = Exchange {
            settle: self.verdicts.iter().take(MAX_VERDICTS).cloned().collect(),
            renew: if renew { self.holdings.serials() } else { Vec::new() },
            claim: Claim {
                max: room,
                followers: lane.saturating_sub(1),
                suspect: self.suspects.may_claim(),
                lease_each: false,
            },
            ..Exchange::default()
        };
        self.agenda.asked(now, room > 0, renew);
        self.flight = Some(Flight {
            term: Term { start: now, length: self.consumer.config().policy.lease },
            settled: request.settle.len(),
            renewed: request.renew.clone(),
            reply: Box::pin(self.ask(request)),
        });
    }

    fn ask(&self, request: Exchange) -> impl Future<Output = Result<Turn>> + use<> {
        let (consumer, queue) = (self.consumer.clone(), self.queue.clone());
        let floor = self.floor.clone();
        async move {
            // No job may be claimed without the limits that this listener needs.
            if let Some(declaration) = &floor.listener.declaration
                && consumer.wiped.load(SeqCst)
            {
                consumer.set_config(queue.adopt(declaration, Declarer::Worker).await?);
                consumer.wiped.store(false, SeqCst);
            }
            consumer.exchange(&queue, request).await
        }
    }

    pub(super) fn land(&mut self, turn: Result<Turn>) -> Result<()> {
        let Some(flight) = self.flight.take() else { return Ok(()) };
        let now = Instant::now();
        let mut turn = turn.inspect_err(|error| self.fail(now, error))?;
        if self.agenda.failures > 0 {
            tracing::info!(queue = self.queue.name(), "the store answers again");
        }
        self.agenda.answered(now, &turn);
        self.prefetch.round_trip(now - flight.term.start);
        self.verdicts.drain(..flight.settled).for_each(|(job, _)| self.suspects.settled(job));
        for (serial, answer) in flight.renewed.into_iter().zip(turn.reply.renewed.drain(..)) {
            self.holdings.renewed(serial, answer, flight.term);
        }
        self.take_jobs(turn.reply, flight.term);
        Ok(())
    }

    fn fail(&mut self, now: Instant, error: &Error) {
        self.agenda.failed(now);
        if self.agenda.failures.is_power_of_two() {
            tracing::warn!(queue = self.queue.name(), %error, "the store failed; trying again");
        }
    }

    fn take_jobs(&mut self, reply: Exchanged, term: Term) {
        let (now, config, mut suspect) = (reply.now_millis(), self.consumer.config(), None);
        let origin = Arc::new(Origin {
            queue: self.queue.clone(),
            states: self.states.clone(),
            asked: term.start,
            stopping: Notify::new(),
        });
        for lease in reply.leases {
            let hold = |(slot, record)| {
                Held::new(record, Token { lease: lease.serial, slot }, origin.clone())
            };
            let mut jobs: Vec<_> = (0..).zip(lease.jobs).map(hold).collect();
            self.holdings.add(lease.serial, &jobs, term);
            suspect =
                suspect.or(jobs.iter().find(|job| job.record.is_suspect()).map(|job| job.token));
            jobs.retain(|job| {
                let ending = Ending::at_claim(&job.record, now);
                ending.map(|ending| self.finish(job, ending, &config.policy)).is_none()
            });
            if self.closing {
                jobs.iter().for_each(|job| self.finish(job, Ending::Unstarted, &config.policy));
            } else {
                self.floor.add(jobs, &mut self.runners);
            }
        }
        self.suspects.answered(suspect, reply.suspects);
    }
}
