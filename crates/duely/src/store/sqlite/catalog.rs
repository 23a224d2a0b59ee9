//! Finding, listing and changing single jobs on SQLite.

use super::Sqlite;
use super::books::{Books, sql};
use super::writer::Access;
use crate::Result;
use crate::model::id::Handle;
use crate::store::{Acted, Action, Catalog, Cursor, Found, KEEP_REPORTS, Lane, Section, Target};
use async_trait::async_trait;

#[async_trait]
impl Catalog for Sqlite {
    async fn find(&self, queue: &str, handle: Handle) -> Result<Found> {
        self.look(queue, move |books| books.get(&handle)).await
    }

    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        self.look(queue, move |books| books.scan(&section, after, limit)).await
    }

    async fn act(&self, queue: &str, action: Action, targets: Vec<Target>) -> Result<Vec<Acted>> {
        let work = move |books: &mut Books| {
            books.tidy()?;
            targets.iter().map(|target| books.act(action, target)).collect()
        };
        self.with(queue, Access::Sync, false, work).await
    }

    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<Lane>> {
        let from = from.to_owned();
        self.look(queue, move |books| books.list_lanes(&from, limit)).await
    }

    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()> {
        let worker = worker.to_owned();
        let work = move |books: &mut Books| {
            let insert = "REPLACE INTO reports (queue, at, worker, report) VALUES (?, ?, ?, ?)";
            books.execute(insert, sql![books.id, books.now; worker, report])?;
            let delete = "DELETE FROM reports WHERE queue = ? AND at <= ?";
            books.execute(delete, sql![books.id, books.now.saturating_sub(KEEP_REPORTS)]).map(drop)
        };
        self.with(queue, Access::Write, true, work).await
    }

    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>> {
        let select = "SELECT report FROM reports WHERE queue = ? ORDER BY at DESC LIMIT +?";
        let work =
            move |books: &mut Books| books.all(select, sql![books.id, limit], |row| row.get(0));
        self.with(queue, Access::Read, false, work).await
    }
}
