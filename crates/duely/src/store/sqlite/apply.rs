//! Making the engine's changes.

use super::columns::{plain_span, slots_to_blob};
use super::driver::Tables;
use super::sql::{nullable, sql, to_blob};
use crate::Result;
use crate::store::Standing;
use crate::store::engine::{Change, JobRow, LaneRow, LeaseRow, Place};

impl Tables<'_> {
    pub(super) fn apply_all(&self, changes: &[Change]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        // These two come by the thousand, and finding a statement in the cache is a tenth of each.
        let mut insert_plain = self.txn.db.prepare_cached(
            "INSERT INTO jobs (queue, band, at, rank, due, sent_at, priority, headers, payload)
             VALUES (?1, ?2, ?3, ?4, ?3, ?5, ?2, ?6, ?7)",
        )?;
        let delete = "DELETE FROM jobs WHERE queue = ? AND band = ? AND at = ? AND rank = ?";
        let mut delete = self.txn.db.prepare_cached(delete)?;

        let id = self.id;
        let now = self.now.millis();
        for change in changes {
            match change {
                Change::InsertPlain { place, headers, payload } => insert_plain.execute(
                    sql![id, place.band, place.at, place.rank, now; &headers[..], &payload[..]],
                )?,
                Change::Insert(job) => self.insert_job(job)?,
                Change::Delete(place) => {
                    delete.execute(sql![id, place.band, place.at, place.rank])?
                }
                Change::Move { from, to } => self.txn.execute(
                    "UPDATE jobs SET band = ?5, at = ?6
                     WHERE queue = ?1 AND band = ?2 AND at = ?3 AND rank = ?4",
                    sql![id, from.band, from.at, from.rank, to.band, to.at],
                )?,
                Change::Claim { lease, places } => self.claim(lease, places)?,
                Change::UpdateLease(lease) => self.txn.execute(
                    "UPDATE leases SET deadline = ?3, slots = ?4 WHERE queue = ?1 AND serial = ?2",
                    sql![id, lease.serial, lease.deadline; slots_to_blob(&lease.slots)],
                )?,
                Change::DeleteLease(serial) => self.txn.execute(
                    "DELETE FROM leases WHERE queue = ? AND serial = ?",
                    sql![id, *serial],
                )?,
                Change::PutPayload { serial, payload } => self.txn.execute(
                    "INSERT INTO payloads VALUES (?, ?, ?)",
                    sql![id, *serial; &payload[..]],
                )?,
                Change::DeletePayload { serial } => self.txn.execute(
                    "DELETE FROM payloads WHERE queue = ? AND serial = ?",
                    sql![id, *serial],
                )?,
                Change::PutLane(key, lane) => self.put_lane(key, lane)?,
                Change::DeleteLane(key) => self
                    .txn
                    .execute("DELETE FROM lanes WHERE queue = ? AND key = ?", sql![id; key])?,
                Change::InsertStart(start) => self.txn.execute(
                    "INSERT INTO starts VALUES (?, ?, ?, ?)",
                    sql![id, start.at, start.earlier, start.count],
                )?,
                Change::DeleteStarts { by } => self
                    .txn
                    .execute("DELETE FROM starts WHERE queue = ? AND at <= ?", sql![id, *by])?,
                Change::PutDocument(document) => {
                    self.txn.execute("REPLACE INTO documents VALUES (?, ?)", sql![id; document])?
                }
                Change::PutSchedule(schedule) => {
                    self.txn.execute(
                        "UPDATE queues SET scheduled_at = ? WHERE id = ?",
                        sql![now, id],
                    )?;
                    self.txn.execute(
                        "REPLACE INTO schedules (queue, next, name, rule, job) VALUES (?, ?, ?, ?, ?)",
                        sql![id, schedule.next; schedule.name, schedule.rule, schedule.job],
                    )?
                }
                Change::MoveSchedule { name, next } => self.txn.execute(
                    "UPDATE schedules SET next = ? WHERE queue = ? AND name = ?",
                    sql![*next, id; name],
                )?,
                Change::DeleteSchedule(name) => self.txn.execute(
                    "DELETE FROM schedules WHERE queue = ? AND name = ?",
                    sql![id; name],
                )?,
            };
        }
        Ok(())
    }

    fn insert_job(&self, job: &JobRow) -> Result<usize> {
        let JobRow { record, place, .. } = job;
        let serial = Some(record.serial).filter(|&serial| serial != place.rank);
        let turn = job.lane().map(|_| job.turn());
        let payload = Some(&record.payload[..]).filter(|_| !job.payload_is_apart);
        self.txn.execute(
            "INSERT INTO jobs (queue, band, at, rank, due, sent_at, priority, attempts, lapses,
                               cancelled, returned, serial, handle, expires, key, turn,
                               idempotency_key, errors, headers, payload)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            sql![
                self.id, place.band, place.at, place.rank, record.due, record.sent_at,
                record.priority, record.attempts, record.lapses, record.cancelled,
                record.standing == Standing::Returned;
                nullable(serial), record.handle.to_bytes(), nullable(record.expires), record.key,
                nullable(turn), record.idempotency_key, &record.errors[..], &record.headers[..],
                payload
            ],
        )
    }

    fn claim(&self, lease: &LeaseRow, places: &[Place]) -> Result<usize> {
        // Neighbours from a band that can be claimed are its front, so one statement moves them.
        for run in places.chunk_by(|a, b| a.band == b.band && a.band.can_be_claimed()) {
            let first = run[0];
            let last = run[run.len() - 1];
            self.txn.execute(
                "UPDATE jobs SET band = 9, at = ?7 WHERE queue = ?1 AND band = ?2
                 AND (at, rank) >= (?3, ?4) AND (at, rank) <= (?5, ?6)",
                sql![self.id, first.band, first.at, first.rank, last.at, last.rank, lease.serial],
            )?;
        }
        let (lowest, highest) = plain_span(&lease.slots);
        self.txn.execute(
            "INSERT INTO leases (queue, serial, deadline, worker, slots, lowest, highest)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            sql![
                self.id, lease.serial, lease.deadline;
                lease.worker, slots_to_blob(&lease.slots), nullable(lowest), nullable(highest)
            ],
        )
    }

    fn put_lane(&self, key: &str, lane: &LaneRow) -> Result<usize> {
        let of_head = |part: fn(Place) -> u64| nullable(lane.head.map(part));
        self.txn.execute(
            "REPLACE INTO lanes (queue, jobs, running, hold, key, gate, head_band, head_at,
                                 head_rank, ends)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            sql![
                self.id, lane.jobs, lane.running, lane.hold;
                key, nullable(lane.gate), of_head(|head| head.band as u64), of_head(|head| head.at),
                of_head(|head| head.rank), to_blob(lane.ends.iter().copied())
            ],
        )
    }
}
