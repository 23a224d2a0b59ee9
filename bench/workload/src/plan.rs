//! What the runner asks of a driver.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// Tells a driver that serves several systems which one is meant.
    pub system: String,
    /// The fresh server, or the file for a system that has none.
    pub url: String,
    /// Time to load the jobs and start the worker, before the first job is due.
    pub lead_ms: u64,
    pub plan: Plan,
}

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
pub struct Plan {
    pub task: Task,
    pub due: Due,
    pub jobs: u64,
    /// Sending stops after this long, even with jobs left.
    pub send_ms: u64,
    pub callers: usize,
    pub per_call: u64,
    /// Bytes in each payload.
    pub payload: usize,
    /// Whether the caller chooses each job's id.
    pub ids: bool,
    /// How many keys the jobs are dealt among, or 0 for none.
    pub keys: u64,
    /// Duely only: how many queues the jobs are dealt among.
    pub queues: u64,
    /// Duely only: how many worker processes run them, or 0 for the driver's own.
    pub processes: usize,
    /// Scattered jobs that are pending before the run, and stay so.
    pub backlog: u64,
    pub feature: Option<Feature>,
}

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
pub enum Task {
    Send,
    /// Load the jobs, and run them.
    Work,
    /// Start a worker, and then send it jobs with random delays of up to 1 s: at once, or if they
    /// are `Paced`, evenly over `send_ms`.
    Stream,
    /// Start a worker that has nothing to do.
    Idle,
    /// Duely only: run a schedule for `jobs` ticks.
    Tick,
    /// Duely only: list, get, move and cancel jobs that all have one due time.
    Inspect,
    /// Duely only: make the calls of each of the dashboard's pages.
    Browse,
    /// The command line only: load the jobs, and write them out.
    Export,
    /// The command line only: load the jobs, and run a command for each.
    Command,
}

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
pub enum Due {
    Now,
    Together,
    Scattered,
    /// One job each millisecond.
    Paced,
}

/// Something that only Duely's driver turns on.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
pub enum Feature {
    Rate,
    KeyRate,
    Capacity,
    Batch,
    Topic,
    Retry,
}

impl Plan {
    pub const fn new(task: Task) -> Self {
        Self {
            task,
            due: Due::Together,
            jobs: 100_000,
            send_ms: 1000,
            callers: 1,
            per_call: 1000,
            payload: 100,
            ids: false,
            keys: 0,
            queues: 1,
            processes: 0,
            backlog: 0,
            feature: None,
        }
    }
}
