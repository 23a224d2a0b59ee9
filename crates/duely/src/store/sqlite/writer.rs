//! The thread that owns the database. Whatever has queued up shares one transaction, and so one
//! sync.

use super::checkpoint::Checkpointer;
use super::wake::{Notice, Waker};
use crate::model::clock::Clock;
use crate::model::time::system_micros;
use crate::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use tokio::sync::oneshot;

/// What a task needs of its transaction.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Access {
    Read,
    /// Losing this write to a power cut only makes a job run again.
    Write,
    /// On disk before the caller is answered.
    Sync,
}

/// The open transaction.
pub(super) struct Txn<'a> {
    pub db: &'a Connection,
    /// The store's time, in microseconds.
    pub now: u64,
    /// To send once it is committed.
    pub notices: RefCell<Vec<Notice>>,
}

/// Answers a task's caller, given how the commit went.
type Answer = Box<dyn FnOnce(Result<()>)>;
/// Does the work, unless the transaction could not begin. Says whether to keep it.
type Work = Box<dyn FnOnce(Result<&Txn>) -> (bool, Answer) + Send>;

pub(super) struct Writer(mpsc::Sender<(Access, Work)>);

impl Writer {
    pub(super) fn start(db: Connection, clock: Option<Clock>, waker: Arc<Waker>) -> Result<Self> {
        let (tasks, queued) = mpsc::channel();
        let checkpointer =
            db.path().filter(|it| !it.is_empty()).map(|it| Checkpointer::new(it.into()));
        let mut thread = Thread { db, clock, waker, checkpointer, syncs: true };
        let serve = move || {
            while let Ok(first) = queued.recv() {
                thread.transact([first].into_iter().chain(queued.try_iter().take(63)).collect());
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
            (keep, Box::new(|commit| drop(answer.send(result.and_then(|it| commit.map(|()| it))))))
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
    syncs: bool,
}

impl Thread {
    fn transact(&mut self, tasks: Vec<(Access, Work)>) {
        let access = tasks.iter().map(|(access, _)| *access).max().unwrap_or(Access::Read);
        let mut state = self.begin(access);
        // Read with the lock held, so that times follow the order of transactions.
        let now = self.clock.as_ref().map_or_else(system_micros, |clock| clock.millis() * 1000);
        let txn = Txn { db: &self.db, now, notices: RefCell::default() };
        let (alone, mut answers) = (tasks.len() == 1, Vec::new());
        for (_, work) in tasks {
            if !alone {
                state = state.and_then(|()| self.execute("SAVEPOINT task"));
            }
            let (keep, answer) = work(state.clone().map(|()| &txn));
            answers.push(answer);
            state = state.and_then(|()| match (keep, alone) {
                (true, true) => Ok(()),
                (true, false) => self.execute("RELEASE task"),
                // A full disk, for one, has already rolled back the whole transaction.
                (false, _) if alone || self.db.is_autocommit() => Err(Error::new(
                    ErrorKind::Unavailable,
                    "SQLite undid this write when another failed",
                )),
                (false, _) => Ok(self.db.execute_batch("ROLLBACK TO task; RELEASE task")?),
            });
        }
        let state = state.and_then(|()| self.execute("COMMIT"));
        if !self.db.is_autocommit() {
            self.execute("ROLLBACK").ok();
        }
        answers.into_iter().for_each(|answer| answer(state.clone()));
        if state.is_ok() {
            self.waker.announce(txn.notices.take());
            self.checkpointer.iter_mut().for_each(Checkpointer::committed);
        }
    }

    fn begin(&mut self, access: Access) -> Result<()> {
        if access == Access::Read {
            return self.execute("BEGIN");
        }
        if self.syncs != (access == Access::Sync) {
            self.db.pragma_update(
                None,
                "synchronous",
                if self.syncs { "NORMAL" } else { "FULL" },
            )?;
            self.syncs = !self.syncs;
        }
        self.execute("BEGIN IMMEDIATE")
    }

    fn execute(&self, sql: &str) -> Result<()> {
        Ok(self.db.prepare_cached(sql)?.execute([]).map(drop)?)
    }
}
