//! The SQLite store, on a file or in memory: the engine's first driver. Each call runs an engine
//! over one queue's [`Tables`], on the writer thread.

mod apply;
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

use super::engine::{Call, Database, Engine, Needs};
use super::{Address, Watch, check_format};
use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::{Error, ErrorKind, Result};
use async_trait::async_trait;
use driver::Tables;
use sql::sql;
use std::path::PathBuf;
use std::sync::Arc;
use txn::Txn;
use wake::Waker;
use writer::{Access, Writer};

pub(super) struct Sqlite {
    writer: Writer,
    waker: Arc<Waker>,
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
        Ok(Self { writer, waker })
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
}

#[async_trait]
impl Database for Sqlite {
    type Tables<'a> = Tables<'a>;

    async fn with<T, W>(&self, queue: String, call: Call, needs: Needs, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: for<'a> FnOnce(&mut Engine<Self::Tables<'a>>) -> Result<T> + Send + 'static,
    {
        let access = match call {
            Call::Read => Access::Read,
            _ if call.must_be_durable() => Access::Sync,
            _ => Access::Write,
        };
        self.run(access, move |txn| {
            Engine::run(Tables::new(txn, &queue, call.creates()), needs, work)
        })
        .await
    }

    fn watch(&self, queue: &str) -> Result<Watch> {
        self.waker.watch(queue)
    }

    async fn queues(&self, names: [String; 2]) -> Result<Vec<String>> {
        let select = "SELECT name FROM queues WHERE name BETWEEN ? AND ?";
        self.run(Access::Read, move |txn| txn.all(select, names, |row| row.get(0))).await
    }

    async fn newly_scheduled(
        &self,
        names: [String; 2],
        since: Millis,
    ) -> Result<(Vec<String>, Millis)> {
        let [from, to] = names;
        self.run(Access::Read, move |txn| {
            let select = "SELECT name FROM queues INDEXED BY by_scheduled_at
                          WHERE scheduled_at >= ? AND name BETWEEN ? AND ?";
            let names = txn.all(select, sql![since; from, to], |row| row.get(0))?;
            Ok((names, txn.now / 1000))
        })
        .await
    }

    async fn bind(&self, topic: String, queue: String, bound: bool) -> Result<bool> {
        let change = match bound {
            true => "INSERT OR IGNORE INTO bindings VALUES (?, ?)",
            false => "DELETE FROM bindings WHERE topic = ? AND queue = ?",
        };
        self.run(Access::Sync, move |txn| Ok(txn.execute(change, [topic, queue])? == 1)).await
    }

    async fn bindings(&self, topics: [String; 2]) -> Result<Vec<(String, String)>> {
        let select = "SELECT topic, queue FROM bindings WHERE topic BETWEEN ? AND ?";
        self.run(Access::Read, move |txn| txn.all(select, topics, |row| row.try_into())).await
    }

    async fn examine(&self) -> Result<Vec<crate::Finding>> {
        checkup::examine(&self.writer).await
    }
}
