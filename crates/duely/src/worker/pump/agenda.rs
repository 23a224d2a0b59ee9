//! When the store is next worth talking to.

use crate::client::queue::TimedReply;
use crate::model::time::Millis;
use crate::store::{POLL, Signal};
use std::time::{Duration, Instant};

pub(super) struct Agenda {
    claim_at: Instant,
    /// When to talk even with no room: for a tick, a cancel or the slow poll.
    check_at: Instant,
    retry_at: Instant,
    /// Exchanges that have failed in a row.
    pub failures: u32,
    /// When something is next due, by the store's clock.
    pub next: Option<Millis>,
}

/// The wait before trying the store again.
pub(in crate::worker) fn pause_after(failures: u32) -> Duration {
    Duration::from_millis(25 << failures.min(6)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl Agenda {
    pub(super) fn new(now: Instant) -> Self {
        Self { claim_at: now, check_at: now, retry_at: now, failures: 0, next: None }
    }

    /// The time of the next exchange, for a pump that may have a reason of its `own`.
    pub(super) fn talk_at(&self, own: Option<Instant>, has_room: bool) -> Instant {
        let reasons = own.into_iter().chain(has_room.then_some(self.claim_at));
        reasons.fold(self.check_at, Instant::min).max(self.retry_at)
    }

    pub(super) fn wants_claim(&self, now: Instant) -> bool {
        self.claim_at <= now
    }

    pub(super) fn wants_check(&self, now: Instant) -> bool {
        self.check_at <= now
    }

    pub(super) fn claim_now(&mut self) {
        self.claim_at = Instant::now();
    }

    pub(super) fn hear(&mut self, signal: Signal) {
        let now = Instant::now();
        if let Some(due_in) = signal.due_in {
            self.claim_at = self.claim_at.min(now + due_in);
        }
        if signal.check {
            self.check_at = now;
        }
    }

    /// Crosses off what an exchange will cover. Signals that come meanwhile still count.
    pub(super) fn asked(&mut self, now: Instant, claims: bool, checks: bool) {
        // An exchange that claims nothing does not learn what is due, so a claim is then worth making
        // as soon as there is room.
        self.claim_at = if claims { now + POLL } else { now };
        if checks {
            self.check_at = now + POLL;
        }
    }

    pub(super) fn answered(&mut self, now: Instant, answer: &TimedReply) {
        self.failures = 0;
        self.next = answer.reply.next;
        self.claim_at = self.claim_at.min(answer.claim_at);
        let check_at = if answer.again { Some(now) } else { answer.tick_at };
        self.check_at = check_at.map_or(self.check_at, |at| at.min(self.check_at));
    }

    pub(super) fn failed(&mut self, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.claim_at = now;
        self.check_at = now;
        self.retry_at = now + pause_after(self.failures);
    }
}
