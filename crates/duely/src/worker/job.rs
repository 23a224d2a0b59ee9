//! A job as its handler sees it.

use super::state::{self, States};
use crate::client::ending::{BoxError, Ending};
use crate::model::codec::{Headers, decode_headers};
use crate::model::time::from_millis;
use crate::store::{Record, Status, Token};
use crate::{Duely, JobInfo, JobState, Priority, Queue, State};
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};
use tokio::sync::Notify;

/// A running job, whose payload is a `T`.
///
/// ```
/// # use duely::{Job, Listener, testing::Harness};
/// async fn close(job: Job<u64>) {
///     assert_eq!((job.id(), job.payload(), job.attempt()), ("order-7", &7, 1));
/// }
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let mut test = Harness::new().await?;
/// # let orders = test.duely().queue::<u64>("orders");
/// # test.start(test.duely().worker().listen(Listener::new("orders", close))).await?;
///
/// orders.send(7).id("order-7").await?;
/// # assert_eq!(test.run_due().await?, 1);
/// # assert_eq!(orders.get("order-7").await?, None);
/// # Ok(()) }
/// ```
pub struct Job<T> {
    pub(super) payload: T,
    pub(super) claimed: Arc<ClaimedJob>,
}

/// A job that this worker has claimed.
pub(super) struct ClaimedJob {
    pub record: Record,
    pub token: Token,
    pub claim: Arc<ClaimContext>,
    stop: AtomicBool,
    /// Set for one job of a batch, whatever the handler then returns.
    pub ending: OnceLock<Box<Ending>>,
    id: OnceLock<String>,
    headers: OnceLock<Headers>,
}

/// What the jobs of one claim share.
pub(super) struct ClaimContext {
    pub queue: Queue<Bytes>,
    pub states: Arc<States>,
    /// When the claim was asked for. Its lease began no earlier.
    pub asked: Instant,
    pub stopping: Notify,
}

impl ClaimedJob {
    pub(super) fn new(record: Record, token: Token, claim: Arc<ClaimContext>) -> Arc<Self> {
        Arc::new(Self {
            record,
            token,
            claim,
            stop: AtomicBool::new(false),
            ending: OnceLock::new(),
            id: OnceLock::new(),
            headers: OnceLock::new(),
        })
    }

    pub(super) fn id(&self) -> &str {
        self.id.get_or_init(|| self.claim.queue.spelling().id(&self.record.handle))
    }

    pub(super) fn attempt(&self) -> u32 {
        self.record.attempts.saturating_add(1)
    }

    /// Fixes how this job ends, unless that is already done.
    pub(super) fn end(&self, ending: Ending) {
        self.ending.get_or_init(|| Box::new(ending));
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }

    pub(super) fn stop(&self) {
        self.stop.store(true, SeqCst);
        self.claim.stopping.notify_waiters();
    }
}

impl<T> Job<T> {
    /// The payload.
    pub fn payload(&self) -> &T {
        &self.payload
    }

    /// Takes the payload.
    pub fn into_payload(self) -> T {
        self.payload
    }

    /// The id that the sender chose, or a generated one.
    pub fn id(&self) -> &str {
        self.claimed.id()
    }

    /// Text that is the same for each attempt of this job, and differs for every other job, even
    /// one that reuses its id. A receiver can drop repeats by it.
    pub fn idempotency_key(&self) -> String {
        self.claimed.claim.queue.idempotency_key(&self.claimed.record)
    }

    /// The name of its queue.
    pub fn queue(&self) -> &str {
        self.claimed.claim.queue.name()
    }

    /// Its lane.
    pub fn key(&self) -> Option<&str> {
        self.claimed.record.key.as_deref()
    }

    /// Its priority.
    pub fn priority(&self) -> Priority {
        self.claimed.record.priority
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.claimed.attempt()
    }

    /// When this attempt fell due.
    pub fn due(&self) -> SystemTime {
        from_millis(self.claimed.record.due)
    }

    /// When the store accepted it.
    pub fn sent_at(&self) -> SystemTime {
        from_millis(self.claimed.record.sent_at)
    }

    /// Its headers.
    pub fn headers(&self) -> &BTreeMap<String, String> {
        self.claimed.headers.get_or_init(|| decode_headers(&self.claimed.record.headers))
    }

    /// The value of one header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name).map(String::as_str)
    }

    /// All about the job, in the form that listings have.
    pub fn info(&self) -> JobInfo {
        let info = self.claimed.claim.queue.info(self.claimed.record.clone(), Status::Waiting, 0);
        JobInfo { state: JobState::Running, attempt: self.attempt(), ..info }
    }

    /// The connection that the job came through, for sending more.
    pub fn duely(&self) -> &Duely {
        self.claimed.claim.queue.duely()
    }

    /// The worker's shared value of type `S`.
    ///
    /// # Panics
    /// If there is none. [`Listener::needs`](crate::Listener::needs) finds that out at start-up.
    pub fn state<S: Send + Sync + 'static>(&self) -> State<S> {
        let state = self.claimed.claim.states.get();
        state.unwrap_or_else(|| panic!("{}", state::missing(std::any::type_name::<S>())))
    }

    /// Whether the handler should stop: the job was cancelled, timed out or lost its lease, or the
    /// worker's grace period is over.
    pub fn is_cancelled(&self) -> bool {
        self.claimed.is_stopped()
    }

    /// Completes once [`is_cancelled`](Self::is_cancelled) is true.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + use<T> {
        let held = self.claimed.clone();
        async move {
            loop {
                let stopping = held.claim.stopping.notified();
                if held.is_stopped() {
                    return;
                }
                stopping.await;
            }
        }
    }

    /// Fails this job of a batch, whatever the handler returns for the rest.
    pub fn fail(&self, error: impl Into<BoxError>) {
        self.claimed.end(Ending::of_error(&*error.into()));
    }

    /// Marks this job of a batch as done, whatever the handler returns for the rest.
    pub fn done(&self) {
        self.claimed.end(Ending::Done);
    }

    /// Puts this job of a batch back where it was, at no attempt: for a handler that can take only
    /// some. The first of `fail`, `done` and `hand_back` stands.
    ///
    /// ```
    /// # use duely::{Job, Listener, testing::Harness};
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mut test = Harness::new().await?;
    /// let listener = Listener::batched("mail", 10, |jobs: Vec<Job<u32>>| async move {
    ///     assert_eq!(jobs[0].attempt(), 1);
    ///     for job in &jobs[1..] {
    ///         job.hand_back();
    ///     }
    /// });
    /// # let listener = listener.attempts(1);
    /// # let mail = listener.queue::<u32>(test.duely());
    /// # mail.send_all([1, 2, 3].map(duely::NewJob::new)).await?;
    /// # test.start(test.duely().worker().listen(listener)).await?;
    /// # assert_eq!(test.run_due().await?, 3);
    /// # assert_eq!(mail.list(&duely::Filter::all(), None, 9).await?.jobs, []);
    /// # Ok(()) }
    /// ```
    pub fn hand_back(&self) {
        self.claimed.end(Ending::Unstarted);
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Job<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .field("payload", &self.payload)
            .finish_non_exhaustive()
    }
}
