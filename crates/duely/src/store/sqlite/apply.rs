//! Making the engine's changes.

use super::columns::{plain_span, slots_to_blob};
use super::driver::Tables;
use super::sql::{nullable, sql};
use crate::Result;
use crate::store::Standing;
use crate::store::engine::stored::to_blob;
use crate::store::engine::{Change, JobRow, LaneRow, LeaseRow, Place};
use std::array::from_fn;
use std::mem::discriminant;
use std::sync::LazyLock;

const ROWS_AT_ONCE: usize = 16;

/// `OR FAIL`, here and in a claim, spares SQLite a journal for the one statement. A failure undoes
/// the whole call anyway.
static INSERT_PLAIN_GROUP: LazyLock<String> = LazyLock::new(|| {
    let values = |row| {
        let [band, at, rank, headers, payload] = from_fn(|index| first_parameter(row) + index);
        format!("(?1, ?{band}, ?{at}, ?{rank}, ?{at}, ?2, ?{band}, ?{headers}, ?{payload})")
    };
    let rows: Vec<_> = (0..ROWS_AT_ONCE).map(values).collect();
    let columns = "queue, band, at, rank, due, sent_at, priority, headers, payload";
    format!("INSERT OR FAIL INTO jobs ({columns}) VALUES {}", rows.join(", "))
});

/// Each row has five parameters, after the queue and the time that all share.
fn first_parameter(row: usize) -> usize {
    3 + 5 * row
}

impl Tables<'_> {
    pub(super) fn apply_all(&self, changes: &[Change]) -> Result<()> {
        for run in changes.chunk_by(|a, b| discriminant(a) == discriminant(b)) {
            match run[0] {
                Change::InsertPlain { .. } => self.insert_plain_jobs(run)?,
                Change::Delete(_) => self.delete_jobs(run)?,
                _ => self.apply_each(run)?,
            }
        }
        Ok(())
    }

    fn apply_each(&self, changes: &[Change]) -> Result<()> {
        let id = self.id;
        let now = self.now.millis();
        for change in changes {
            match change {
                Change::InsertPlain { place, headers, payload } => self.txn.execute(
                    "INSERT INTO jobs (queue, band, at, rank, due, sent_at, priority, headers, payload)
                     VALUES (?1, ?2, ?3, ?4, ?3, ?5, ?2, ?6, ?7)",
                    sql![id, place.band, place.at, place.rank, now; &headers[..], &payload[..]],
                )?,
                Change::Insert(job) => self.insert_job(job)?,
                Change::Delete(place) => self.txn.execute(
                    "DELETE FROM jobs WHERE queue = ? AND band = ? AND at = ? AND rank = ?",
                    sql![id, place.band, place.at, place.rank],
                )?,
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

    /// Several rows to a statement, since starting one costs as much as inserting its row.
    fn insert_plain_jobs(&self, changes: &[Change]) -> Result<()> {
        let (groups, rest) = changes.as_chunks::<ROWS_AT_ONCE>();
        for group in groups {
            let mut insert = self.txn.db.prepare_cached(&INSERT_PLAIN_GROUP)?;
            insert.raw_bind_parameter(1, self.id)?;
            insert.raw_bind_parameter(2, self.now.millis() as i64)?;
            for (row, change) in group.iter().enumerate() {
                let Change::InsertPlain { place, headers, payload } = change else { continue };
                let values = sql![place.band, place.at, place.rank; &headers[..], &payload[..]];
                for (index, value) in (first_parameter(row)..).zip(values) {
                    insert.raw_bind_parameter(index, value)?;
                }
            }
            insert.raw_execute()?;
        }
        self.apply_each(rest)
    }

    /// Jobs that were sent together have ranks in a row, and one statement deletes them all.
    fn delete_jobs(&self, changes: &[Change]) -> Result<()> {
        let place_of = |change: &Change| match change {
            Change::Delete(place) => Some(*place),
            _ => None,
        };
        let mut places: Vec<_> = changes.iter().filter_map(place_of).collect();
        places.sort_by_key(|place| (place.band, place.at, place.rank));
        for run in places.chunk_by(|a, b| *b == Place { rank: a.rank + 1, ..*a }) {
            let first = run[0];
            match run {
                [_, .., last] => {
                    self.txn.execute(
                        "DELETE FROM jobs WHERE queue = ? AND band = ? AND at = ? AND rank BETWEEN ? AND ?",
                        sql![self.id, first.band, first.at, first.rank, last.rank],
                    )?;
                }
                _ => self.apply_each(&[Change::Delete(first)])?,
            }
        }
        Ok(())
    }

    fn insert_job(&self, job: &JobRow) -> Result<usize> {
        let JobRow { record, place, .. } = job;
        let serial = Some(record.serial).filter(|&serial| serial != place.rank);
        let turn = job.stored_turn();
        let payload = job.inline_payload();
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
                "UPDATE OR FAIL jobs SET band = 9, at = ?7 WHERE queue = ?1 AND band = ?2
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
