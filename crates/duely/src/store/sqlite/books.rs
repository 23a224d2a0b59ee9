//! One queue's row, open for the length of one call.

use super::counts::Counts;
use super::lanes::Lane;
use super::wake::Notice;
use super::writer::Txn;
use crate::model::time::Millis;
use crate::store::{Due, POLL, Rules, Signal};
use crate::{Error, Result};
use rusqlite::{Params, Row};
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) const NEVER: Millis = i64::MAX as Millis;

/// Binds numbers, which are never negative here, beside other values.
macro_rules! sql {
    ($($number:expr),* $(; $($value:expr),+)?) => {
        rusqlite::params![$($number as i64,)* $($($value),+)?]
    };
}
pub(super) use sql;

pub(super) fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number as u64)
}

pub(super) fn optional(row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
    row.get::<_, Option<i64>>(column).map(|number| number.map(|number| number as u64))
}

pub(super) fn to_blob(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    numbers.into_iter().flat_map(u64::to_be_bytes).collect()
}

pub(super) fn from_blob(blob: &[u8]) -> Vec<u64> {
    blob.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect()
}

pub(super) struct Books<'a> {
    pub txn: &'a Txn<'a>,
    name: &'a str,
    /// 0 for a queue that does not exist, and so has no rows anywhere.
    pub id: i64,
    pub now: Millis,
    pub rules: Rules,
    pub version: u64,
    pub totals: Totals,
    before: Totals,
    /// The lanes that this call has touched and not yet saved.
    pub lanes: BTreeMap<String, Lane>,
    /// What to signal: the earliest time that is worth waking for, and [`Signal::check`].
    pub wake_at: Millis,
    pub check: bool,
    pub rules_changed: bool,
    /// A call buries expired jobs once, however many sends it refuses.
    pub has_expired: bool,
    signals: i64,
}

#[derive(Clone, PartialEq)]
pub(super) struct Totals {
    pub serial: u64,
    /// No later than the first lease, expiry, gate or retention to run out.
    pub tidy_at: Millis,
    pub counts: Counts,
}

impl<'a> Books<'a> {
    pub(super) fn open(txn: &'a Txn<'a>, name: &'a str, create: bool) -> Result<Self> {
        let now = txn.now / 1000;
        let totals = Totals { serial: 0, tidy_at: NEVER, counts: Counts::new(now) };
        let mut books = Self {
            txn,
            name,
            id: 0,
            now,
            rules: Rules::default(),
            version: 0,
            before: totals.clone(),
            totals,
            lanes: BTreeMap::new(),
            wake_at: NEVER,
            check: false,
            rules_changed: false,
            has_expired: false,
            signals: 0,
        };
        let select = "SELECT id, serial, tidy_at, counts, signals, version, rules FROM queues WHERE name = ?";
        type Fields = (i64, i64, i64, Vec<u8>, i64, i64, Option<String>);
        if let Some(fields) = books.first(select, [name], |row| Fields::try_from(row))? {
            let (id, serial, tidy_at, counts, signals, version, rules) = fields;
            let counts = Counts::decode(&counts)?;
            books.totals = Totals { serial: serial as u64, tidy_at: tidy_at as u64, counts };
            (books.id, books.signals, books.version) = (id, signals, version as u64);
            books.before = books.totals.clone();
            if let Some(rules) = rules {
                books.rules =
                    serde_json::from_str(&rules).map_err(|_| Error::damaged("setting"))?;
            }
        } else if create {
            let insert = "INSERT INTO queues (tidy_at, name, counts) VALUES (?, ?, ?)";
            books.execute(insert, sql![NEVER; name, books.totals.counts.encode()])?;
            books.id = txn.db.last_insert_rowid();
        }
        Ok(books)
    }

    /// Saves what has changed, and wakes whoever should know.
    pub(super) fn close(mut self) -> Result<()> {
        self.save_lanes()?;
        let bounded = self.rules.capacity + self.rules.key_capacity > 0;
        let left = self.totals.counts.unfinished() < self.before.counts.unfinished();
        let due_in =
            Duration::from_micros(self.wake_at.saturating_mul(1000).saturating_sub(self.txn.now));
        let signal = Signal {
            due_in: Some(due_in).filter(|&due_in| due_in <= POLL),
            room: self.rules_changed || (left && bounded),
            check: self.check,
        };
        let signals = self.signals + i64::from(signal != Signal::default());
        if self.id != 0 && (self.totals != self.before || signals != self.signals) {
            let Totals { serial, tidy_at, counts } = &self.totals;
            let update = "UPDATE queues SET serial = ?2, tidy_at = ?3, signals = ?4, counts = ?5 WHERE id = ?1";
            self.execute(update, sql![self.id, *serial, *tidy_at, signals; counts.encode()])?;
        }
        if signals != self.signals {
            self.txn.notices.borrow_mut().push(Notice {
                queue: self.name.into(),
                signal,
                count: signals,
            });
        }
        Ok(())
    }

    /// Serials follow the clock, so they are not reused even after a restore from a backup.
    pub(super) fn next_serial(&mut self) -> u64 {
        self.totals.serial = self.totals.serial.max(self.txn.now) + 1;
        self.totals.serial
    }

    pub(super) fn resolve(&self, due: Due) -> Millis {
        due.resolve(self.txn.now, self.rules.delay)
    }

    /// Now, rounded up.
    pub(super) fn soon(&self) -> Millis {
        self.txn.now.div_ceil(1000)
    }

    pub(super) fn wake(&mut self, at: Millis) {
        self.wake_at = self.wake_at.min(at);
    }

    pub(super) fn tidy_by(&mut self, at: Millis) {
        self.totals.tidy_at = self.totals.tidy_at.min(at);
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.txn.db.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.txn.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.txn.db.prepare_cached(sql)?.query_map(params, read)?.next().transpose()?)
    }

    /// The one number that a query gives, if it gives any.
    pub(super) fn value(&self, sql: &str, params: impl Params) -> Result<Option<u64>> {
        Ok(self.first(sql, params, |row| optional(row, 0))?.flatten())
    }
}
