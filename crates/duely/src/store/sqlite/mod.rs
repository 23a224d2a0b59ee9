//! The SQLite store, on a file or in memory: the engine's first driver. Each call runs an engine
//! over one queue's [`Tables`], on the writer thread.

mod apply;
mod catalog;
mod checkpoint;
mod checkup;
mod columns;
mod driver;
mod file;
mod list;
mod load;
mod migrate;
#[cfg(test)]
mod rounds;
mod sql;
mod txn;
mod wake;
mod writer;

use super::engine::{Band, Engine, Needs, needs_to_admit, needs_to_exchange};
use super::{Accepted, Address, Catalog, Exchange, Exchanged, Outgoing, Store, Stored};
use super::{Swap, Tally, Watch, check_format};
use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::{Error, ErrorKind, Result};
use async_trait::async_trait;
use driver::Tables;
use std::path::PathBuf;
use std::sync::Arc;
use txn::Txn;
use wake::Waker;
use writer::{Access, Writer};

/// What a call does to its queue.
#[derive(Clone, Copy)]
enum Call {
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

pub(super) struct Sqlite {
    writer: Writer,
    waker: Arc<Waker>,
    /// The namespace and a slash, which start each stored name.
    prefix: String,
}

/// The file that the address names, or `None` for memory.
pub(super) fn path(address: &Address) -> Result<Option<PathBuf>> {
    address.options([])?;
    Ok(match (address.scheme.as_str(), address.location.as_str()) {
        ("memory", "") => None,
        ("memory", _) => {
            return Err(Error::invalid("memory:// takes no name; use ?namespace="));
        }
        (_, "" | ":memory:") => {
            return Err(Error::invalid("it needs a file, as in sqlite://duely.db"));
        }
        (_, path) => Some(PathBuf::from(path)),
    })
}

impl Sqlite {
    pub(super) async fn open(address: &Address, clock: Option<Clock>) -> Result<Self> {
        let path = path(address)?;
        let opening = tokio::task::spawn_blocking(move || {
            Ok::<_, Error>((file::open(path.as_deref())?, Waker::new(path.as_deref())?))
        });
        let (db, waker) = opening.await.map_err(|error| Error::new(ErrorKind::Store, error))??;
        if let Some(clock) = &clock {
            clock.wakes(&waker.signals);
        }
        let writer = Writer::start(db, clock, waker.clone())?;
        Ok(Self { writer, waker, prefix: format!("{}/", address.namespace) })
    }

    fn name(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    fn names_between(&self, from: &str, to: &str) -> [String; 2] {
        [self.name(from), self.name(to)]
    }

    /// The only way to the writer. A later release may migrate the file at any time, so each call
    /// checks the format.
    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Txn) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let checked = |txn: &Txn| {
            check_format(txn.value("PRAGMA user_version", [])?.unwrap_or(0))?;
            work(txn)
        };
        self.writer.run(access, checked).await
    }

    async fn with<T: Send + 'static>(
        &self,
        queue: &str,
        call: Call,
        needs: Needs,
        work: impl FnOnce(&mut Engine<Tables>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let access = match call {
            Call::Read => Access::Read,
            Call::Update | Call::Register => Access::Write,
            Call::Change | Call::Create => Access::Sync,
        };
        let creates = matches!(call, Call::Register | Call::Create);
        let name = self.name(queue);
        self.run(access, move |txn| {
            let mut engine = Engine::open(Tables::new(txn, &name, creates), needs)?;
            let result = work(&mut engine)?;
            engine.commit()?;
            Ok(result)
        })
        .await
    }

    /// Looks at a queue, once what time has changed is up to date.
    async fn look<T: Send + 'static>(
        &self,
        queue: &str,
        work: impl FnOnce(&mut Engine<Tables>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(queue, Call::Update, Needs::default(), |engine| {
            engine.tidy()?;
            work(engine)
        })
        .await
    }

    /// Pairs of texts, from the rows whose name lies from `from` up to `to`.
    async fn pairs(
        &self,
        select: &'static str,
        from: &str,
        to: &str,
    ) -> Result<Vec<(String, String)>> {
        let range = self.names_between(from, to);
        let prefix = self.prefix.len();
        let pair = move |row: &rusqlite::Row| {
            Ok((row.get::<_, String>(0)?.split_off(prefix), row.get(1)?))
        };
        self.run(Access::Read, move |txn| txn.all(select, range, pair)).await
    }
}

/// After every name.
const LAST_NAME: &str = "\u{10ffff}";

#[async_trait]
impl Store for Sqlite {
    async fn send(
        &self,
        queue: &str,
        jobs: Vec<Outgoing>,
        in_order: bool,
    ) -> Result<Vec<Accepted>> {
        let needs = needs_to_admit(&jobs);
        self.with(queue, Call::Create, needs, move |engine| engine.send(jobs, in_order)).await
    }

    async fn exchange(&self, queue: &str, request: Exchange) -> Result<Exchanged> {
        let needs = needs_to_exchange(&request);
        self.with(queue, Call::Update, needs, |engine| engine.exchange(request)).await
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        self.waker.watch(&self.name(queue))
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        self.with(queue, Call::Read, Needs::default(), |engine| {
            Ok((engine.document()?, engine.now.millis()))
        })
        .await
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        self.with(queue, Call::Create, Needs::default(), |engine| engine.swap_config(swap)).await
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        self.look(queue, move |engine| {
            let mut tally = engine.tally()?;
            let mut counts = engine.queue.counts.clone();
            let tables = engine.flush()?;
            tally.due_by = tables.count_due(&mut counts, horizons)?;
            for band in counts.occupied(&Band::WAITING) {
                tally.first_due = tally.first_due.into_iter().chain(tables.first_time(band)?).min();
            }
            engine.queue.counts = counts;
            Ok(tally)
        })
        .await
    }

    async fn queues(&self) -> Result<Vec<String>> {
        let queues =
            self.pairs("SELECT name, '' FROM queues WHERE name BETWEEN ? AND ?", "", LAST_NAME);
        Ok(queues.await?.into_iter().map(|(name, _)| name).collect())
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        let change = match bound {
            true => "INSERT OR IGNORE INTO bindings VALUES (?, ?)",
            false => "DELETE FROM bindings WHERE topic = ? AND queue = ?",
        };
        let binding = [self.name(topic), queue.into()];
        self.run(Access::Sync, move |txn| Ok(txn.execute(change, binding)? == 1)).await
    }

    async fn bindings(&self, topic: Option<&str>) -> Result<Vec<(String, String)>> {
        let select = "SELECT topic, queue FROM bindings WHERE topic BETWEEN ? AND ?";
        self.pairs(select, topic.unwrap_or(""), topic.unwrap_or(LAST_NAME)).await
    }

    async fn examine(&self) -> Result<Vec<crate::Finding>> {
        checkup::examine(&self.writer).await
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        Some(self)
    }
}
