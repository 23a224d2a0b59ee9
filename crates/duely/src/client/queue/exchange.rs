//! What every consumer of a queue does around an exchange: follow the settings, make the ticks of
//! schedules, and make itself known.

use super::ticks;
use crate::client::connection::{Consumer, Outcomes};
use crate::client::document::Config;
use crate::model::report::SILENCE;
use crate::model::time::{Millis, millis};
use crate::store::{Exchange, Exchanged, POLL, epoch_of};
use crate::{Queue, Result};
use bytes::Bytes;
use std::time::{Duration, Instant};

/// An exchange's reply, with its times on our clock.
pub(crate) struct TimedReply {
    pub reply: Exchanged,
    /// When a claim is next worth making.
    pub claim_at: Instant,
    pub tick_at: Option<Instant>,
    /// Something changed that the reply does not cover: ask again at once.
    pub again: bool,
    /// The caller's settings were out of date, so the store claimed nothing.
    pub was_outdated: bool,
    ticked: bool,
}

impl TimedReply {
    /// As `again`, for a loop that must end. A schedule can tick faster than the store answers, so
    /// ticks are a reason to ask again only once. `has_ticked` remembers that across the loop.
    pub(crate) fn again_once(&self, has_ticked: &mut bool) -> bool {
        let ticks_again = self.ticked && *has_ticked;
        *has_ticked |= self.ticked;
        self.again && !ticks_again
    }
}

impl Consumer {
    /// Sees that the queue's document has what this process declares, and takes it in.
    pub(crate) async fn declare<T>(&self, queue: &Queue<T>) -> Result<()> {
        let mut config = queue.restore().await?;
        if let Some(build) = &self.build {
            if let Some(catalog) = queue.store()?.catalog() {
                let (_, now) = queue.store()?.config(queue.name()).await?;
                let report = self.meter.lock().report_at(now);
                catalog.report(queue.name(), &self.reports_as(), report).await?;
            }
            config = queue.adopt(build).await?;
        }
        self.set_config(config);
        Ok(())
    }

    /// True after the store has lost its data, or others took this worker for dead.
    fn is_undeclared<T>(&self, queue: &Queue<T>) -> bool {
        let config = self.config();
        self.build.as_ref().is_some_and(|build| !config.document.has_build(&build.id))
            || queue.declared_epoch().is_some_and(|epoch| epoch != epoch_of(config.version))
    }

    pub(crate) async fn exchange<T>(
        &self,
        queue: &Queue<T>,
        mut request: Exchange,
    ) -> Result<TimedReply> {
        let holds_jobs = !request.settle.is_empty() || !request.renew.is_empty();
        let is_listening = request.claim.max > 0 || holds_jobs;
        // No job may be claimed without the limits that this process declared.
        if request.claim.max > 0 && self.is_undeclared(queue) {
            match Box::pin(self.declare(queue)).await {
                Ok(()) => {}
                // The jobs in hand must still be settled.
                Err(_) if holds_jobs => request.claim.max = 0,
                Err(error) => return Err(error),
            }
        }
        let config = self.config();
        request.version = config.version;
        request.lease = millis(config.policy.lease);
        request.worker = self.name.clone();
        let outcomes = Outcomes::of(&request.settle);
        let mut reply = queue.store()?.exchange(queue.name(), request).await?;
        let arrived = Instant::now();
        let now = reply.now_millis();

        let was_outdated = reply.config.is_some();
        if let Some(stored) = reply.config.take() {
            self.set_config(Config::parse(&stored)?);
        }
        // Claimed jobs may be in hand, so a failure from here on must not lose the reply.
        let ticked = self.tick(queue, &mut reply).await;
        if is_listening {
            self.report(queue, outcomes, &reply);
        }

        let has_more_to_do = reply.leases.is_empty() && reply.next.is_some_and(|next| next <= now);
        let again = has_more_to_do || was_outdated || ticked;
        reply.next = reply.next.into_iter().chain(reply.next_tick).min();
        let has_test_clock = queue.duely().clock().is_some();
        let local = |time: Millis| {
            let wait = Duration::from_micros((time * 1000).saturating_sub(reply.now));
            // A test's clock does not move by itself, and it wakes the consumers when it is moved.
            let wait = if has_test_clock && !wait.is_zero() { POLL } else { wait.min(POLL) };
            arrived + wait
        };
        let claim_at = if again { arrived } else { reply.next.map_or(arrived + POLL, local) };
        let tick_at = reply.next_tick.map(local);
        Ok(TimedReply { reply, claim_at, tick_at, again, was_outdated, ticked })
    }

    /// Makes the ticks that the reply says are due, and returns whether it did.
    async fn tick<T>(&self, queue: &Queue<T>, reply: &mut Exchanged) -> bool {
        let now = reply.now_millis();
        if reply.next_tick.is_none_or(|tick| tick > now) {
            return false;
        }
        match Box::pin(queue.make_ticks(now)).await {
            Ok(next_tick) => {
                reply.next_tick = next_tick;
                true
            }
            Err(error) => {
                tracing::warn!(queue = queue.name(), %error, "cannot make a schedule's job");
                reply.next_tick = Some(now + ticks::RETRY);
                false
            }
        }
    }

    /// Counts the exchange, and every few seconds tells other processes.
    fn report<T>(&self, queue: &Queue<T>, outcomes: Outcomes, reply: &Exchanged) {
        let mut meter = self.meter.lock();
        let silent_for = reply.now_millis().abs_diff(meter.reported_at());
        let Some(report) = meter.record(outcomes, reply) else { return };
        // If this worker has been silent, the store may have been down, and then the others seem
        // dead too. No build is dropped until they have had the time to report again.
        let drops_builds = self.shares_queue() && silent_for < SILENCE;
        let sending = send_report(queue.untyped(), self.reports_as(), report, drops_builds);
        *self.reporting.lock() = Some(tokio::spawn(sending));
    }

    /// Says that this consumer has stopped.
    pub(crate) async fn leave<T>(&self, queue: &Queue<T>) {
        if let Ok(Some(broker)) = queue.broker() {
            return broker.leave(queue.name(), &self.name).await;
        }
        // An earlier report must not arrive after the last.
        let earlier = self.reporting.lock().take();
        if let Some(earlier) = earlier {
            earlier.await.ok();
        }
        let report = self.meter.lock().last_report();
        if let Some(report) = report {
            send_report(queue.untyped(), self.reports_as(), report, self.build.is_some()).await;
        }
    }
}

async fn send_report(queue: Queue<Bytes>, worker: String, report: String, drops_builds: bool) {
    let Ok(catalog) = queue.catalog("reports") else { return };
    let sending = async {
        catalog.report(queue.name(), &worker, report).await?;
        if drops_builds {
            queue.drop_gone_builds().await?;
        }
        Result::<()>::Ok(())
    };
    if let Err(error) = sending.await {
        tracing::debug!(queue = queue.name(), %error, "cannot report this worker");
    }
}
