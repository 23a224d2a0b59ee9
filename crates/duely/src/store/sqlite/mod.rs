//! The SQLite store, on a file or in memory. Each call opens one queue's [`Books`] on the writer
//! thread.

mod act;
mod admit;
mod books;
mod catalog;
mod checkpoint;
mod checkup;
mod claim;
mod counts;
mod exchange;
mod file;
mod jobs;
mod lanes;
mod life;
mod scan;
mod tidy;
mod wake;
mod writer;

use super::{Accepted, Address, Catalog, Exchange, Exchanged, Outgoing, Store, Stored};
use super::{Swap, Tally, Watch};
use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::{Error, ErrorKind, Result};
use async_trait::async_trait;
use books::{Books, sql};
use std::path::PathBuf;
use std::sync::Arc;
use wake::Waker;
use writer::{Access, Writer};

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

    /// Works on a queue. Only with `create` does one that does not exist come to.
    async fn with<T: Send + 'static>(
        &self,
        queue: &str,
        access: Access,
        create: bool,
        work: impl FnOnce(&mut Books) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = self.name(queue);
        let work = move |txn: &writer::Txn| {
            let mut books = Books::open(txn, &name, create)?;
            let result = work(&mut books)?;
            books.close().map(|()| result)
        };
        self.writer.run(access, work).await
    }

    /// Looks at a queue, once what time has changed is up to date.
    async fn look<T: Send + 'static>(
        &self,
        queue: &str,
        work: impl FnOnce(&mut Books) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(queue, Access::Write, false, |books| books.tidy().and_then(|()| work(books)))
            .await
    }

    /// Pairs of texts, from the rows whose name lies from `from` up to `to`.
    async fn pairs(
        &self,
        select: &'static str,
        from: &str,
        to: &str,
    ) -> Result<Vec<(String, String)>> {
        let (range, skip) = ([self.name(from), self.name(to)], self.prefix.len());
        let read = move |txn: &writer::Txn| {
            let mut select = txn.db.prepare_cached(select)?;
            let pair =
                |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?.split_off(skip), row.get(1)?));
            Ok(select.query_map(range, pair)?.collect::<Result<_, _>>()?)
        };
        self.writer.run(Access::Read, read).await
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
        self.with(queue, Access::Sync, true, move |books| books.admit_all(jobs, in_order, false))
            .await
    }

    async fn exchange(&self, queue: &str, request: Exchange) -> Result<Exchanged> {
        self.with(queue, Access::Write, false, |books| books.exchange(request)).await
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        self.waker.watch(&self.name(queue))
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        self.with(queue, Access::Read, false, |books| Ok((books.document()?, books.now))).await
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        let rules = serde_json::to_string(&swap.rules).map_err(Error::invalid)?;
        let work = move |books: &mut Books| {
            if books.version != swap.expected {
                return Ok(false);
            }
            let update = "UPDATE queues SET version = ?2, rules = ?3 WHERE id = ?1";
            books.execute(update, sql![books.id, swap.new.version; rules])?;
            books.execute(
                "REPLACE INTO documents VALUES (?, ?)",
                sql![books.id; swap.new.document],
            )?;
            if swap.reopen_keys {
                books.execute(
                    "UPDATE lanes SET gate = 0 WHERE queue = ? AND gate > 0",
                    [books.id],
                )?;
            }
            if books.rules != swap.rules {
                // There may be more room, and less to keep.
                (books.rules, books.rules_changed, books.totals.tidy_at) = (swap.rules, true, 0);
            }
            (books.wake_at, books.check) = (books.now, true);
            books.admit_all(swap.jobs, false, true).map(|_| true)
        };
        self.with(queue, Access::Sync, true, work).await
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        self.look(queue, move |books| books.tally(horizons)).await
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
        self.writer.run(Access::Sync, move |txn| Ok(txn.db.execute(change, binding)? == 1)).await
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
