//! A handler with its queue and options.

use super::blocking;
use super::job::{ClaimedJob, Job};
use super::state::{self, States};
use crate::client::declaration::Declaration;
use crate::client::ending::{Ending, HandlerResult};
use crate::client::schedule::ScheduleRule;
use crate::model::codec;
use crate::model::settings::setting_methods;
use crate::{Duely, Error, Queue, Result, Settings};
use duely_syntax::limits::MAX_BATCH;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use std::any::{TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;

/// A handler with its payload's type erased. It is given one job, or a batch.
pub(super) type Handler =
    Box<dyn Fn(&[Arc<ClaimedJob>]) -> BoxFuture<'static, Ending> + Send + Sync>;

/// A handler for one queue. `#[listener]` makes one from a function.
///
/// ```
/// # use duely::{Job, Listener};
/// let audit = Listener::new("audit", |job: Job<String>| async move {
///     println!("{}", job.payload());
/// })
/// .concurrency(100)
/// .attempts(3);
/// ```
#[must_use = "a listener does nothing until a worker runs it"]
pub struct Listener {
    pub(super) queue: String,
    pub(super) handler: Handler,
    pub(super) blocking: bool,
    pub(super) concurrency: usize,
    pub(super) batch: usize,
    pub(super) by_key: bool,
    pub(super) stop_after: Option<u64>,
    /// `None` leaves the queue as others declared it.
    pub(super) declaration: Option<Declaration>,
    needs: Vec<(TypeId, &'static str)>,
}

impl Listener {
    /// A listener that runs an async function for each job.
    pub fn new<T, F>(
        queue: impl Into<String>,
        handler: impl Fn(Job<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output: HandlerResult> + Send + 'static,
    {
        Self::erased(queue.into(), move |jobs| decode(&jobs[0]).map(&handler))
    }

    /// A listener that runs a plain function for each job, on a pool of threads.
    pub fn blocking<T, R>(
        queue: impl Into<String>,
        handler: impl Fn(Job<T>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        R: HandlerResult + 'static,
    {
        Self { blocking: true, ..Self::new(queue, blocking::on_pool(handler)) }
    }

    /// A listener that takes up to `size` due jobs at a time, and never waits to fill a batch.
    ///
    /// What the handler returns holds for all but the jobs that it marked with [`Job::fail`] or
    /// [`Job::done`]. A batch has at most one job of each key, so lanes keep their order.
    pub fn batched<T, F>(
        queue: impl Into<String>,
        size: usize,
        handler: impl Fn(Vec<Job<T>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output: HandlerResult> + Send + 'static,
    {
        let call = move |jobs: &[Arc<ClaimedJob>]| {
            let jobs = decode_all(jobs);
            (!jobs.is_empty()).then(|| handler(jobs))
        };
        Self { batch: size, ..Self::erased(queue.into(), call) }
    }

    /// As [`batched`](Self::batched), for a plain function.
    pub fn batched_blocking<T, R>(
        queue: impl Into<String>,
        size: usize,
        handler: impl Fn(Vec<Job<T>>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        R: HandlerResult + 'static,
    {
        Self { blocking: true, ..Self::batched(queue, size, blocking::on_pool(handler)) }
    }

    /// `call` gives `None` when no payload could be decoded.
    fn erased<F>(
        queue: String,
        call: impl Fn(&[Arc<ClaimedJob>]) -> Option<F> + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: HandlerResult> + Send + 'static,
    {
        let handler: Handler = Box::new(move |jobs| match call(jobs) {
            Some(future) => Box::pin(async { Ending::of(future.await) }),
            None => Box::pin(async { Ending::Unstarted }),
        });
        Self {
            queue,
            handler,
            blocking: false,
            concurrency: 10,
            batch: 1,
            by_key: false,
            stop_after: None,
            declaration: Some(Declaration::default()),
            needs: Vec::new(),
        }
    }

    /// How many calls of the handler one worker runs at once. The default is 10.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// Fills each batch with the due jobs of one key, in order. The batch counts as one against
    /// `key_rate` and `key_gap`, which suits a handler that merges it into one message.
    pub fn by_key(mut self) -> Self {
        self.by_key = true;
        self
    }

    /// Ends after this many attempts. The worker returns once all its listeners have ended.
    pub fn stop_after(mut self, attempts: u64) -> Self {
        self.stop_after = Some(attempts);
        self
    }

    /// Makes it an error at start-up if the worker has no state of this type.
    pub fn needs<S: Send + Sync + 'static>(mut self) -> Self {
        self.needs.push((TypeId::of::<S>(), type_name::<S>()));
        self
    }

    /// Declares nothing. Otherwise a listener's settings, topic and schedule, even if it has none,
    /// take the place of those of the last listener that started on the queue.
    pub fn guest(mut self) -> Self {
        self.declaration = None;
        self
    }

    /// Binds the queue to a topic.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.declaration.get_or_insert_default().topic = Some(topic.into());
        self
    }

    /// Makes a job with no payload at each tick of a cron line, in an IANA time zone.
    pub fn cron(self, line: &str, zone: &str) -> Self {
        self.schedule(ScheduleRule::Cron { line: line.into(), zone: zone.into() })
    }

    /// Makes a job with no payload at a fixed period.
    pub fn every(self, period: Duration) -> Self {
        self.schedule(ScheduleRule::Every(crate::model::time::millis(period)))
    }

    fn schedule(mut self, rule: ScheduleRule) -> Self {
        self.declaration.get_or_insert_default().schedule = Some(rule);
        self
    }

    /// Declares a queue setting by its name and text.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        let settings: &mut Settings = &mut self.declaration.get_or_insert_default().settings;
        *settings = std::mem::take(settings).setting(name, value);
        self
    }

    setting_methods!();

    /// This listener's queue. Its first send stores the listener's settings and binding, so it
    /// does not matter whether a worker has started.
    pub fn queue<T>(&self, duely: &Duely) -> Queue<T> {
        Queue::new(duely.clone(), &self.queue, self.declaration.clone())
    }

    pub(super) fn check(&self, states: &States) -> Result<()> {
        if let Some((_, name)) = self.needs.iter().find(|(id, _)| !states.has(*id)) {
            return Err(Error::invalid(state::missing(name)));
        }
        if self.concurrency == 0 {
            return Err(Error::invalid("`concurrency` must be at least 1"));
        }
        if !(1..=MAX_BATCH as usize).contains(&self.batch) {
            return Err(Error::invalid(format!("`batch` is {}, not 1 to {MAX_BATCH}", self.batch)));
        }
        self.declaration.as_ref().map_or(Ok(()), |declaration| declaration.settings.check())
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listener")
            .field("queue", &self.queue)
            .field("concurrency", &self.concurrency)
            .field("batch", &self.batch)
            .finish_non_exhaustive()
    }
}

/// A payload that cannot be decoded fails like any attempt: a newer worker may understand it.
fn decode<T: DeserializeOwned + 'static>(claimed: &Arc<ClaimedJob>) -> Option<Job<T>> {
    match codec::decode(&claimed.record.payload) {
        Ok(payload) => Some(Job { payload, claimed: claimed.clone() }),
        Err(error) => {
            claimed.end(Ending::failed(error));
            None
        }
    }
}

/// In a batch, a job that cannot be decoded holds its lane like any that failed.
fn decode_all<T: DeserializeOwned + 'static>(batch: &[Arc<ClaimedJob>]) -> Vec<Job<T>> {
    let mut blocked = None;
    let jobs = batch.iter().filter_map(|claimed| {
        let key = claimed.record.key.as_deref();
        if key.is_some() && key == blocked {
            claimed.end(Ending::Unstarted);
            return None;
        }
        let job = decode(claimed);
        blocked = key.filter(|_| job.is_none());
        job
    });
    jobs.collect()
}
