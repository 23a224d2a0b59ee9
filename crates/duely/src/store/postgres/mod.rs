//! The PostgreSQL store: the engine's second driver. Each call is one transaction, in which an
//! engine runs over one queue's [`Tables`] on a thread of the pool.
//!
//! The changes of a call are held back, and travel with its next load or its commit.

mod checkup;
mod columns;
mod driver;
mod due;
mod errors;
mod held;
mod jobs;
mod leases;
mod list;
mod load;
mod pool;
mod schema;
mod session;
mod statement;
mod tables;
mod transaction;
mod url;
mod wake;
mod write;

pub use schema::postgres_schema;

use super::engine::{Call, Database, Engine, Needs};
use super::{Address, Watch};
use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::{Finding, Result};
use async_trait::async_trait;
use pool::Pool;
use session::Session;
use statement::{Round, Statement, get, number};
use std::sync::Arc;
use tables::Tables;
use tokio_postgres::Row;
use transaction::{CLOCK, Transaction};
use url::Target;
use wake::Waker;

pub(super) struct Postgres {
    pool: Pool,
    waker: Arc<Waker>,
    clock: Option<Clock>,
}

pub(super) fn check(address: &Address) -> Result<()> {
    Target::parse(address).map(drop)
}

impl Postgres {
    pub(super) async fn open(address: &Address, clock: Option<Clock>) -> Result<Self> {
        let target = Arc::new(Target::parse(address)?);
        let pool = Pool::new(target.clone());
        pool.run(schema::prepare).await?;
        let waker = Waker::new(target);
        if let Some(clock) = &clock {
            clock.wakes(&waker.signals);
        }
        Ok(Self { pool, waker, clock })
    }
}

/// A query that is about no one queue.
fn select<T>(
    session: &mut Session,
    statement: Statement,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut round = Round::default();
    let ticket = round.add(statement);
    Transaction::new(session).begin(&round, None)?.all(ticket, read)
}

/// A statement whose `$1` and `$2` are the ends of a range of names.
fn between(sql: impl Into<String>, names: &[String; 2]) -> Statement {
    Statement::new(sql).text(&*names[0]).text(&*names[1])
}

#[async_trait]
impl Database for Postgres {
    type Tables<'a> = Tables<'a>;

    async fn with<T, W>(&self, queue: String, call: Call, needs: Needs, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: for<'a> FnOnce(&mut Engine<Self::Tables<'a>>) -> Result<T> + Send + 'static,
    {
        let clock = self.clock.clone();
        let waker = self.waker.clone();
        // It goes with this future, if that is dropped while the call waits for the lock.
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        let run = move |session: &mut Session| {
            let tables = Tables::new(session, &queue, call, clock.as_ref(), &waker);
            Engine::run(tables, needs, |engine| {
                // Jobs that were claimed for nobody would wait out their lease.
                if matches!(call, Call::Update) && waiting.strong_count() == 0 {
                    return Err(errors::unavailable("the caller has gone"));
                }
                work(engine)
            })
        };
        self.pool.run(run).await
    }

    fn watch(&self, queue: &str) -> Result<Watch> {
        self.waker.watch(queue)
    }

    async fn queues(&self, names: [String; 2]) -> Result<Vec<String>> {
        let sql = "SELECT name FROM queues WHERE name BETWEEN $1 AND $2";
        self.pool.run(move |session| select(session, between(sql, &names), |row| get(row, 0))).await
    }

    async fn newly_scheduled(
        &self,
        names: [String; 2],
        since: Millis,
    ) -> Result<(Vec<String>, Millis)> {
        let sql = format!(
            "SELECT ARRAY(SELECT name FROM queues WHERE scheduled_at >= $3
                          AND name BETWEEN $1 AND $2 ORDER BY scheduled_at), {CLOCK} / 1000"
        );
        let read = |row: &Row| Ok((get(row, 0)?, number(row, 1)?));
        let ask =
            move |session: &mut Session| select(session, between(sql, &names).number(since), read);
        let (names, servers_time) = self.pool.run(ask).await?.pop().unwrap_or_default();
        Ok((names, self.clock.as_ref().map_or(servers_time, Clock::millis)))
    }

    async fn bind(&self, topic: String, queue: String, bound: bool) -> Result<bool> {
        let sql = match bound {
            true => "INSERT INTO bindings VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1",
            false => "DELETE FROM bindings WHERE topic = $1 AND queue = $2 RETURNING 1",
        };
        let bind = move |session: &mut Session| {
            let mut transaction = Transaction::new(session);
            transaction.begin(&Round::default(), None)?;
            let mut round = Round::default();
            let changed = round.add(Statement::new(sql).text(&*topic).text(&*queue));
            Ok(transaction.commit(round, Call::Change, None)?.first(changed, |_| Ok(()))?.is_some())
        };
        self.pool.run(bind).await
    }

    async fn bindings(&self, topics: [String; 2]) -> Result<Vec<(String, String)>> {
        let sql = "SELECT topic, queue FROM bindings WHERE topic BETWEEN $1 AND $2
                   ORDER BY topic, queue";
        let read = |row: &Row| Ok((get(row, 0)?, get(row, 1)?));
        self.pool.run(move |session| select(session, between(sql, &topics), read)).await
    }

    async fn examine(&self) -> Result<Vec<Finding>> {
        self.pool.run(checkup::examine).await
    }
}
