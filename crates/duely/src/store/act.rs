//! Cancelling, moving, reviving and discarding, as a store is asked to.

use super::{Cursor, Due, End};
use crate::JobState;
use crate::model::id::Handle;
use crate::model::time::{Millis, Moment};

/// How long a freeze lasts unless it is renewed, and so the most that a killed bulk action costs.
pub(crate) const FREEZE_FOR: Millis = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Act {
    pub action: Action,
    pub jobs: Vec<JobRef>,
    /// An unfinished job is left alone unless it still has this state and this key.
    pub state: Option<JobState>,
    pub key: Option<String>,
    /// For `key`, or with none for the whole queue.
    pub freezing: Option<Freezing>,
}

impl Act {
    pub(crate) fn on(action: Action, jobs: Vec<JobRef>) -> Self {
        Self { action, jobs, state: None, key: None, freezing: None }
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

/// Which job is meant.
#[derive(Clone, Debug)]
pub(crate) struct JobRef {
    pub handle: Handle,
    /// Only the record with this serial. Without it the id means its unfinished job and that job's
    /// successor, or its last dead job.
    pub serial: Option<u64>,
    /// Where a listing found an ended job.
    pub ended: Option<(End, Cursor)>,
}

/// Each holds the number that one bulk action drew for itself.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Freezing {
    /// Begins the freeze, or renews it.
    Keep(u64),
    /// The same, but the freeze stops no job. It only makes later bulk actions wait.
    Yield(u64),
    End(u64),
}

/// While one `stops_jobs`, no job of the key starts. With no key, none of the queue does, and no lane
/// is given a new head. A queue's freezes are in the order that their actions began.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Freeze {
    pub owner: u64,
    pub until: Millis,
    pub key: Option<String>,
    pub stops_jobs: bool,
}

#[derive(Debug)]
pub(crate) struct ActedAll {
    /// One for each job, in order.
    pub answers: Vec<Acted>,
    pub now: Moment,
    /// No serial or rank so far is above this.
    pub last_serial: u64,
    /// A bulk action that began before this one is still at work, perhaps on the same jobs.
    pub must_wait: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Acted {
    /// With the job's due time.
    Done(Millis),
    /// The job is running, and this call told it to stop.
    Stopped,
    /// The job is running, and nothing changed.
    Running,
    NotFound,
    /// An unfinished job has the dead one's id.
    Taken,
    /// A job with the dead one's id has ended since.
    Superseded,
    /// The job would expire before its new time.
    ExpiresFirst,
}
