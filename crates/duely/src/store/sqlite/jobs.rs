//! Rows of `jobs`.

use super::books::{Books, number, sql};
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::store::{DAMAGED, End, Record};
use crate::{Priority, Result};
use bytes::Bytes;
use rusqlite::Row;
use rusqlite::types::FromSql;
use std::ops::RangeInclusive;

// Bands 1 to 3 are the priorities, and 6 to 8 are the values of `End`.
pub(super) const SUSPECT: u64 = 0;
pub(super) const LOW: u64 = Priority::Low as u64;
/// Waiting for its key.
pub(super) const BEHIND: u64 = 4;
/// Waiting for the running job that it replaces.
pub(super) const SUCCESSOR: u64 = 5;
pub(super) const RUNNING: u64 = 9;

/// The largest payload that stays in its job's row. Past about 1,000 bytes a row takes a page.
pub(super) const INLINE: usize = 700;

/// Where a row lies. `at` is when the job may be claimed, when it ended, or its lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Place {
    pub band: u64,
    pub at: u64,
    pub serial: u64,
}

#[derive(Clone)]
pub(super) struct Job {
    /// Its payload is empty while it lies `apart`.
    pub record: Record,
    pub place: Place,
    pub apart: bool,
    /// It goes first in its lane whenever it is due.
    pub holds: bool,
    pub cancelled: bool,
}

/// A query for whole jobs, to read with [`Job::read`].
macro_rules! select {
    ($($rest:literal),+) => {
        concat!(
            "SELECT band, at, serial, handle, due, sent_at, priority, expires, key, turn, attempts,
                    lapses, cancelled, errors, headers, payload FROM jobs ",
            $($rest),+
        )
    };
}
pub(super) use select;

struct Columns<'a> {
    row: &'a Row<'a>,
    damaged: bool,
}

impl<'a> Columns<'a> {
    fn get<T: FromSql + Default>(&mut self, column: usize) -> T {
        self.row.get(column).inspect_err(|_| self.damaged = true).unwrap_or_default()
    }

    fn blob(&mut self, column: usize) -> Option<&'a [u8]> {
        let blob = self.row.get_ref_unwrap(column).as_bytes_or_null();
        blob.inspect_err(|_| self.damaged = true).unwrap_or_default()
    }
}

impl Job {
    /// A value of the wrong kind marks the job as damaged, and fails nothing.
    pub(super) fn read(row: &Row) -> rusqlite::Result<Self> {
        let place = Place { band: number(row, 0)?, at: number(row, 1)?, serial: number(row, 2)? };
        let mut columns = Columns { row, damaged: false };
        let (serial, due) = (place.serial, columns.get::<i64>(4) as u64);
        let payload = columns.blob(15);
        let mut job = Self {
            record: Record {
                handle: columns
                    .blob(3)
                    .map_or(Handle::Generated { due, serial }, Handle::from_bytes),
                serial,
                due,
                sent_at: columns.get::<i64>(5) as u64,
                expires: columns.get::<Option<i64>>(7).map(|time| time as u64),
                priority: Priority::from_rank(columns.get::<u8>(6).into()),
                key: columns.get(8),
                attempts: columns.get(10),
                lapses: columns.get::<u8>(11).into(),
                errors: Bytes::copy_from_slice(columns.blob(13).unwrap_or_default()),
                headers: Bytes::copy_from_slice(columns.blob(14).unwrap_or_default()),
                payload: Bytes::copy_from_slice(payload.unwrap_or_default()),
            },
            place,
            apart: payload.is_none(),
            holds: columns.get::<Option<i64>>(9) == Some(0),
            cancelled: columns.get(12),
        };
        if columns.damaged {
            job.record.headers = DAMAGED;
        }
        Ok(job)
    }

    /// The band that it is claimed from.
    pub(super) fn band(&self) -> u64 {
        if self.record.is_suspect() { SUSPECT } else { self.record.priority as u64 }
    }

    pub(super) fn turn(&self) -> Millis {
        if self.holds { 0 } else { self.record.due }
    }

    pub(super) fn is_running(&self) -> bool {
        self.place.band == RUNNING
    }

    pub(super) fn end(&self) -> Option<End> {
        End::from_band(self.place.band)
    }
}

