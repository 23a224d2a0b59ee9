//! One queue's tables, for the length of one call.

use super::held::Held;
use super::statement::{Answers, Round, Statement, Ticket};
use super::transaction::Transaction;
use super::wake::Waker;
use super::write;
use crate::Result;
use crate::model::clock::Clock;
use crate::model::time::Moment;
use crate::store::Cursor;
use crate::store::engine::{Band, Call, Place, QueueRow};
use std::collections::HashSet;
use tokio_postgres::Row;

pub(in crate::store) struct Tables<'a> {
    pub(super) transaction: Transaction<'a>,
    pub(super) name: &'a str,
    pub(super) id: u64,
    pub(super) call: Call,
    pub(super) clock: Option<&'a Clock>,
    pub(super) waker: &'a Waker,
    pub(super) now: Moment,
    /// `None` for a queue that does not exist.
    pub(super) stored: Option<StoredQueue>,
    pub(super) floors: Floors,
    pub(super) held: Held,
    pub(super) has_new_schedule: bool,
    /// The running jobs that are known to lie in packs, and those of them that this call deleted.
    /// Such a job has no row to delete: it is gone once its slot is saved with another mark.
    pub(super) packed: HashSet<Place>,
    pub(super) unpacked: HashSet<Place>,
}

/// The queue's row when the call began.
pub(super) struct StoredQueue {
    pub row: QueueRow,
    pub signals: u64,
    pub floors: Floors,
}

/// For each band that can be claimed, a time and a rank that none of its jobs lies before. A claim
/// starts there, and so does not wade through the deleted rows that vacuum has not yet removed.
pub(super) type Floors = [Cursor; Band::CLAIMABLE.len()];

impl Tables<'_> {
    /// A statement whose `$1` is the queue.
    pub(super) fn sql(&self, sql: impl Into<String>) -> Statement {
        Statement::new(sql).number(self.id)
    }

    /// Whether there is a queue to write to.
    pub(super) fn exists(&self) -> bool {
        self.stored.is_some() || self.call.creates()
    }

    /// A new round, which starts with the changes that were held back.
    pub(super) fn round(&mut self) -> Round {
        write::round_for(std::mem::take(&mut self.held), self.id, self.now.millis())
    }

    /// Makes a round for the statements that `ask` adds, and waits for it. If it adds none, the
    /// changes stay held.
    pub(super) fn fetch<T>(
        &mut self,
        ask: impl FnOnce(&Self, &mut Round) -> T,
    ) -> Result<(Answers, T)> {
        let mut reads = Round::default();
        let tickets = ask(self, &mut reads);
        if reads.0.is_empty() {
            return Ok((Answers::default(), tickets));
        }
        let mut round = self.round();
        let writes = round.0.len();
        round.0.append(&mut reads.0);
        Ok((Answers(self.transaction.run(&round)?.0.split_off(writes)), tickets))
    }

    pub(super) fn all<T>(
        &mut self,
        statement: Statement,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (answers, ticket): (_, Ticket) = self.fetch(|_, round| round.add(statement))?;
        answers.all(ticket, read)
    }
}
