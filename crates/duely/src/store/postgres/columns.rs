//! How the engine's rows lie in columns.

use super::statement::{get, number, numbers, optional, words};
use crate::model::id::Handle;
use crate::store::engine::stored::{from_blob, standing_from, to_blob};
use crate::store::engine::{Band, JobRow, LaneRow, LeaseRow, NEVER, Place, Slot, Start};
use crate::store::{DAMAGED, Record, StoredSchedule};
use crate::{Error, Priority, Result};
use bytes::Bytes;
use tokio_postgres::Row;

/// What [`read_job`] reads, from a table that is called `job`.
pub(super) const JOB: &str = "
    job.band, job.at, job.rank, job.handle, job.due, job.sent_at, job.priority, job.expires,
    job.key, job.turn, job.attempts, job.lapses, job.cancelled, job.errors, job.headers,
    job.payload, job.serial, job.returned, job.idempotency_key";

/// The first column after [`JOB`].
pub(super) const AFTER_JOB: usize = 19;

/// The lane that `job` lies in, for [`read_lane`].
pub(super) const LANE_OF_JOB: &str = "
    CASE WHEN job.turn IS NOT NULL
    THEN (SELECT lane FROM lanes WHERE queue = $1 AND key = job.key) END";

fn bytes(row: &Row, column: usize) -> Result<Bytes> {
    Ok(Bytes::copy_from_slice(get(row, column)?))
}

fn band_from(number: u64) -> Result<Band> {
    Band::from_number(number).ok_or_else(|| Error::damaged("job"))
}

pub(super) fn read_job(row: &Row) -> Result<JobRow> {
    let band = band_from(number(row, 0)?)?;
    let place = Place { band, at: number(row, 1)?, rank: number(row, 2)? };
    let serial = optional(row, 16)?.unwrap_or(place.rank);
    let due = number(row, 4)?;
    let handle: Option<&[u8]> = get(row, 3)?;
    let payload: Option<&[u8]> = get(row, 15)?;
    let attempts = u32::try_from(number(row, 10)?);
    let lapses = u32::try_from(number(row, 11)?);
    // One bad row must not stop its queue.
    let is_damaged = attempts.is_err() || lapses.is_err();
    let record = Record {
        handle: handle.map_or(Handle::Generated { due, serial }, Handle::from_bytes),
        serial,
        rank: place.rank,
        standing: standing_from(optional(row, 9)?, get(row, 17)?),
        cancelled: get(row, 12)?,
        idempotency_key: words(row, 18)?,
        due,
        sent_at: number(row, 5)?,
        expires: optional(row, 7)?,
        priority: Priority::from_rank(number(row, 6)?),
        key: words(row, 8)?,
        attempts: attempts.unwrap_or_default(),
        lapses: lapses.unwrap_or_default(),
        errors: bytes(row, 13)?,
        headers: if is_damaged { DAMAGED } else { bytes(row, 14)? },
        payload: Bytes::copy_from_slice(payload.unwrap_or_default()),
    };
    Ok(JobRow { record, place, is_plain: handle.is_none(), payload_is_apart: payload.is_none() })
}

/// `SELECT lease, rank, due, sent_at, priority, headers, payload`
pub(super) fn read_packed_job(row: &Row) -> Result<JobRow> {
    let serial = number(row, 1)?;
    let due = number(row, 2)?;
    let record = Record {
        priority: Priority::from_rank(number(row, 4)?),
        headers: bytes(row, 5)?,
        payload: bytes(row, 6)?,
        ..Record::plain(Handle::Generated { due, serial }, serial, due, number(row, 3)?)
    };
    let place = Place::running(number(row, 0)?, serial);
    Ok(JobRow { record, place, is_plain: true, payload_is_apart: false })
}

pub(super) fn lane_to_blob(lane: &LaneRow) -> Vec<u8> {
    let state = [lane.jobs, lane.running, lane.hold, lane.gate.unwrap_or(NEVER)];
    let head = lane.head.map_or([NEVER; 3], |head| [head.band as u64, head.at, head.rank]);
    to_blob(state.into_iter().chain(head).chain(lane.ends.iter().copied()))
}

/// NULL is a lane that has no row.
pub(super) fn read_lane(row: &Row, column: usize) -> Result<LaneRow> {
    let Some(blob) = get(row, column)? else { return Ok(LaneRow::default()) };
    let [jobs, running, hold, gate, band, at, rank, ref ends @ ..] = from_blob(blob)[..] else {
        return Err(Error::damaged("key"));
    };
    let head = Band::from_number(band).map(|band| Place { band, at, rank });
    let gate = Some(gate).filter(|&gate| gate < NEVER);
    Ok(LaneRow { jobs, running, hold, gate, head, ends: ends.to_vec() })
}

/// `SELECT key, lane`
pub(super) fn read_keyed_lane(row: &Row) -> Result<(String, LaneRow)> {
    Ok((words(row, 0)?.unwrap_or_default(), read_lane(row, 1)?))
}

/// `SELECT serial, deadline, worker, slots`
pub(super) fn read_lease(row: &Row) -> Result<LeaseRow> {
    Ok(LeaseRow {
        serial: number(row, 0)?,
        deadline: number(row, 1)?,
        worker: words(row, 2)?.unwrap_or_default(),
        slots: numbers(row, 3)?.into_iter().map(Slot::from_number).collect(),
    })
}

/// `SELECT at, earlier, count`
pub(super) fn read_start(row: &Row) -> Result<Start> {
    Ok(Start { at: number(row, 0)?, earlier: number(row, 1)?, count: number(row, 2)? })
}

/// `SELECT name, rule, job, next`
pub(super) fn read_schedule(row: &Row) -> Result<StoredSchedule> {
    Ok(StoredSchedule {
        name: words(row, 0)?.unwrap_or_default(),
        rule: get(row, 1)?,
        job: get(row, 2)?,
        next: number(row, 3)?,
    })
}
