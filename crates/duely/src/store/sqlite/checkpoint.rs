//! Copies the write-ahead log into the database on a thread of its own.
//!
//! The writer still makes the checkpoint that lets the log start again, but finds little left to
//! sync. Alone it would stall for several milliseconds, and every job due then would be late.

use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};

const COMMITS_BETWEEN: u64 = 100;

pub(super) struct Checkpointer {
    database: PathBuf,
    commits: u64,
    /// Started on first need, which a short-lived command never has.
    thread: Option<SyncSender<()>>,
}

impl Checkpointer {
    pub(super) fn new(database: PathBuf) -> Self {
        Self { database, commits: 0, thread: None }
    }

    pub(super) fn committed(&mut self) {
        self.commits += 1;
        if self.commits.is_multiple_of(COMMITS_BETWEEN) {
            self.thread.get_or_insert_with(|| start(self.database.clone())).try_send(()).ok();
        }
    }
}

/// A failure here costs only time, since the writer's checkpoint does the same work.
fn start(database: PathBuf) -> SyncSender<()> {
    let (ask, asked) = sync_channel(1);
    let work = move || {
        let Ok(db) = super::file::open(Some(&database)) else { return };
        for () in asked {
            db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).ok();
        }
    };
    std::thread::Builder::new().name("duely-checkpoint".into()).spawn(work).ok();
    ask
}
