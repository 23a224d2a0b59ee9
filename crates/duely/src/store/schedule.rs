//! Schedules as a store sees them: one row each, so that a tick writes only its own.

use super::Outgoing;
use crate::model::time::Millis;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredSchedule {
    pub name: String,
    /// When it ticks. A store only compares this with another.
    pub rule: String,
    /// What each tick sends. A store does not read it.
    pub job: String,
    /// Its cursor: the first tick that has made no job yet.
    pub next: Millis,
}

#[derive(Clone, Debug)]
pub(crate) enum ScheduleChange {
    /// One that is there with the same rule keeps its cursor.
    Put(StoredSchedule),
    Remove(String),
}

impl ScheduleChange {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Put(schedule) => &schedule.name,
            Self::Remove(name) => name,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum WhichSchedules {
    /// Those whose tick has come, by cursor and then by name.
    Due,
    /// Those after this name, in byte order.
    After(String),
}

/// Sends `job` and moves the cursor to `next`, if the schedule still has this `rule` and is `due`.
/// No capacity refuses the job.
#[derive(Clone, Debug)]
pub(crate) struct Tick {
    pub name: String,
    pub rule: String,
    pub due: Millis,
    pub next: Millis,
    pub job: Outgoing,
}
