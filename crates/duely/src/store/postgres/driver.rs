//! The engine's driver: locking a queue, holding its changes back, and committing.

use super::session::Session;
use super::statement::{Round, Statement, get, number, numbers, words};
use super::tables::{Floors, StoredQueue, Tables};
use super::transaction::{CLOCK, Transaction, hash};
use super::wake::{Notice, Waker};
use crate::model::clock::Clock;
use crate::model::time::Moment;
use crate::store::engine::stored::{freezes_from_json, freezes_to_json};
use crate::store::engine::{BandCounts, Call, Change, Driver, Loaded, Needs, Place, QueueRow};
use crate::store::{Rules, Signal};
use crate::{Error, ErrorKind, Result};
use tokio_postgres::Row;

impl<'a> Tables<'a> {
    pub(super) fn new(
        session: &'a mut Session,
        name: &'a str,
        call: Call,
        clock: Option<&'a Clock>,
        waker: &'a Waker,
    ) -> Self {
        Self {
            transaction: Transaction::new(session),
            name,
            // It is known without asking, so the first reads can travel with the lock.
            id: hash(name),
            call,
            clock,
            waker,
            now: Moment::default(),
            stored: None,
            floors: Floors::default(),
            held: Default::default(),
            has_new_schedule: false,
            packed: Default::default(),
            unpacked: Default::default(),
        }
    }

    fn read_queue(&self, row: &Row) -> Result<StoredQueue> {
        if get::<&str>(row, 0)? != self.name {
            let message = "this queue's name has the same hash as another's; choose a new one";
            return Err(Error::new(ErrorKind::Store, message));
        }
        let rules = get::<Option<&str>>(row, 3)?.map(Rules::parse);
        let (rules, has_unknown_rule) = rules.transpose()?.unwrap_or_default();
        let queue = QueueRow {
            version: number(row, 2)?,
            rules,
            has_unknown_rule,
            last_serial: number(row, 4)?,
            counts: BandCounts::from_numbers(&numbers(row, 5)?)?,
            tidy_at: number(row, 6)?,
            tick_at: number(row, 7)?,
            promoted_at: number(row, 8)?,
            review_after: words(row, 9)?,
            freezes: freezes_from_json(get(row, 10)?)?,
        };
        let mut floors = Floors::default();
        for (floor, &[at, rank]) in floors.iter_mut().zip(numbers(row, 11)?.as_chunks().0) {
            *floor = (at, rank);
        }
        Ok(StoredQueue { row: queue, signals: number(row, 1)?, floors })
    }

    fn write_queue(&self, queue: &QueueRow, signals: u64) -> Result<Statement> {
        // Only with a new document, since the stored rules may hold more than we have read.
        let old_version = self.stored.as_ref().map_or(0, |stored| stored.row.version);
        let rules = Some(&queue.rules).filter(|_| queue.version != old_version);
        let rules = rules.map(serde_json::to_string).transpose().map_err(Error::invalid)?;
        let put = self.sql(
            "INSERT INTO queues VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
             ON CONFLICT (id) DO UPDATE
             SET signals = $3, version = $4, rules = coalesce($5, queues.rules), last_serial = $6,
                 counts = $7, tidy_at = $8, tick_at = $9, promoted_at = $10, review_after = $11,
                 freezes = $12, floors = $13, scheduled_at = coalesce($14, queues.scheduled_at)",
        );
        Ok(put
            .text(self.name)
            .number(signals)
            .number(queue.version)
            .text(rules.as_deref())
            .number(queue.last_serial)
            .numbers(queue.counts.to_numbers())
            .number(queue.tidy_at)
            .number(queue.tick_at)
            .number(queue.promoted_at)
            .bytes(queue.review_after.as_deref())
            .text(freezes_to_json(&queue.freezes)?.as_deref())
            .numbers(self.floors.iter().flat_map(|&(at, rank)| [at, rank]))
            .number(self.has_new_schedule.then(|| self.now.millis())))
    }

