//! Listing and counting, which change nothing and so need no engine.

use super::columns::{read_job, read_lane, read_schedule, read_start, select_jobs, select_lanes};
use super::driver::Tables;
use super::sql::sql;
use crate::model::time::Millis;
use crate::store::engine::{Band, Counts, JobRow, NEVER};
use crate::store::{Cursor, Found, HORIZONS, KeyPace, LaneSummary, Listed, MAX_BYTES, Paces};
use crate::store::{Rules, START, Section, Status, StoredSchedule, WhichSchedules};
use crate::{Error, Result};

impl Tables<'_> {
    pub(super) fn scan(&self, section: &Section, after: Cursor, limit: usize) -> Result<Found> {
        let now = self.now.millis();
        let jobs = match *section {
            Section::Waiting => self.in_bands(&Band::WAITING, after, NEVER, limit)?,
            Section::Ready => self.in_bands(&Band::WAITING, after, now, limit)?,
            Section::Scheduled => {
                self.in_bands(&Band::WAITING, after.max((now + 1, 0)), NEVER, limit)?
            }
            Section::Claimable => self.in_bands(&Band::CLAIMABLE, after, now, limit)?,
            Section::Successors => self.in_bands(&[Band::Successor], after, NEVER, limit)?,
            Section::Running => self.in_bands(&[Band::Running], after, NEVER, limit)?,
            Section::Lane(ref key) => self.lane_jobs(key, after, limit)?,
            Section::Ended(end, None) => self.in_bands(&[end.into()], after, NEVER, limit)?,
            Section::Ended(end, Some(ref key)) => {
                let select = select_jobs!(
                    "INDEXED BY ended_by_key WHERE queue = ?1 AND key = ?6 AND turn IS NULL ",
                    "AND band = ?2 AND (at, rank) > (?3, ?4) ORDER BY at, rank LIMIT +?5"
                );
                self.txn.all(select, sql![self.id, end, after.0, after.1, limit; key], read_job)?
            }
        };

        let mut found = Found { now, ..Found::default() };
        let mut bytes = 0;
        for job in jobs {
            let turn = job.turn();
            let mut job = self.listed(job)?;
            if let Section::Lane(_) = section {
                job.cursor.0 = turn;
            }
            bytes += job.record.payload.len();
            found.jobs.push(job);
            found.more = found.jobs.len() >= limit || bytes >= MAX_BYTES;
            if found.more {
                break;
            }
        }
        Ok(found)
    }

    /// The first `limit` of each band, merged.
    fn in_bands(
        &self,
        bands: &[Band],
        after: Cursor,
        to: Millis,
        limit: usize,
    ) -> Result<Vec<JobRow>> {
        let select = select_jobs!(
            "WHERE queue = ? AND band = ? AND (at, rank) > (?, ?) AND at <= ? ",
            "ORDER BY at, rank LIMIT +?"
        );
        let mut jobs = Vec::new();
        for &band in bands {
            let params = sql![self.id, band, after.0, after.1, to, limit];
            jobs.extend(self.txn.all(select, params, read_job)?);
        }
        jobs.sort_by_key(|job| (job.place.at, job.place.rank));
        Ok(jobs)
    }

    pub(super) fn listed(&self, job: JobRow) -> Result<Listed> {
        let place = job.place;
        let status = match place.band.end() {
            Some(end) => Status::Ended(end, place.at),
            None if job.is_running() => {
                let select = "SELECT worker FROM leases WHERE queue = ? AND serial = ?";
                let worker = self.txn.first(select, sql![self.id, place.at], |row| row.get(0))?;
                Status::Running { worker: worker.unwrap_or_default() }
            }
            None => Status::Waiting,
        };
        Ok(Listed {
            record: self.with_payload(job)?.record,
            status,
            cursor: (place.at, place.rank),
        })
    }

    pub(super) fn list_lanes(
        &self,
        from: &str,
        limit: usize,
        rules: &Rules,
    ) -> Result<Vec<LaneSummary>> {
        let select =
            select_lanes!("WHERE queue = ?1 AND key >= ?3 AND jobs > 0 ORDER BY key LIMIT +?2");
        let mut lanes = Vec::new();
        for (key, lane) in self.txn.all(select, sql![self.id, limit; from], read_lane)? {
            let first =
                self.lane_jobs(&key, START, 1)?.pop().ok_or_else(|| Error::damaged("key"))?;
            lanes.push(LaneSummary {
                key,
                jobs: lane.jobs,
                first: first.record.handle,
                running: lane.running > 0,
                throttled_until: Some(lane.allowed_at(rules)).filter(|&at| at > self.now.millis()),
            });
        }
        Ok(lanes)
    }

    pub(super) fn list_paces(&self, after: &str, limit: usize) -> Result<Paces> {
        let mut paces = Paces::default();
        if after.is_empty() {
            let select =
                "SELECT at, earlier, count FROM starts WHERE queue = ? ORDER BY at, earlier";
            let starts = self.txn.all(select, [self.id], read_start)?;
            paces.starts = starts.into_iter().map(|start| (start.at, start.count)).collect();
        }
        let select = select_lanes!("WHERE queue = ?1 AND key > ?3 ORDER BY key LIMIT +?2");
        let mut select = self.txn.db.prepare_cached(select)?;
        let mut bytes = 0;
        for lane in select.query_map(sql![self.id, limit; after], read_lane)? {
            let (key, lane) = lane?;
            bytes += size_of_val(&lane.ends[..]);
            paces.keys.push(KeyPace { key, hold: lane.hold, ends: lane.ends });
            if bytes >= MAX_BYTES {
                break;
            }
        }
        Ok(paces)
    }

    pub(super) fn list_schedules(
        &self,
        which: &WhichSchedules,
        limit: usize,
    ) -> Result<Vec<StoredSchedule>> {
        match which {
            WhichSchedules::Due => self.txn.all(
                "SELECT name, rule, job, next FROM schedules WHERE queue = ? AND next <= ?
                 ORDER BY next, name LIMIT +?",
                sql![self.id, self.now.millis(), limit],
                read_schedule,
            ),
            WhichSchedules::After(name) => self.txn.all(
                "SELECT name, rule, job, next FROM schedules WHERE queue = ?1 AND name > ?3
                 ORDER BY name LIMIT +?2",
                sql![self.id, limit; name],
                read_schedule,
            ),
        }
    }

    /// Counts the waiting jobs that are due by each of the first `horizons`. Only the jobs between
    /// a horizon's stored time and its new one are read.
    pub(super) fn count_due(&self, counts: &mut Counts, horizons: usize) -> Result<Vec<u64>> {
        let mut due_by = Vec::new();
        for (stored, horizon) in counts.due_by.iter_mut().zip(HORIZONS).take(horizons) {
            let [old_time, old_count] = *stored;
            let time = self.now.millis() + horizon;
            let between = "SELECT count(*) FROM jobs
                           WHERE queue = ? AND band IN (0, 1, 2, 3, 4, 5) AND at > ? AND at <= ?";
            let params = sql![self.id, old_time.min(time), old_time.max(time)];
            let passed = self.txn.value(between, params)?.unwrap_or(0);
            let count =
                if time > old_time { old_count + passed } else { old_count.saturating_sub(passed) };
            // With none passed the old time serves as well, and the count need write nothing.
            if passed > 0 {
                *stored = [time, count];
            }
            due_by.push(count);
        }
        Ok(due_by)
    }
}
