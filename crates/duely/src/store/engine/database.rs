//! What a SQL store supplies, beside its [`Driver`], to be a whole store.

use super::Engine;
use super::driver::{Driver, Needs};
use super::rows::{Band, JobRow, LaneRow, Start};
use crate::model::time::Millis;
use crate::store::{Cursor, End, StoredSchedule, Watch, WhichSchedules};
use crate::{Finding, Result};
use async_trait::async_trait;

/// What a call does to its queue.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    Read,
    /// Losing it to a power cut only makes a job run again.
    Update,
    /// As `Update`, and it makes the queue if there is none.
    Register,
    /// It is on disk before its caller is answered.
    Change,
    /// As `Change`, and it makes the queue if there is none.
    Create,
}

impl Call {
    pub(crate) fn creates(self) -> bool {
        matches!(self, Self::Register | Self::Create)
    }

    pub(crate) fn must_be_durable(self) -> bool {
        matches!(self, Self::Change | Self::Create)
    }
}

/// A database that holds the queues of every namespace. Each name here starts with its namespace.
#[async_trait]
pub(crate) trait Database: Send + Sync + 'static {
    type Tables<'a>: Driver + Lists;

    /// Runs `work` on an engine over one queue, and commits.
    async fn with<T, W>(&self, queue: String, call: Call, needs: Needs, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: for<'a> FnOnce(&mut Engine<Self::Tables<'a>>) -> Result<T> + Send + 'static;

    fn watch(&self, queue: &str) -> Result<Watch>;

    /// The queues whose names lie in this range, its ends included.
    async fn queues(&self, names: [String; 2]) -> Result<Vec<String>>;

    /// Those of them in which a schedule was put at or after this time, and the store's time.
    async fn newly_scheduled(
        &self,
        names: [String; 2],
        since: Millis,
    ) -> Result<(Vec<String>, Millis)>;

    /// Returns whether that changed anything.
    async fn bind(&self, topic: String, queue: String, bound: bool) -> Result<bool>;

    /// Pairs of topic and queue, for the topics in this range.
    async fn bindings(&self, topics: [String; 2]) -> Result<Vec<(String, String)>>;

    async fn examine(&self) -> Result<Vec<Finding>>;
}

/// The listings and counts of a locked queue, and its consumers' reports. No rule depends on them.
pub(crate) trait Lists {
    /// The first `limit` of each band, after a cursor and up to a time, in any order.
    fn jobs_in_bands(
        &mut self,
        bands: &[Band],
        after: Cursor,
        to: Millis,
        limit: usize,
    ) -> Result<Vec<JobRow>>;

    /// The jobs of a lane in their order, from after this turn and rank.
    fn jobs_in_lane(&mut self, key: &str, after: Cursor, limit: usize) -> Result<Vec<JobRow>>;

    fn ended_jobs_of(
        &mut self,
        key: &str,
        end: End,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<JobRow>>;

    /// Fills in the payloads that lie apart. It may drop the jobs after `MAX_BYTES` of payload.
    fn with_payloads(&mut self, jobs: Vec<JobRow>) -> Result<Vec<JobRow>>;

    /// Lanes that have jobs, in the order of their keys, starting at `from`.
    fn busy_lanes(&mut self, from: &str, limit: usize) -> Result<Vec<(String, LaneRow)>>;

    /// Lanes with or without jobs, in the order of their keys. It may stop at `MAX_BYTES`.
    fn lanes_after(&mut self, after: &str, limit: usize) -> Result<Vec<(String, LaneRow)>>;

    /// Oldest first.
    fn starts(&mut self) -> Result<Vec<Start>>;

    fn schedules(&mut self, which: &WhichSchedules, limit: usize) -> Result<Vec<StoredSchedule>>;

    /// For each span, the waiting jobs that are filed after its start and up to its end.
    fn count_waiting(&mut self, spans: &[[Millis; 2]]) -> Result<Vec<u64>>;

    /// The earliest time at which a job is filed in any of these bands.
    fn first_time_in(&mut self, bands: &[Band]) -> Result<Option<Millis>>;

    /// Keeps a consumer's report, and drops those that were made by the time `stale`.
    fn put_report(&mut self, worker: &str, report: String, stale: Millis) -> Result<()>;

    /// Newest first.
    fn reports(&mut self, limit: usize) -> Result<Vec<String>>;
}
