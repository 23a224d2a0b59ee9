//! One queue's tables, as the engine's driver. The writer's transaction is the lock.

use super::sql::{number, numbers, sql};
use super::txn::Txn;
use super::wake::Notice;
use crate::model::time::Moment;
use crate::store::engine::stored::{freezes_from_json, freezes_to_json, to_blob};
use crate::store::engine::{BandCounts, Change, Driver, Loaded, Needs, QueueRow};
use crate::store::{Rules, Signal};
use crate::{Error, Result};
use rusqlite::Row;

pub(in crate::store) struct Tables<'a> {
    pub(super) txn: &'a Txn<'a>,
    pub(super) now: Moment,
    /// 0 for a queue that does not exist, and so has no rows anywhere.
    pub(super) id: i64,
    name: &'a str,
    /// Whether to make the queue if it does not exist.
    creates: bool,
    /// The queue's count of signals, and the version of its document, when the call began.
    signals: i64,
    version: u64,
}

impl<'a> Tables<'a> {
    pub(super) fn new(txn: &'a Txn<'a>, name: &'a str, creates: bool) -> Self {
        let now = Moment::from_micros(txn.now);
        Self { txn, now, id: 0, name, creates, signals: 0, version: 0 }
    }

    fn read_queue(&mut self, row: &Row) -> Result<QueueRow> {
        self.id = row.get(0)?;
        self.signals = row.get(1)?;
        self.version = number(row, 2)?;
        let rules = row.get::<_, Option<String>>(3)?.map(|rules| Rules::parse(&rules));
        let (rules, has_unknown_rule) = rules.transpose()?.unwrap_or_default();
        Ok(QueueRow {
            version: self.version,
            rules,
            has_unknown_rule,
            last_serial: number(row, 4)?,
            counts: BandCounts::from_numbers(&numbers(row, 5)?)?,
            tidy_at: number(row, 6)?,
            tick_at: number(row, 7)?,
            promoted_at: number(row, 8)?,
            review_after: row.get(9)?,
            freezes: freezes_from_json(row.get::<_, Option<String>>(10)?.as_deref())?,
        })
    }

    fn new_queue(&mut self) -> Result<QueueRow> {
        let queue = QueueRow::new(self.now.millis());
        if self.creates {
            let insert = "INSERT INTO queues (tidy_at, name, counts) VALUES (?, ?, ?)";
            self.txn.execute(
                insert,
                sql![queue.tidy_at; self.name, to_blob(queue.counts.to_numbers())],
            )?;
            self.id = self.txn.db.last_insert_rowid();
        }
        Ok(queue)
    }

    fn write_queue(&self, queue: &QueueRow, signals: i64) -> Result<()> {
        let freezes = freezes_to_json(&queue.freezes)?;
        self.txn.execute(
            "UPDATE queues SET signals = ?2, last_serial = ?3, tidy_at = ?4, tick_at = ?5,
                    promoted_at = ?6, counts = ?7, review_after = ?8, freezes = ?9 WHERE id = ?1",
            sql![
                self.id, signals, queue.last_serial, queue.tidy_at, queue.tick_at, queue.promoted_at;
                to_blob(queue.counts.to_numbers()), queue.review_after, freezes
            ],
        )?;
        // Only with a new document, since the stored rules may hold more than we have read.
        if queue.version != self.version {
            let rules = serde_json::to_string(&queue.rules).map_err(Error::invalid)?;
            let update = "UPDATE queues SET version = ?2, rules = ?3 WHERE id = ?1";
            self.txn.execute(update, sql![self.id, queue.version; rules])?;
        }
        Ok(())
    }
}

impl Driver for Tables<'_> {
    fn lock(&mut self, needs: &Needs) -> Result<(QueueRow, Moment, Loaded)> {
        let mut select = self.txn.db.prepare_cached(
            "SELECT id, signals, version, rules, last_serial, counts, tidy_at, tick_at, promoted_at,
                    review_after, freezes FROM queues WHERE name = ?",
        )?;
        let stored = select.query([self.name])?.next()?.map(|row| self.read_queue(row));
        let queue = stored.unwrap_or_else(|| self.new_queue())?;
        Ok((queue, self.now, self.load_all(needs)?))
    }

    fn load(&mut self, needs: &Needs) -> Result<Loaded> {
        self.load_all(needs)
    }

    fn apply(&mut self, changes: Vec<Change>) -> Result<()> {
        if self.id == 0 {
            return Ok(());
        }
        self.apply_all(&changes)
    }

    fn commit(self, queue: Option<&QueueRow>, signal: Signal) -> Result<()> {
        if self.id == 0 {
            return Ok(());
        }
        let has_signal = signal != Signal::default();
        let count = self.signals + i64::from(has_signal);
        if let Some(queue) = queue {
            self.write_queue(queue, count)?;
        } else if has_signal {
            self.txn.execute("UPDATE queues SET signals = ? WHERE id = ?", [count, self.id])?;
        }
        if has_signal {
            self.txn.notices.borrow_mut().push(Notice { queue: self.name.into(), signal, count });
        }
        Ok(())
    }
}
