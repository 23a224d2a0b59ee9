//! The rows of one queue, as the engine and its drivers pass them to each other.

use crate::Priority;
use crate::model::time::Millis;
use crate::store::{End, Record, Standing};

/// The time that stands for none.
pub(crate) const NEVER: Millis = i64::MAX as Millis;

/// The part of its queue that a job lies in. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Band {
    Suspect = 0,
    High = 1,
    Normal = 2,
    Low = 3,
    /// Waiting for its key.
    Behind = 4,
    /// Waiting for the running job that it replaces.
    Successor = 5,
    Dead = 6,
    Done = 7,
    Spent = 8,
    Running = 9,
}

impl Band {
    pub(crate) const PRIORITIES: [Self; 3] = [Self::High, Self::Normal, Self::Low];
    pub(crate) const CLAIMABLE: [Self; 4] = [Self::Suspect, Self::High, Self::Normal, Self::Low];
    pub(crate) const WAITING: [Self; 6] =
        [Self::Suspect, Self::High, Self::Normal, Self::Low, Self::Behind, Self::Successor];

    pub(crate) fn from_number(number: u64) -> Option<Self> {
        let others = [Self::Dead, Self::Done, Self::Spent, Self::Running];
        Self::WAITING.into_iter().chain(others).nth(number as usize)
    }

    pub(crate) fn can_be_claimed(self) -> bool {
        self <= Self::Low
    }

    pub(crate) fn end(self) -> Option<End> {
        End::from_band(self as u64)
    }
}

impl From<Priority> for Band {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Normal => Self::Normal,
            Priority::Low => Self::Low,
        }
    }
}

impl From<End> for Band {
    fn from(end: End) -> Self {
        match end {
            End::Dead => Self::Dead,
            End::Done => Self::Done,
            End::Spent => Self::Spent,
        }
    }
}

/// Where a job lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Place {
    pub band: Band,
    /// When it may be claimed, when it ended, or the serial of its lease.
    pub at: u64,
    pub rank: u64,
}

impl Place {
    pub(crate) fn running(lease: u64, rank: u64) -> Self {
        Self { band: Band::Running, at: lease, rank }
    }
}

#[derive(Clone)]
pub(crate) struct JobRow {
    pub record: Record,
    pub place: Place,
    /// It was inserted as plain, and nothing but a claim has happened to it since.
    pub is_plain: bool,
    /// Its payload has a row of its own, and is in `record` only if the query says so.
    pub payload_is_apart: bool,
}

impl JobRow {
    /// The band that it is claimed from.
    pub(crate) fn claim_band(&self) -> Band {
        if self.record.is_suspect() { Band::Suspect } else { self.record.priority.into() }
    }

    /// Its lane is ordered by this, and then by rank.
    pub(crate) fn turn(&self) -> Millis {
        match self.record.standing {
            Standing::ByDue => self.record.due,
            Standing::Holding | Standing::Returned => 0,
        }
    }

    /// The key of the lane that it lies in. A successor joins its lane only when its forerunner ends.
    pub(crate) fn lane(&self) -> Option<&str> {
        let is_in_lane = self.place.band <= Band::Behind || self.is_running();
        self.record.key.as_deref().filter(|_| is_in_lane)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.place.band == Band::Running
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct LaneRow {
    /// Its unfinished jobs, and those of them that run.
    pub jobs: u64,
    pub running: u64,
    /// Until when a handler has held the key back.
    pub hold: Millis,
    /// When to look at the lane again: to let its first job start, or to forget it.
    pub gate: Option<Millis>,
    /// Its one job that can be claimed.
    pub head: Option<Place>,
    /// When its latest attempts ended, oldest first.
    pub ends: Vec<Millis>,
}

#[derive(Clone)]
pub(crate) struct LeaseRow {
    pub serial: u64,
    pub deadline: Millis,
    pub worker: String,
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub rank: u64,
    pub mark: Mark,
}

/// What is in a slot. The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mark {
    /// A plain job, which can be finished without being read.
    Plain = 0,
    Filed = 1,
    Cancelled = 2,
    Closed = 3,
}

/// One claim under a `rate`.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub at: Millis,
    /// The jobs that started before it. So a window's starts are a difference, and need no sum.
    pub earlier: u64,
    pub count: u64,
}
