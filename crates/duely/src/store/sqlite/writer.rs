//! The thread that owns the database. Whatever has queued up shares one transaction, and so one
//! sync.

use super::checkpoint::Checkpointer;
use super::txn::Txn;
use super::wake::Waker;
use crate::model::clock::Clock;
use crate::model::time::system_micros;
use crate::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use tokio::sync::oneshot;

/// The most tasks that share a transaction.
const MAX_TASKS: usize = 64;

/// What a task needs of its transaction.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Access {
    Read,
    /// Losing this write to a power cut only makes a job run again.
    Write,
    /// On disk before the caller is answered.
    Sync,
}

/// Answers a task's caller, given how the commit went.
type Answer = Box<dyn FnOnce(Result<()>)>;
/// Does the work, unless the transaction could not begin. Says whether to keep it.
type Work = Box<dyn FnOnce(Result<&Txn>) -> (bool, Answer) + Send>;

pub(super) struct Writer(mpsc::Sender<(Access, Work)>);

impl Writer {
    pub(super) fn start(db: Connection, clock: Option<Clock>, waker: Arc<Waker>) -> Result<Self> {
        let (tasks, queued) = mpsc::channel();
        let checkpointer = Checkpointer::of(&db)?;
        let mut thread = Thread { db, clock, waker, checkpointer, syncs: true };
        let serve = move || {
            while let Ok(first) = queued.recv() {
                let mut tasks = vec![first];
                tasks.extend(queued.try_iter().take(MAX_TASKS - 1));
                thread.transact(tasks);
            }
        };
        let spawned = std::thread::Builder::new().name("duely-sqlite".into()).spawn(serve);
        spawned.map(|_| Self(tasks)).map_err(|error| Error::caused_by(ErrorKind::Store, error))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Txn) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let work: Work = Box::new(|txn| {
            let result = txn.and_then(work);
            let keep = result.is_ok();
            let answer: Answer = Box::new(|commit| {
                // The task's own error says more than the commit's.
                let result = result.and_then(|value| commit.map(|()| value));
                answer.send(result).ok();
            });
            (keep, answer)
        });
        self.0.send((access, work)).ok();
        answered
            .await
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::Store, "the SQLite thread died")))
    }
}

struct Thread {
    db: Connection,
    clock: Option<Clock>,
    waker: Arc<Waker>,
    checkpointer: Option<Checkpointer>,
    /// Whether the connection is set to sync each commit.
    syncs: bool,
}

impl Thread {
    fn transact(&mut self, tasks: Vec<(Access, Work)>) {
        let access = tasks.iter().map(|(access, _)| *access).max().unwrap_or(Access::Read);
        let mut state = self.begin(access);
        // Read with the lock held, so that times follow the order of transactions.
        let now = self.clock.as_ref().map_or_else(system_micros, |clock| clock.millis() * 1000);
        let txn = Txn { db: &self.db, now, notices: RefCell::default() };
        let alone = tasks.len() == 1;
        let mut answers = Vec::new();
        for (_, work) in tasks {
            if !alone {
                state = state.and_then(|()| self.execute("SAVEPOINT task"));
            }
            let (keep, answer) = work(state.clone().map(|()| &txn));
            answers.push(answer);
            state = state.and_then(|()| self.end_task(keep, alone));
        }
        let state = state.and_then(|()| self.execute("COMMIT"));
        if !self.db.is_autocommit() {
            self.execute("ROLLBACK").ok();
        }
        // A caller may exit as soon as it is answered, so nothing is left for afterwards.
        if state.is_ok() && access != Access::Read {
            self.waker.announce(txn.notices.take());
            if let Some(checkpointer) = &mut self.checkpointer {
                checkpointer.committed();
            }
        }
        for answer in answers {
            answer(state.clone());
        }
    }

    /// Keeps or undoes one task's changes. An error means that the whole transaction is undone.
    fn end_task(&self, keep: bool, alone: bool) -> Result<()> {
        if keep {
            return if alone { Ok(()) } else { self.execute("RELEASE task") };
        }
        // Some failures, such as a full disk, have already rolled back the whole transaction.
        if alone || self.db.is_autocommit() {
            let message = "SQLite undid this write when another failed";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(self.db.execute_batch("ROLLBACK TO task; RELEASE task")?)
    }

    fn begin(&mut self, access: Access) -> Result<()> {
        if access == Access::Read {
            return self.execute("BEGIN");
        }
        let syncs = access == Access::Sync;
        if self.syncs != syncs {
            self.db.pragma_update(None, "synchronous", if syncs { "FULL" } else { "NORMAL" })?;
            self.syncs = syncs;
        }
        self.execute("BEGIN IMMEDIATE")
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.db.prepare_cached(sql)?.execute([])?;
        Ok(())
    }
}
