//! What the engine asks of a database: rows in, rows out.

use super::queue_row::QueueRow;
use super::rows::{Band, JobRow, LaneRow, LeaseRow, Place, Start};
use crate::Result;
use crate::model::id::Handle;
use crate::model::time::{Millis, Moment};
use crate::store::{End, Signal, StoredSchedule};
use bytes::Bytes;

/// One transaction on one queue.
///
/// A call is a `lock`, then pairs of `apply` and `load`, and last an `apply` and a `commit`. A remote
/// driver may hold `apply` back and pipeline it with what follows, so that only `load` and `commit`
/// wait for the server.
pub(crate) trait Driver {
    /// Keeps all other calls off the queue, and then reads its row, the store's clock and these
    /// first needs. They do not depend on the clock, so they can travel with the lock.
    fn lock(&mut self, needs: &Needs) -> Result<(QueueRow, Moment, Loaded)>;

    fn load(&mut self, needs: &Needs) -> Result<Loaded>;

    /// Makes the changes in their order.
    fn apply(&mut self, changes: Vec<Change>) -> Result<()>;

    /// Writes the queue's row if it is given, and sends the signal once all is committed.
    fn commit(self, queue: Option<&QueueRow>, signal: Signal) -> Result<()>;
}

/// The reads of one round. [`Loaded`] answers each list in its order.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Needs {
    pub lookups: Vec<(Handle, Lookup)>,
    pub jobs: Vec<JobQuery>,
    pub due: Vec<DueQuery>,
    pub lanes: Vec<LaneQuery>,
    pub leases: Vec<LeaseQuery>,
    /// The payloads that lie apart, by their jobs' serials.
    pub payloads: Vec<u64>,
    pub starts: Vec<StartQuery>,
    pub timers: Vec<Timer>,
    /// By name.
    pub schedules: Vec<String>,
    pub document: bool,
}

impl Needs {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub lookups: Vec<Vec<JobRow>>,
    pub jobs: Vec<Vec<JobRow>>,
    pub due: Vec<DueJobs>,
    /// The keys that each [`LaneQuery`] found.
    pub keys: Vec<Vec<String>>,
    /// The lanes of those keys, and of the unfinished jobs that any other query found. A key that
    /// has no row comes with an empty lane.
    pub lanes: Vec<(String, LaneRow)>,
    /// What all the [`LeaseQuery`]s found.
    pub leases: Vec<Leased>,
    pub payloads: Vec<Option<Bytes>>,
    pub starts: Vec<Option<Start>>,
    pub timers: Vec<Option<Millis>>,
    pub schedules: Vec<Option<StoredSchedule>>,
    pub document: String,
}

/// Which of the jobs with one handle.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lookup {
    /// The one that waits or runs, plain or not, and its successor.
    Unfinished,
    /// The last to have ended in this way.
    LastEnded(End),
    /// All that ended at this time.
    EndedAt(Millis),
    /// The ended one with this serial.
    EndedWith(u64),
    At(Place),
}

#[derive(Clone, PartialEq)]
pub(crate) enum JobQuery {
    At(Place),
    /// The first job in a key's lane. The lane itself is known, and may be left out.
    FirstInLane(String),
    /// Waiting jobs, other than successors, whose expiry has come.
    Expired {
        limit: usize,
    },
    /// The oldest jobs that ended in this way, up to this time.
    Ended {
        end: End,
        by: Millis,
        limit: usize,
    },
}

/// The jobs that are due, with their payloads, band after band. It may stop at `MAX_BYTES`.
#[derive(Clone, PartialEq)]
pub(crate) struct DueQuery {
    pub bands: Vec<Band>,
    pub limit: usize,
    /// The most jobs to load from behind each that has a key.
    pub followers: usize,
}

#[derive(Default)]
pub(crate) struct DueJobs {
    pub jobs: Vec<JobRow>,
    /// If asked for: for each job that has a key, those that are due behind it, with their payloads.
    /// All together may stop at `MAX_JOBS` or `MAX_BYTES`.
    pub followers: Vec<Vec<JobRow>>,
    /// The earliest time of the other jobs in those bands.
    pub next: Option<Millis>,
}

impl DueJobs {
    /// Notes a job of those bands that is not among `jobs`.
    pub(crate) fn leave(&mut self, job: &JobRow) {
        self.next = self.next.into_iter().chain([job.place.at]).min();
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum LaneQuery {
    Key(String),
    /// Lanes whose gate has come.
    GateOpen {
        limit: usize,
    },
    /// Lanes that have jobs, in the order of their keys.
    After {
        key: String,
        limit: usize,
    },
}

#[derive(Clone, PartialEq)]
pub(crate) enum LeaseQuery {
    /// A lease, with the jobs in these slots that are open. A plain job in a slot of `done` need not
    /// be read.
    Slots { lease: u64, done: Vec<u16>, others: Vec<u16> },
    /// Leases whose deadline has come, with all their jobs, until those are `limit` or more.
    Lapsed { limit: usize },
}

pub(crate) struct Leased {
    pub lease: LeaseRow,
    pub jobs: Vec<JobRow>,
    /// The successors of those jobs.
    pub successors: Vec<JobRow>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StartQuery {
    FirstAfter(Millis),
    Last,
}

/// The earliest time of its kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Timer {
    Deadline,
    Expiry,
    Gate,
    Ended(End),
    Tick,
}

/// A write. Neighbours of one kind can be one statement.
pub(crate) enum Change {
    /// A job that needs no index, as its generated id spells its place. It was sent just now.
    InsertPlain {
        place: Place,
        headers: Bytes,
        payload: Bytes,
    },
    Insert(Box<JobRow>),
    Delete(Place),
    Move {
        from: Place,
        to: Place,
    },
    /// Opens a lease, and puts the jobs at these places under it: each is then at
    /// [`Place::running`]. Those from a band that can be claimed are the front of that band. A driver
    /// need not move the rows, so long as it can answer as if it had.
    Claim {
        lease: LeaseRow,
        places: Vec<Place>,
    },
    UpdateLease(LeaseRow),
    DeleteLease(u64),
    PutPayload {
        serial: u64,
        payload: Bytes,
    },
    DeletePayload {
        serial: u64,
    },
    PutLane(String, LaneRow),
    DeleteLane(String),
    InsertStart(Start),
    DeleteStarts {
        by: Millis,
    },
    PutDocument(String),
    PutSchedule(StoredSchedule),
    MoveSchedule {
        name: String,
        next: Millis,
    },
    DeleteSchedule(String),
}