impl Books<'_> {
    pub(super) fn insert(&mut self, job: &mut Job, band: u64, at: u64) -> Result<()> {
        job.place = Place { band, at, serial: job.record.serial };
        let record = &job.record;
        let in_lane = record.key.is_some() && band <= BEHIND;
        self.execute(
            "INSERT INTO jobs (queue, band, at, serial, due, sent_at, priority, attempts, lapses,
                               handle, expires, key, turn, errors, headers, payload)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            sql![
                self.id, band, at, record.serial, record.due, record.sent_at, record.priority,
                record.attempts, record.lapses;
                record.handle.to_bytes(), record.expires.map(|time| time as i64), record.key,
                in_lane.then(|| job.turn() as i64), &record.errors[..], &record.headers[..],
                (!job.apart).then_some(&record.payload[..])
            ],
        )?;
        self.totals.counts.add(job.place, 1);
        Ok(())
    }

    pub(super) fn delete(&mut self, place: Place) -> Result<()> {
        let delete = "DELETE FROM jobs WHERE queue = ? AND band = ? AND at = ? AND serial = ?";
        self.execute(delete, sql![self.id, place.band, place.at, place.serial])?;
        self.totals.counts.add(place, -1);
        Ok(())
    }

    pub(super) fn shift(&mut self, from: Place, band: u64, at: u64) -> Result<Place> {
        let update = "UPDATE jobs SET band = ?5, at = ?6
                      WHERE queue = ?1 AND band = ?2 AND at = ?3 AND serial = ?4";
        self.execute(update, sql![self.id, from.band, from.at, from.serial, band, at])?;
        let to = Place { band, at, ..from };
        self.totals.counts.add(from, -1);
        self.totals.counts.add(to, 1);
        Ok(to)
    }

    pub(super) fn job_at(&self, place: Place) -> Result<Option<Job>> {
        let select = select!("WHERE queue = ? AND band = ? AND at = ? AND serial = ?");
        self.first(select, sql![self.id, place.band, place.at, place.serial], Job::read)
    }

    /// The last job with this handle in this band, up to `at`.
    pub(super) fn job_in(&self, handle: &Handle, band: u64, at: u64) -> Result<Option<Job>> {
        if self.totals.counts.of(band) == 0 {
            return Ok(None);
        }
        let select = select!(
            "INDEXED BY by_handle WHERE queue = ?1 AND handle = ?4 AND band = ?2 AND at <= ?3 ",
            "ORDER BY at DESC, serial DESC LIMIT 1"
        );
        self.first(select, sql![self.id, band, at; handle.to_bytes()], Job::read)
    }

    /// The earliest `at` in these bands.
    pub(super) fn first_time(&self, bands: RangeInclusive<u64>) -> Result<Option<Millis>> {
        let first = |band| {
            self.value("SELECT min(at) FROM jobs WHERE queue = ? AND band = ?", sql![self.id, band])
        };
        let times = bands.filter(|&band| self.totals.counts.of(band) > 0).map(first);
        Ok(times.collect::<Result<Vec<_>>>()?.into_iter().flatten().min())
    }

    pub(super) fn set_payload_apart(&self, job: &mut Job) -> Result<()> {
        job.apart = job.record.payload.len() > INLINE;
        if job.apart {
            let (insert, payload) =
                ("INSERT INTO payloads VALUES (?, ?, ?)", std::mem::take(&mut job.record.payload));
            self.execute(insert, sql![self.id, job.record.serial; &payload[..]])?;
        }
        Ok(())
    }

    /// The job's record, with its payload.
    pub(super) fn whole(&self, job: Job) -> Result<Record> {
        if !job.apart {
            return Ok(job.record);
        }
        let select = "SELECT payload FROM payloads WHERE queue = ? AND serial = ?";
        let payload = self.first(select, sql![self.id, job.record.serial], |row| {
            Ok(row.get::<_, Vec<u8>>(0).ok())
        })?;
        Ok(match payload.flatten() {
            Some(payload) => Record { payload: payload.into(), ..job.record },
            None => Record { headers: DAMAGED, ..job.record },
        })
    }

    /// Removes what is left of a job whose row is gone.
    pub(super) fn forget(&self, job: &Job) -> Result<()> {
        if job.apart {
            let delete = "DELETE FROM payloads WHERE queue = ? AND serial = ?";
            self.execute(delete, sql![self.id, job.record.serial])?;
        }
        Ok(())
    }
}
