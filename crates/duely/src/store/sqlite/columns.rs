//! How the engine's rows lie in columns.

use super::sql::{number, numbers, optional};
use crate::Priority;
use crate::model::id::Handle;
use crate::store::engine::stored::{standing_from, to_blob};
use crate::store::engine::{Band, JobRow, LaneRow, LeaseRow, Mark, Place, Slot, Start};
use crate::store::{DAMAGED, Record, StoredSchedule};
use bytes::Bytes;
use rusqlite::Row;
use rusqlite::types::FromSql;

/// A query for whole jobs, to read with [`read_job`].
macro_rules! select_jobs {
    ($($rest:literal),+) => {
        concat!(
            "SELECT band, at, rank, handle, due, sent_at, priority, expires, key, turn, attempts,
                    lapses, cancelled, errors, headers, payload, serial, returned, idempotency_key
             FROM jobs ",
            $($rest),+
        )
    };
}
pub(super) use select_jobs;

/// Reads a job's columns. A value of the wrong kind marks the job as damaged, and fails nothing:
/// one bad row must not stop its queue.
struct Lenient<'a> {
    row: &'a Row<'a>,
    is_damaged: bool,
}

impl<'a> Lenient<'a> {
    fn get<T: FromSql + Default>(&mut self, column: usize) -> T {
        let value = self.row.get(column);
        self.is_damaged |= value.is_err();
        value.unwrap_or_default()
    }

    fn optional(&mut self, column: usize) -> Option<u64> {
        self.get::<Option<i64>>(column).map(|number| number as u64)
    }

    fn blob(&mut self, column: usize) -> Option<&'a [u8]> {
        let blob = self.row.get_ref_unwrap(column).as_bytes_or_null();
        self.is_damaged |= blob.is_err();
        blob.unwrap_or_default()
    }

    fn bytes(&mut self, column: usize) -> Bytes {
        Bytes::copy_from_slice(self.blob(column).unwrap_or_default())
    }
}

pub(super) fn read_job(row: &Row) -> rusqlite::Result<JobRow> {
    let place = read_place(row, 0)?;
    let mut columns = Lenient { row, is_damaged: false };
    let serial = columns.optional(16).unwrap_or(place.rank);
    let due = columns.get::<i64>(4) as u64;
    let handle = columns.blob(3);
    let payload = columns.blob(15);
    let standing = standing_from(columns.optional(9), columns.get(17));
    let mut record = Record {
        handle: handle.map_or(Handle::Generated { due, serial }, Handle::from_bytes),
        serial,
        rank: place.rank,
        standing,
        cancelled: columns.get(12),
        idempotency_key: columns.get(18),
        due,
        sent_at: columns.get::<i64>(5) as u64,
        expires: columns.optional(7),
        priority: Priority::from_rank(columns.get::<u8>(6).into()),
        key: columns.get(8),
        attempts: columns.get(10),
        lapses: columns.get::<u8>(11).into(),
        errors: columns.bytes(13),
        headers: columns.bytes(14),
        payload: Bytes::copy_from_slice(payload.unwrap_or_default()),
    };
    if columns.is_damaged {
        record.headers = DAMAGED;
    }
    Ok(JobRow { record, place, is_plain: handle.is_none(), payload_is_apart: payload.is_none() })
}

/// Band, time and rank, from this column on.
fn read_place(row: &Row, column: usize) -> rusqlite::Result<Place> {
    let band = number(row, column)?;
    let out_of_range = rusqlite::Error::IntegralValueOutOfRange(column, band as i64);
    Ok(Place {
        band: Band::from_number(band).ok_or(out_of_range)?,
        at: number(row, column + 1)?,
        rank: number(row, column + 2)?,
    })
}

/// A query for lanes, to read with [`read_lane`].
macro_rules! select_lanes {
    ($($rest:literal),+) => {
        concat!(
            "SELECT key, jobs, running, hold, gate, head_band, head_at, head_rank, ends FROM lanes ",
            $($rest),+
        )
    };
}
pub(super) use select_lanes;

pub(super) fn read_lane(row: &Row) -> rusqlite::Result<(String, LaneRow)> {
    let lane = LaneRow {
        jobs: number(row, 1)?,
        running: number(row, 2)?,
        hold: number(row, 3)?,
        gate: optional(row, 4)?,
        head: optional(row, 5)?.map(|_| read_place(row, 5)).transpose()?,
        ends: numbers(row, 8)?,
    };
    Ok((row.get(0)?, lane))
}

pub(super) fn slots_to_blob(slots: &[Slot]) -> Vec<u8> {
    to_blob(slots.iter().map(|slot| slot.to_number()))
}

/// `SELECT serial, deadline, worker, slots`
pub(super) fn read_lease(row: &Row) -> rusqlite::Result<LeaseRow> {
    Ok(LeaseRow {
        serial: number(row, 0)?,
        deadline: number(row, 1)?,
        worker: row.get(2)?,
        slots: numbers(row, 3)?.into_iter().map(Slot::from_number).collect(),
    })
}

/// The lowest and highest rank of a lease's plain jobs, by which one is found while it runs.
pub(super) fn plain_span(slots: &[Slot]) -> (Option<u64>, Option<u64>) {
    let plain = || slots.iter().filter(|slot| slot.mark == Mark::Plain).map(|slot| slot.rank);
    (plain().min(), plain().max())
}

/// `SELECT at, earlier, count`
pub(super) fn read_start(row: &Row) -> rusqlite::Result<Start> {
    Ok(Start { at: number(row, 0)?, earlier: number(row, 1)?, count: number(row, 2)? })
}

/// `SELECT name, rule, job, next`
pub(super) fn read_schedule(row: &Row) -> rusqlite::Result<StoredSchedule> {
    Ok(StoredSchedule {
        name: row.get(0)?,
        rule: row.get(1)?,
        job: row.get(2)?,
        next: number(row, 3)?,
    })
}
