//! What every consumer of a queue does around an exchange: follow the settings, make the ticks of
//! schedules, and make itself known.

use crate::client::config::Config;
use crate::client::meter::{Meter, Outcomes};
use crate::model::report::default_name;
use crate::model::time::{Millis, millis};
use crate::store::{Exchange, Exchanged, POLL, Stored};
use crate::{Queue, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;

/// The pause after a tick that could not be stored.
const TICK_RETRY: Millis = 1000;

pub(crate) struct Consumer {
    name: Arc<str>,
    config: Mutex<Arc<Config>>,
    /// The store has lost the queue's document, and nobody here has put it back.
    pub wiped: AtomicBool,
    meter: Mutex<Meter>,
    reporting: Mutex<Option<JoinHandle<()>>>,
}

/// An exchange's reply, with its times on our clock.
pub(crate) struct Turn {
    pub reply: Exchanged,
    /// When a claim is next worth making.
    pub claim_at: Instant,
    pub tick_at: Option<Instant>,
    /// Something changed that the reply does not cover: ask again at once.
    pub again: bool,
    ticked: bool,
}

impl Turn {
    /// As `again`, for a call that must end. A schedule can tick faster than the store answers, so
    /// only the call's first tick counts.
    pub(crate) fn again_once(&self, has_ticked: &mut bool) -> bool {
        self.again && !(self.ticked && std::mem::replace(has_ticked, true))
    }
}

impl Consumer {
    pub(crate) fn new<T>(queue: &Queue<T>, name: Option<&str>, concurrency: usize) -> Arc<Self> {
        let name = name.map_or_else(default_name, String::from);
        let defaults = Config::parse(&Stored::default()).expect("the defaults are valid");
        Arc::new(Self {
            meter: Mutex::new(Meter::new(queue.name(), &name, concurrency)),
            config: Mutex::new(Arc::new(defaults)),
            name: name.into(),
            wiped: AtomicBool::new(false),
            reporting: Mutex::default(),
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

    pub(crate) async fn exchange<T>(
        &self,
        queue: &Queue<T>,
        mut request: Exchange,
    ) -> Result<Turn> {
        let config = self.config();
        request.version = config.version;
        request.lease = millis(config.policy.lease);
        request.worker = self.name.clone();
        let listening =
            request.claim.max > 0 || !request.settle.is_empty() || !request.renew.is_empty();
        let outcomes = Outcomes::of(&request.settle);
        let mut reply = queue.store()?.exchange(queue.name(), request).await?;
        let (arrived, now, micros) = (Instant::now(), reply.now_millis(), reply.now);

        let mut again = reply.next.is_some_and(|next| next <= now) && reply.leases.is_empty();
        if let Some(stored) = reply.config.take() {
            self.set_config(Config::parse(&stored)?);
            self.wiped.fetch_or(stored.version == 0, SeqCst);
            again = true;
        }
        // Claimed jobs are in hand, so a failure from here on must not lose the reply.
        let (mut next_tick, mut ticked) = (self.config().document.next_tick(), false);
        if next_tick.is_some_and(|tick| tick <= now) {
            match self.tick(queue, now).await {
                Ok(()) => (again, ticked) = (true, true),
                Err(error) => {
                    tracing::warn!(queue = queue.name(), %error, "cannot make a schedule's job");
                    next_tick = Some(now + TICK_RETRY);
                }
            }
        }
        let report = listening.then(|| self.meter.lock().record(outcomes, &reply)).flatten();
        if let Some(report) = report {
            let sending = send_report(queue.untyped(), self.name.clone(), report);
            *self.reporting.lock() = Some(tokio::spawn(sending));
        }

        reply.next = reply.next.into_iter().chain(next_tick).min();
        let test_clock = queue.duely().clock().is_some();
        let local = |time: Millis| match Duration::from_micros((time * 1000).saturating_sub(micros))
        {
            // A test's clock says when it moves.
            wait if test_clock && !wait.is_zero() => arrived + POLL,
            wait => arrived + wait.min(POLL),
        };
        let claim_at = if again { arrived } else { reply.next.map_or(arrived + POLL, local) };
        Ok(Turn { reply, claim_at, tick_at: next_tick.map(local), again, ticked })
    }

    /// Every consumer tries, and the compare-and-set lets one succeed.
    async fn tick<T>(&self, queue: &Queue<T>, now: Millis) -> Result<()> {
        let old = self.config();
        let mut document = old.document.clone();
        let jobs = document.tick(now)?;
        if let Some(new) = queue.swap(&old, document, jobs).await? {
            self.set_config(new);
        }
        Ok(())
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
            send_report(queue.untyped(), self.name.clone(), report).await;
        }
    }
}

async fn send_report(queue: Queue<bytes::Bytes>, worker: Arc<str>, report: String) {
    let Ok(catalog) = queue.catalog("reports") else { return };
    if let Err(error) = catalog.report(queue.name(), &worker, report).await {
        tracing::debug!(queue = queue.name(), %error, "cannot report this worker");
    }
}
