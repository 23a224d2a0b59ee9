//! Running statements in the writer's transaction.

use super::sql::optional;
use super::wake::Notice;
use crate::Result;
use rusqlite::{Connection, Params, Row};
use std::cell::RefCell;

/// The open transaction.
pub(super) struct Txn<'a> {
    pub db: &'a Connection,
    /// The store's time, in microseconds.
    pub now: u64,
    /// To send once it is committed.
    pub notices: RefCell<Vec<Notice>>,
}

impl Txn<'_> {
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.next().transpose()?)
    }

    /// The one number that a query gives, if it gives any.
    pub(super) fn value(&self, sql: &str, params: impl Params) -> Result<Option<u64>> {
        Ok(self.first(sql, params, |row| optional(row, 0))?.flatten())
    }
}
