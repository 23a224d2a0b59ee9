//! The changes that wait for the next round. Only their net effect is kept, so that however they
//! were mixed, each kind takes one statement.

use crate::model::time::Millis;
use crate::store::StoredSchedule;
use crate::store::engine::{Change, JobRow, LaneRow, LeaseRow, Mark, Place, Start};
use bytes::Bytes;
use std::collections::{BTreeMap, HashSet};

pub(super) struct PlainJob {
    pub place: Place,
    pub headers: Bytes,
    pub payload: Bytes,
}

/// Plain jobs that were claimed together, and lie side by side at one time of one band.
pub(super) struct Run {
    pub lease: u64,
    pub first: Place,
    pub last_rank: u64,
}

/// In the maps, `None` deletes the row.
#[derive(Default)]
pub(super) struct Held {
    pub deleted: Vec<Place>,
    /// For each new place, the one that the row is stored at.
    pub moved: BTreeMap<Place, Place>,
    pub to_pack: Vec<Run>,
    pub plain: Vec<PlainJob>,
    pub inserted: BTreeMap<Place, Box<JobRow>>,
    pub leases: BTreeMap<u64, Option<LeaseRow>>,
    pub payloads: BTreeMap<u64, Option<Bytes>>,
    pub lanes: BTreeMap<String, Option<LaneRow>>,
    pub starts_deleted_by: Option<Millis>,
    pub starts: Vec<Start>,
    pub document: Option<String>,
    pub schedules: BTreeMap<String, Option<StoredSchedule>>,
    pub next_ticks: BTreeMap<String, Millis>,
}

impl Held {
    pub(super) fn add(&mut self, change: Change) {
        match change {
            Change::InsertPlain { place, headers, payload } => {
                self.plain.push(PlainJob { place, headers, payload });
            }
            Change::Insert(job) => {
                self.inserted.insert(job.place, job);
            }
            Change::Delete(place) => {
                if self.inserted.remove(&place).is_none() {
                    let stored_at = self.moved.remove(&place).unwrap_or(place);
                    self.deleted.push(stored_at);
                }
            }
            Change::Move { from, to } => self.move_job(from, to),
            Change::Claim { lease, places } => self.claim(lease, places),
            Change::UpdateLease(lease) => {
                self.leases.insert(lease.serial, Some(lease));
            }
            Change::DeleteLease(serial) => {
                self.leases.insert(serial, None);
            }
            Change::PutPayload { serial, payload } => {
                self.payloads.insert(serial, Some(payload));
            }
            Change::DeletePayload { serial } => {
                self.payloads.insert(serial, None);
            }
            Change::PutLane(key, lane) => {
                self.lanes.insert(key, Some(lane));
            }
            Change::DeleteLane(key) => {
                self.lanes.insert(key, None);
            }
            Change::InsertStart(start) => self.starts.push(start),
            Change::DeleteStarts { by } => {
                self.starts.retain(|start| start.at > by);
                self.starts_deleted_by = self.starts_deleted_by.max(Some(by));
            }
            Change::PutDocument(document) => self.document = Some(document),
            Change::PutSchedule(schedule) => {
                self.next_ticks.remove(&schedule.name);
                self.schedules.insert(schedule.name.clone(), Some(schedule));
            }
            Change::MoveSchedule { name, next } => {
                self.next_ticks.insert(name, next);
            }
            Change::DeleteSchedule(name) => {
                self.schedules.insert(name, None);
            }
        }
    }

    fn move_job(&mut self, from: Place, to: Place) {
        if let Some(mut job) = self.inserted.remove(&from) {
            job.place = to;
            self.inserted.insert(to, job);
            return;
        }
        let stored_at = self.moved.remove(&from).unwrap_or(from);
        if stored_at != to {
            self.moved.insert(to, stored_at);
        }
    }

    /// Plain jobs go into the lease's pack, and the others' rows move.
    fn claim(&mut self, lease: LeaseRow, places: Vec<Place>) {
        let plain = lease.slots.iter().filter(|slot| slot.mark == Mark::Plain);
        let plain: HashSet<_> = plain.map(|slot| slot.rank).collect();
        let is_plain = |place: &Place| plain.contains(&place.rank);
        let are_one_run =
            |a: &Place, b: &Place| (a.band, a.at) == (b.band, b.at) && is_plain(a) && is_plain(b);
        for run in places.chunk_by(are_one_run) {
            let first = run[0];
            if is_plain(&first) {
                let last_rank = run[run.len() - 1].rank;
                self.to_pack.push(Run { lease: lease.serial, first, last_rank });
            } else {
                self.move_job(first, Place::running(lease.serial, first.rank));
            }
        }
        self.leases.insert(lease.serial, Some(lease));
    }
}
