//! What happened: a file of JSON lines for each process.

use crate::workload::QueueKind;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// One line of the history. Times are microseconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Event {
    /// A send answered that it stored the job. Jobs of one `call` were sent together, in order.
    Accepted { job: u64, call: u64, due: u64, expires: bool, at: u64 },
    /// A send answered that it did not.
    Refused { job: u64 },
    /// A cancel or a replace is about to be tried.
    Withdrawing { job: u64 },
    /// What that, or a second send of its id, found.
    Learned { job: u64, fate: Fate, at: u64 },
    /// A reschedule is about to be tried.
    Moving { job: u64, not_before: u64, at: u64 },
    /// It was answered.
    Moved { job: u64, done: bool, at: u64 },
    /// The operator acted on a whole lane.
    Bulk(Bulk),
    /// The queue was surely paused in this span.
    Paused { kind: QueueKind, from: u64, to: u64 },
    /// A handler began.
    Started(Start),
    /// The handler that began at `started` is about to return.
    Ended { job: u64, started: u64, ending: Ending, at: u64 },
    /// This worker got no processor time.
    Stalled { from: u64, to: u64 },
    /// A replica took over the queue in this span, so claims and settlements may have been undone.
    Failover { kind: QueueKind, from: u64, to: u64 },
    /// A fault was injected.
    Fault { name: String, at: u64 },
    /// Something happened that no fault excuses.
    Trouble(String),
    /// At the end, the job is listed as dead.
    Dead { job: u64, reason: String },
    /// At the end, the job is listed as unfinished.
    Waiting { job: u64, due: u64, at: u64 },
    /// At the end, a count of the queue's beside the length of that listing.
    Counted { what: String, counted: u64, listed: u64 },
    /// After a purge, the store still holds this.
    Left(String),
}

/// What a sender learned of a job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// It was cancelled while it waited.
    Cancelled,
    /// It was cancelled or replaced, perhaps after a worker had claimed it.
    Overtaken,
    /// It had already ended.
    Over,
    /// Nothing was changed.
    Spared,
}

/// One call of the operator's, on a lane in which no job could start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bulk {
    /// What it did.
    pub action: Action,
    /// The jobs that it should have changed, in the order in which they are to run.
    pub jobs: Vec<u64>,
    /// What the store answered, or `None` if a fault cut the call short and it was repeated.
    pub counted: Option<u64>,
    /// When the call began.
    pub from: u64,
    /// When it ended.
    pub to: u64,
}

impl fmt::Display for Bulk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} jobs at {}", self.action, self.jobs.len(), self.from)
    }
}

/// What a bulk action does to each job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "named after the methods of a queue")]
pub enum Action {
    Cancel,
    Reschedule { delay: u64 },
    Retry,
}

/// The start of one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// The job.
    pub job: u64,
    /// The first job that had its id.
    pub first: u64,
    /// Its queue.
    pub kind: QueueKind,
    /// Its key.
    pub key: Option<String>,
    /// Its priority: 0 is high, 1 normal and 2 low.
    pub priority: u8,
    /// Its last two leases, or more, have lapsed.
    pub suspect: bool,
    /// When the store recorded its last failure or lapse, or 0.
    pub last_error_at: u64,
    /// Which attempt, from 1.
    pub attempt: u32,
    /// The time that its sender asked for.
    pub not_before: u64,
    /// The time that the store gave it.
    pub due: u64,
    /// When the store handed it out, if the consumer is told.
    pub claimed: Option<u64>,
    /// When the handler began.
    pub at: u64,
    /// The worker stalled between its last look at the lease and this start.
    pub stalled: bool,
}

/// How a handler ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "named after what a handler returns")]
pub enum Ending {
    Done,
    Failed,
    GaveUp,
    Snoozed,
    /// It was told to stop.
    Stopped,
}

/// One process's part of the history.
pub(crate) struct Log(File);

impl Log {
    pub(crate) fn create(folder: &Path, process: u64) -> Result<Self> {
        let path = folder.join(format!("{process}.jsonl"));
        Ok(Self(File::options().create_new(true).append(true).open(path)?))
    }

    /// Hands the events to the kernel before it returns, so that SIGKILL cannot lose them.
    pub(crate) fn write(&self, events: impl IntoIterator<Item = Event>) {
        let mut lines = Vec::with_capacity(256);
        for event in events {
            serde_json::to_writer(&mut lines, &event).expect("an event is JSON");
            lines.push(b'\n');
        }
        (&self.0).write_all(&lines).expect("the history can be written");
    }
}

/// A count of accepted jobs that all processes share: a file that grows by a byte for each.
pub(crate) struct Progress(File);

impl Progress {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(folder.join("progress"))?))
    }

    pub(crate) fn add(&self, jobs: usize) {
        (&self.0).write_all(&vec![0; jobs]).expect("the count can be written");
    }

    pub(crate) fn jobs(&self) -> u64 {
        self.0.metadata().expect("the count can be read").len()
    }
}

/// The events of each process.
pub(crate) fn read(folder: &Path) -> Result<Vec<Vec<Event>>> {
    let mut processes = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "jsonl") {
            let text = fs::read(path)?;
            let lines = text.split_inclusive(|&byte| byte == b'\n');
            // A kill can cut the last line short. The process had not yet acted on that line.
            let whole = lines.filter(|line| line.ends_with(b"\n"));
            processes.push(whole.map(serde_json::from_slice).collect::<Result<_, _>>()?);
        }
    }
    Ok(processes)
}
