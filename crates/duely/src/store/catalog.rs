//! What only a store that can find a job does.

use super::{Act, ActedAll, Cursor, End, JobRef, Record};
use super::{ScheduleChange, StoredSchedule, Tick, WhichSchedules};
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::{JobState, Result};
use async_trait::async_trait;

/// How long a consumer's last report is kept once others report.
pub(crate) const KEEP_REPORTS: Millis = 3_600_000;

#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    /// The job at an address. For a bare id: the unfinished job, or else the last dead or done one.
    async fn find(&self, queue: &str, job: JobRef) -> Result<Found>;

    /// Up to `limit` jobs of one section, after a cursor.
    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found>;

    async fn act(&self, queue: &str, act: Act) -> Result<ActedAll>;

    /// Up to `limit` keys that have jobs, in byte order, starting at `from`.
    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<LaneSummary>>;

    /// What the limits remember: of up to `limit` keys, in byte order after `after`, whether or not
    /// they have jobs; and if `after` is empty, of the queue. It may stop early at `MAX_BYTES`.
    async fn paces(&self, queue: &str, after: &str, limit: usize) -> Result<Paces>;

    /// Takes in what another queue's limits remembered.
    async fn restore_paces(&self, queue: &str, paces: Paces) -> Result<()>;

    /// Up to `limit` schedules, and the store's time. It may stop early at `MAX_BYTES`.
    async fn schedules(
        &self,
        queue: &str,
        which: WhichSchedules,
        limit: usize,
    ) -> Result<(Vec<StoredSchedule>, Millis)>;

    /// Returns the cursor of the schedule that was put, or that was removed.
    async fn change_schedule(&self, queue: &str, change: ScheduleChange) -> Result<Option<Millis>>;

    /// Makes up to 500 ticks in one step. Returns the queue's first tick afterwards.
    async fn tick(&self, queue: &str, ticks: Vec<Tick>) -> Result<Option<Millis>>;

    /// The queues in which a schedule was put at or after this time, and the store's time.
    async fn newly_scheduled(&self, since: Millis) -> Result<(Vec<String>, Millis)>;

    /// Keeps a consumer's report, and drops others' that are older than [`KEEP_REPORTS`].
    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()>;

    /// Up to `limit` reports, newest first.
    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>>;
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Section {
    /// Scheduled and ready jobs, in due order.
    Waiting,
    Ready,
    Scheduled,
    /// The ready jobs that can be claimed: those with no key, and the heads of lanes.
    Claimable,
    /// The jobs that wait for the running job that they replace, in due order.
    Successors,
    /// In the order of their claims.
    Running,
    /// The unfinished jobs of one key but its successors, in the order that they will run.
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

#[derive(Debug)]
pub(crate) struct LaneSummary {
    pub key: String,
    pub jobs: u64,
    /// The job that is running, or else runs next.
    pub first: Handle,
    pub running: bool,
    /// When the key's limits next allow a start, if not now.
    pub throttled_until: Option<Millis>,
}

/// What a queue's limits remember.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Paces {
    pub keys: Vec<KeyPace>,
    /// The claims in the windows of its `rate`, oldest first: when, and how many jobs.
    pub starts: Vec<(Millis, u64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeyPace {
    pub key: String,
    /// Until when a handler has held the key back.
    pub hold: Millis,
    /// When its latest attempts ended, oldest first.
    pub ends: Vec<Millis>,
}
