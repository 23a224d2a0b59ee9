//! The rules of the SQL stores. The engine holds no SQL and does no I/O: a [`Driver`] gives it rows,
//! and takes its changes.
//!
//! An [`Engine`] is one call on one locked queue. It loads what it needs in batches and buffers what
//! it changes, because for a remote database each load is a round trip.
//!
//! `redis/lua/` holds the same rules, mostly under the same file names. Change the two together.

mod act;
mod admit;
mod budget;
mod claim;
mod config;
mod database;
mod driver;
mod exchange;
mod freeze;
mod jobs;
mod lanes;
mod leases;
mod life;
mod list;
mod pace;
mod queue_row;
mod rate;
mod rows;
mod store;
pub(super) mod stored;
mod tidy;

#[cfg(test)]
pub(super) use admit::needs_to_admit;
pub(super) use budget::Budget;
pub(super) use database::{Call, Database, Lists};
pub(super) use driver::{
    Change, Driver, DueJobs, DueQuery, JobQuery, LaneQuery, LeaseQuery, Leased, Loaded, Lookup,
    Needs, StartQuery, Timer,
};
#[cfg(test)]
pub(super) use exchange::needs_to_exchange;
pub(super) use queue_row::{BandCounts, QueueRow};
pub(super) use rows::{Band, JobRow, LaneRow, LeaseRow, Mark, NEVER, Place, Slot, Start};
pub(super) use store::SqlStore;

use super::{POLL, Rules, Signal};
use crate::Result;
use crate::model::time::{Due, Millis, Moment};
use jobs::Lookups;
use lanes::OpenLane;
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) struct Engine<D> {
    driver: D,
    pub now: Moment,
    pub queue: QueueRow,
    queue_as_loaded: QueueRow,
    /// What the driver has not been given yet, in order.
    changes: Vec<Change>,
    lookups: Lookups,
    /// The lanes and leases that this call has loaded. Their rows are written once, at its end.
    lanes: BTreeMap<String, OpenLane>,
    leases: BTreeMap<u64, leases::OpenLease>,
    /// What came with the lock, beside the lanes and look-ups, until an exchange takes it.
    settling: Vec<Leased>,
    /// The earliest time for which this call should wake the queue's consumers.
    wake_at: Millis,
    /// Whether they should also look at their running jobs and their settings.
    check: bool,
    /// A call buries expired jobs once, however many sends it refuses for lack of room.
    has_made_room: bool,
}

impl<D: Driver> Engine<D> {
    /// Locks the queue, and loads what the call is known to need in the same round.
    pub(super) fn open(mut driver: D, needs: Needs) -> Result<Self> {
        let (queue, now, mut loaded) = driver.lock(&needs)?;
        let mut engine = Self {
            driver,
            now,
            queue_as_loaded: queue.clone(),
            queue,
            changes: Vec::new(),
            lookups: Lookups::default(),
            lanes: BTreeMap::new(),
            leases: BTreeMap::new(),
            settling: Vec::new(),
            wake_at: NEVER,
            check: false,
            has_made_room: false,
        };
        engine.remember(needs, &mut loaded);
        engine.settling = loaded.leases;
        Ok(engine)
    }

    /// One whole call: opens an engine, does the work and commits.
    pub(super) fn run<T>(
        driver: D,
        needs: Needs,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut engine = Self::open(driver, needs)?;
        let result = work(&mut engine)?;
        engine.commit()?;
        Ok(result)
    }

    /// Writes what has changed, and says whom to wake.
    pub(super) fn commit(mut self) -> Result<()> {
        self.flush()?;
        let signal = self.signal();
        let changed = (self.queue != self.queue_as_loaded).then_some(&self.queue);
        self.driver.commit(changed, signal)
    }

    /// Brings the rows up to date, and gives the driver for a listing or a count of its own.
    fn flush(&mut self) -> Result<&mut D> {
        self.save_lanes()?;
        self.save_leases();
        self.driver.apply(std::mem::take(&mut self.changes))?;
        Ok(&mut self.driver)
    }

    /// One round trip. The answers reflect every change to jobs so far.
    fn load(&mut self, needs: Needs) -> Result<Loaded> {
        if needs.is_empty() {
            return Ok(Loaded::default());
        }
        self.driver.apply(std::mem::take(&mut self.changes))?;
        let mut loaded = self.driver.load(&needs)?;
        self.remember(needs, &mut loaded);
        Ok(loaded)
    }

    fn remember(&mut self, needs: Needs, loaded: &mut Loaded) {
        self.remember_lookups(needs.lookups, std::mem::take(&mut loaded.lookups));
        self.remember_lanes(std::mem::take(&mut loaded.lanes));
        self.remember_leases(&loaded.leases);
    }

    fn signal(&self) -> Signal {
        let wake_at = self.wake_at.saturating_mul(1000);
        let due_in = Duration::from_micros(wake_at.saturating_sub(self.now.micros()));
        let before = &self.queue_as_loaded;
        let is_bounded = self.rules().capacity > 0 || self.rules().key_capacity > 0;
        let a_job_left = self.queue.counts.unfinished() < before.counts.unfinished();
        Signal {
            due_in: Some(due_in).filter(|&due_in| due_in <= POLL),
            room: (is_bounded && a_job_left) || self.queue.rules != before.rules,
            check: self.check,
        }
    }

    fn rules(&self) -> &Rules {
        &self.queue.rules
    }

    /// Serials follow the clock, so they are not reused even after a restore from a backup.
    fn next_serial(&mut self) -> u64 {
        self.queue.last_serial = self.queue.last_serial.max(self.now.micros()) + 1;
        self.queue.last_serial
    }

    fn resolve(&self, due: Due) -> Millis {
        due.resolve(self.now.micros(), self.rules().delay)
    }

    fn wake_by(&mut self, time: Millis) {
        self.wake_at = self.wake_at.min(time);
    }

    fn tidy_by(&mut self, time: Millis) {
        self.queue.tidy_at = self.queue.tidy_at.min(time);
    }
}
