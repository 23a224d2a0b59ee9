//! What only a store that can find a job does.

use super::{Due, End, Record};
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::{JobState, Result};
use async_trait::async_trait;

/// How long a consumer's last report is kept once others report.
pub(crate) const KEEP_REPORTS: Millis = 3_600_000;

#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    /// The unfinished job with this handle, or else the latest that is dead or done.
    async fn find(&self, queue: &str, handle: Handle) -> Result<Found>;

    /// Up to `limit` jobs of one section, after a cursor.
    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found>;

    /// Answers for each target in order.
    async fn act(&self, queue: &str, action: Action, targets: Vec<Target>) -> Result<Vec<Acted>>;

    /// Up to `limit` keys that have jobs, in byte order, starting at `from`.
    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<Lane>>;

    /// Keeps a consumer's report, and drops others' that are older than [`KEEP_REPORTS`].
    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()>;

    /// Up to `limit` reports, newest first.
    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>>;
}

/// A place in a section: a time and a serial.
pub(crate) type Cursor = (u64, u64);

/// Before the first job.
pub(crate) const START: Cursor = (0, 0);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Section {
    /// Scheduled and ready jobs, in due order.
    Waiting,
    Ready,
    Scheduled,
    /// In the order of their claims.
    Running,
    /// The unfinished jobs of one key, in the order that they will run.
    Lane(String),
    /// All, or those of one key, in the order that they ended.
    Ended(End, Option<String>),
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub now: Millis,
    pub jobs: Vec<Listed>,
    /// The section may go on after the last of these.
    pub more: bool,
}

#[derive(Debug)]
pub(crate) struct Listed {
    pub record: Record,
    pub status: Status,
    pub cursor: Cursor,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Status {
    Waiting,
    Running { worker: String },
    Ended(End, Millis),
}

impl Status {
    /// The state at `now` of a job with this due time.
    pub(crate) fn state(&self, due: Millis, now: Millis) -> JobState {
        match self {
            Self::Waiting if due > now => JobState::Scheduled,
            Self::Waiting => JobState::Ready,
            Self::Running { .. } => JobState::Running,
            Self::Ended(End::Dead, _) => JobState::Dead,
            Self::Ended(..) => JobState::Done,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Cancel,
    Move(Due),
    /// Makes a dead job ready, with all its attempts and no expiry.
    Revive,
    /// Removes a job that has ended.
    Discard,
}

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub handle: Handle,
    /// Which of the ended jobs with this handle. `None` means the latest dead one.
    pub serial: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Acted {
    /// With the job's due time.
    Done(Millis),
    /// The job is running: told to stop if cancelled, and otherwise left alone.
    Running,
    NotFound,
    /// An unfinished job has the dead one's id.
    Taken,
}

#[derive(Debug)]
pub(crate) struct Lane {
    pub key: String,
    pub jobs: u64,
    /// The job that is running, or else runs next.
    pub first: Handle,
    pub running: bool,
    /// When the key's limits next allow a start, if not now.
    pub throttled_until: Option<Millis>,
}
