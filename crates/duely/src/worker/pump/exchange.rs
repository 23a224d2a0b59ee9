//! Asking the store, and taking in its reply.

use super::holdings::Term;
use super::{MAX_VERDICTS, Pump};
use crate::client::ending::Ending;
use crate::client::queue::TimedReply;
use crate::store::{Claim, Exchange, Exchanged, Token};
use crate::worker::job::{ClaimContext, ClaimedJob};
use crate::{Error, Result};
use futures_util::future::BoxFuture;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Notify;

/// The exchange that is under way.
pub(super) struct OpenExchange {
    reply: BoxFuture<'static, Result<TimedReply>>,
    /// Of the leases that it claims or renews.
    term: Term,
    settled: usize,
    claims: bool,
    renewed: Vec<u64>,
}

impl OpenExchange {
    pub(super) fn reply(&mut self) -> impl Future<Output = Result<TimedReply>> {
        &mut self.reply
    }
}

impl Pump {
    pub(super) fn start_exchange(&mut self, now: Instant, room: usize) {
        let listener = &self.executor.listener;
        let per_key =
            if listener.by_key { listener.batch.min(self.left() / room.max(1)) } else { 1 };
        let renew =
            self.agenda.wants_check(now) || self.holdings.renew_at().is_some_and(|at| at <= now);
        let request = Exchange {
            settle: self.verdicts.iter().take(MAX_VERDICTS).cloned().collect(),
            renew: if renew { self.holdings.serials() } else { Vec::new() },
            claim: Claim {
                max: room,
                followers: per_key.saturating_sub(1),
                suspect: room > 0 && self.suspects.may_claim(),
                lease_each: false,
            },
            ..Exchange::default()
        };
        self.agenda.asked(now, room > 0, renew);
        self.exchange = Some(OpenExchange {
            term: Term { start: now, length: self.consumer.config().policy.lease },
            settled: request.settle.len(),
            claims: room > 0,
            renewed: request.renew.clone(),
            reply: Box::pin(self.ask(request)),
        });
    }

    fn ask(&self, request: Exchange) -> impl Future<Output = Result<TimedReply>> + use<> {
        let consumer = self.consumer.clone();
        let queue = self.queue.clone();
        async move { consumer.exchange(&queue, request).await }
    }

    pub(super) fn end_exchange(&mut self, answer: Result<TimedReply>) -> Result<()> {
        let Some(exchange) = self.exchange.take() else { return Ok(()) };
        let now = Instant::now();
        let mut answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                self.fail(now, &error);
                return Err(error);
            }
        };
        if self.agenda.failures > 0 {
            tracing::info!(queue = self.queue.name(), "the store answers again");
        }
        self.agenda.answered(now, &answer);
        self.prefetch.round_trip(now - exchange.term.start);
        for (serial, renewal) in exchange.renewed.into_iter().zip(answer.reply.renewed.drain(..)) {
            self.holdings.renewed(serial, renewal, exchange.term);
        }
        // A reply says what is due only if the store got as far as claiming.
        let suspect_is_due =
            (exchange.claims && !answer.was_outdated).then_some(answer.reply.suspects);
        let suspect = self.take_jobs(answer.reply, exchange.term);
        self.suspects.answered(suspect, suspect_is_due);
        for (job, _) in self.verdicts.drain(..exchange.settled) {
            self.suspects.settled(job);
        }
        Ok(())
    }

    fn fail(&mut self, now: Instant, error: &Error) {
        self.agenda.failed(now);
        self.suspects.answered(None, None);
        if self.agenda.failures.is_power_of_two() {
            tracing::warn!(queue = self.queue.name(), %error, "the store failed; trying again");
        }
    }

    /// Returns the suspect among them, if there is one.
    fn take_jobs(&mut self, reply: Exchanged, term: Term) -> Option<Token> {
        let now = reply.now_millis();
        let config = self.consumer.config();
        let context = Arc::new(ClaimContext {
            queue: self.queue.clone(),
            states: self.states.clone(),
            asked: term.start,
            stopping: Notify::new(),
        });
        let mut suspect = None;
        for lease in reply.leases {
            let claimed = |(slot, record)| {
                ClaimedJob::new(record, Token { lease: lease.serial, slot }, context.clone())
            };
            let jobs: Vec<_> = (0..).zip(lease.jobs).map(claimed).collect();
            self.holdings.add(lease.serial, &jobs, term);
            let mut to_run = Vec::with_capacity(jobs.len());
            for job in jobs {
                if job.record.is_suspect() {
                    suspect = Some(job.token);
                }
                match Ending::at_claim(&job.record, now) {
                    Some(ending) => self.finish(&job, ending, &config.policy),
                    None if self.closing => self.finish(&job, Ending::Unstarted, &config.policy),
                    None => to_run.push(job),
                }
            }
            self.executor.add(to_run, &mut self.runners);
        }
        suspect
    }
}
