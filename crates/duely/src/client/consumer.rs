//! What every consumer of a queue does around an exchange: follow the settings, make the ticks of
//! schedules, and make itself known.

use crate::client::config::{Build, Config};
use crate::client::meter::{Meter, Outcomes};
use crate::client::ticker;
use crate::model::report::{SILENCE, default_name};
use crate::model::time::{Millis, millis};
use crate::store::{Exchange, Exchanged, POLL, Stored, epoch_of};
use crate::{Queue, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;

pub(crate) struct Consumer {
    name: Arc<str>,
    /// What its listener declares. A guest, and a caller who claims by hand, declare nothing.
    build: Option<Build>,
    config: Mutex<Arc<Config>>,
    meter: Mutex<Meter>,
    reporting: Mutex<Option<JoinHandle<()>>>,
    /// Of the callers who wait for a job, only the one who holds this asks the store.
    pub first_in_line: tokio::sync::Mutex<()>,
}

/// An exchange's reply, with its times on our clock.
pub(crate) struct Answer {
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

impl Answer {
    /// As `again`, for a call that must end. A schedule can tick faster than the store answers, so
    /// only the call's first ticks count.
    pub(crate) fn again_once(&self, has_ticked: &mut bool) -> bool {
        let ticks_again = self.ticked && *has_ticked;
        *has_ticked |= self.ticked;
        self.again && !ticks_again
    }
}

impl Consumer {
    pub(crate) fn new<T>(
        queue: &Queue<T>,
        name: Option<&str>,
        concurrency: usize,
        build: Option<Build>,
    ) -> Arc<Self> {
        let name = name.map_or_else(default_name, String::from);
        let defaults = Config::parse(&Stored::default()).expect("the defaults are valid");
        let build_id = build.as_ref().map(|build| build.id.clone());
        Arc::new(Self {
            meter: Mutex::new(Meter::new(queue.name(), &name, concurrency, build_id)),
            config: Mutex::new(Arc::new(defaults)),
            name: name.into(),
            build,
            reporting: Mutex::default(),
            first_in_line: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    pub(crate) fn set_config(&self, config: Config) {
        *self.config.lock() = Arc::new(config);
    }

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
    ) -> Result<Answer> {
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
            // A test's clock says when it moves.
            arrived + if has_test_clock && !wait.is_zero() { POLL } else { wait.min(POLL) }
        };
        let claim_at = if again { arrived } else { reply.next.map_or(arrived + POLL, local) };
        let tick_at = reply.next_tick.map(local);
        Ok(Answer { reply, claim_at, tick_at, again, was_outdated, ticked })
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
                reply.next_tick = Some(now + ticker::RETRY);
                false
            }
        }
    }

    /// Counts the exchange, and every few seconds tells other processes.
    fn report<T>(&self, queue: &Queue<T>, outcomes: Outcomes, reply: &Exchanged) {
        let mut meter = self.meter.lock();
        let silent_for = reply.now_millis().abs_diff(meter.reported_at());
        let Some(report) = meter.record(outcomes, reply) else { return };
        // After an outage all workers seem silent. They get one more report's time to speak.
        let drops_builds = self.shares_queue() && silent_for < SILENCE;
        let sending = send_report(queue.untyped(), self.reports_as(), report, drops_builds);
        *self.reporting.lock() = Some(tokio::spawn(sending));
    }

    /// Whether it is a worker, and another build's declaration is in force beside its own.
    fn shares_queue(&self) -> bool {
        self.build.is_some() && self.config().document.builds.len() > 1
    }

    /// Two builds may give their workers one name, and neither may hide the other's report.
    fn reports_as(&self) -> String {
        match &self.build {
            Some(build) => format!("{}/{}", self.name, build.id),
            None => self.name.to_string(),
        }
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
        Result::Ok(())
    };
    if let Err::<(), crate::Error>(error) = sending.await {
        tracing::debug!(queue = queue.name(), %error, "cannot report this worker");
    }
}