    fn queue_as_loaded(&self) -> QueueRow {
        let stored = self.stored.as_ref().map(|stored| stored.row.clone());
        stored.unwrap_or_else(|| QueueRow::new(self.now.millis()))
    }

    fn lower_floor(&mut self, place: Place) {
        if let Some(floor) = self.floors.get_mut(place.band as usize) {
            *floor = (place.at, place.rank).min(*floor);
        }
    }

    /// Keeps the driver's own records in step. Returns whether the change touches any row.
    fn note(&mut self, change: &Change) -> bool {
        match change {
            Change::InsertPlain { place, .. } | Change::Move { to: place, .. } => {
                self.lower_floor(*place);
            }
            Change::Insert(job) => self.lower_floor(job.place),
            // A claim takes the front of each band.
            Change::Claim { places, .. } => {
                for place in places {
                    if let Some(floor) = self.floors.get_mut(place.band as usize) {
                        *floor = (place.at, place.rank);
                    }
                }
            }
            Change::Delete(place) if self.packed.contains(place) => {
                // Once it has left its pack, a job at that place is a row like any other.
                return !self.unpacked.insert(*place);
            }
            Change::PutSchedule(_) => self.has_new_schedule = true,
            _ => {}
        }
        true
    }
}

impl Driver for Tables<'_> {
    fn lock(&mut self, needs: &Needs) -> Result<(QueueRow, Moment, Loaded)> {
        // An advisory lock writes nothing, and can be taken on a queue that has no row yet.
        let key = self.transaction.lock_key(self.name);
        let mut round = Round::default();
        let lock = Statement::new(format!("SELECT {CLOCK} FROM pg_advisory_xact_lock($1)"));
        let lock = round.add(lock.number(key));
        let queue = round.add(self.sql(
            "SELECT name, signals, version, rules, last_serial, counts, tidy_at, tick_at,
                    promoted_at, review_after, freezes, floors FROM queues WHERE id = $1",
        ));
        let asked = self.ask(needs, &mut round);
        let answers = self.transaction.begin(&round, Some(key))?;

        let servers_time = answers.first(lock, |row| number(row, 0))?.unwrap_or_default();
        self.now = Moment::from_micros(self.clock.map_or(servers_time, |it| it.millis() * 1000));
        self.stored = answers.first(queue, |row| self.read_queue(row))?;
        self.floors = self.stored.as_ref().map(|stored| stored.floors).unwrap_or_default();
        Ok((self.queue_as_loaded(), self.now, self.read(needs, asked, &answers)?))
    }

    fn load(&mut self, needs: &Needs) -> Result<Loaded> {
        let (answers, asked) = self.fetch(|tables, round| tables.ask(needs, round))?;
        self.read(needs, asked, &answers)
    }

    fn apply(&mut self, changes: Vec<Change>) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        for change in changes {
            if self.note(&change) {
                self.held.add(change);
            }
        }
        Ok(())
    }

    fn commit(mut self, queue: Option<&QueueRow>, signal: Signal) -> Result<()> {
        let mut round = self.round();
        let mut notice = None;
        if self.exists() {
            let mut count = self.stored.as_ref().map_or(0, |stored| stored.signals);
            if signal != Signal::default() {
                count += 1;
                notice = Some(Notice { queue: self.name.into(), signal, count });
            }
            let is_as_stored = self.stored.as_ref().is_some_and(|it| it.floors == self.floors);
            if queue.is_some() || notice.is_some() || self.has_new_schedule || !is_as_stored {
                round.add(self.write_queue(queue.unwrap_or(&self.queue_as_loaded()), count)?);
            }
        }
        // A NOTIFY inside the transaction would make all commits in the server take turns.
        let notify = notice.as_ref().map(|notice| self.waker.notify(notice));
        self.transaction.commit(round, self.call, notify)?;
        if let Some(notice) = notice {
            self.waker.hear(notice);
        }
        Ok(())
    }
}
