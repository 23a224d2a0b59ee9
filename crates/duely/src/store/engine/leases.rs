//! Leases. One covers a whole claim, and has a slot for each of its jobs.

use super::Engine;
use super::driver::{Change, Driver, LeaseQuery, Leased, Needs};
use super::rows::{JobRow, LeaseRow, Mark};
use crate::model::time::Millis;
use crate::{Error, Result};

pub(super) struct OpenLease {
    pub row: LeaseRow,
    pub changed: bool,
}

impl<D: Driver> Engine<D> {
    pub(super) fn remember_leases(&mut self, loaded: &[Leased]) {
        for Leased { lease, .. } in loaded {
            let open = || OpenLease { row: lease.clone(), changed: false };
            self.leases.entry(lease.serial).or_insert_with(open);
        }
    }

    /// Loads in one round those of the leases that are not known yet.
    pub(super) fn prefetch_leases(&mut self, mut serials: Vec<u64>) -> Result<()> {
        serials.sort_unstable();
        serials.dedup();
        serials.retain(|serial| !self.leases.contains_key(serial));
        let bare = |lease| LeaseQuery::Slots { lease, done: Vec::new(), others: Vec::new() };
        self.load(Needs { leases: serials.into_iter().map(bare).collect(), ..Needs::default() })?;
        Ok(())
    }

    /// Rewrites a running job that was cancelled or given a successor, so that settling it will
    /// read its row.
    pub(super) fn refile_running(&mut self, job: JobRow) -> Result<()> {
        let place = job.place;
        self.prefetch_leases(vec![place.at])?;
        let lease = self.leases.get_mut(&place.at).ok_or_else(|| Error::damaged("lease"))?;
        let mut open = lease.row.slots.iter_mut().filter(|slot| slot.mark != Mark::Closed);
        let slot =
            open.find(|slot| slot.rank == place.rank).ok_or_else(|| Error::damaged("lease"))?;
        slot.mark = if job.record.cancelled { Mark::Cancelled } else { Mark::Filed };
        lease.changed = true;
        self.delete(&job);
        self.insert(job, place.band, place.at);
        Ok(())
    }

    /// Returns the cancelled slots, or `None` if the lease is gone.
    pub(super) fn renew(&mut self, serial: u64, length: Millis) -> Option<Vec<u16>> {
        let deadline = self.now.soon() + length;
        let lease = self.leases.get_mut(&serial).filter(|lease| !is_closed(&lease.row))?;
        lease.row.deadline = deadline;
        lease.changed = true;
        let slots = (0..).zip(&lease.row.slots);
        let cancelled = slots.filter(|(_, slot)| slot.mark == Mark::Cancelled);
        let cancelled = cancelled.map(|(index, _)| index).collect();
        self.tidy_by(deadline);
        Some(cancelled)
    }

    pub(super) fn save_leases(&mut self) {
        for (serial, lease) in std::mem::take(&mut self.leases) {
            if is_closed(&lease.row) {
                self.changes.push(Change::DeleteLease(serial));
            } else if lease.changed {
                self.changes.push(Change::UpdateLease(lease.row));
            }
        }
    }
}

fn is_closed(lease: &LeaseRow) -> bool {
    lease.slots.iter().all(|slot| slot.mark == Mark::Closed)
}
