//! Listing and counting, and the consumers' reports.

use super::columns::{read_job, read_lane, read_schedule, read_start, select_jobs, select_lanes};
use super::driver::Tables;
use super::sql::sql;
use crate::Result;
use crate::model::time::Millis;
use crate::store::engine::{Band, JobRow, LaneRow, Lists, Start};
use crate::store::{Cursor, End, MAX_BYTES, StoredSchedule, WhichSchedules};

impl Lists for Tables<'_> {
    fn jobs_in_bands(
        &mut self,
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
        Ok(jobs)
    }

    fn jobs_in_lane(&mut self, key: &str, after: Cursor, limit: usize) -> Result<Vec<JobRow>> {
        self.lane_jobs(key, after, limit)
    }

    fn ended_jobs_of(
        &mut self,
        key: &str,
        end: End,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<JobRow>> {
        let select = select_jobs!(
            "INDEXED BY ended_by_key WHERE queue = ?1 AND key = ?6 AND turn IS NULL ",
            "AND band = ?2 AND (at, rank) > (?3, ?4) ORDER BY at, rank LIMIT +?5"
        );
        self.txn.all(select, sql![self.id, end, after.0, after.1, limit; key], read_job)
    }

    fn with_payloads(&mut self, jobs: Vec<JobRow>) -> Result<Vec<JobRow>> {
        let mut whole = Vec::new();
        let mut bytes = 0;
        for job in jobs {
            if bytes >= MAX_BYTES {
                break;
            }
            let job = self.with_payload(job)?;
            bytes += job.record.payload.len();
            whole.push(job);
        }
        Ok(whole)
    }

    fn busy_lanes(&mut self, from: &str, limit: usize) -> Result<Vec<(String, LaneRow)>> {
        let select =
            select_lanes!("WHERE queue = ?1 AND key >= ?3 AND jobs > 0 ORDER BY key LIMIT +?2");
        self.txn.all(select, sql![self.id, limit; from], read_lane)
    }

    fn lanes_after(&mut self, after: &str, limit: usize) -> Result<Vec<(String, LaneRow)>> {
        let select = select_lanes!("WHERE queue = ?1 AND key > ?3 ORDER BY key LIMIT +?2");
        let mut select = self.txn.db.prepare_cached(select)?;
        let mut lanes = Vec::new();
        let mut bytes = 0;
        for lane in select.query_map(sql![self.id, limit; after], read_lane)? {
            let (key, lane) = lane?;
            bytes += size_of_val(&lane.ends[..]);
            lanes.push((key, lane));
            if bytes >= MAX_BYTES {
                break;
            }
        }
        Ok(lanes)
    }

    fn starts(&mut self) -> Result<Vec<Start>> {
        let select = "SELECT at, earlier, count FROM starts WHERE queue = ? ORDER BY at, earlier";
        self.txn.all(select, [self.id], read_start)
    }

    fn schedules(&mut self, which: &WhichSchedules, limit: usize) -> Result<Vec<StoredSchedule>> {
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

    fn count_waiting(&mut self, spans: &[[Millis; 2]]) -> Result<Vec<u64>> {
        let select = "SELECT count(*) FROM jobs
                      WHERE queue = ? AND band IN (0, 1, 2, 3, 4, 5) AND at > ? AND at <= ?";
        let mut counts = Vec::new();
        for &[from, to] in spans {
            counts.push(self.txn.value(select, sql![self.id, from, to])?.unwrap_or(0));
        }
        Ok(counts)
    }

    fn first_time_in(&mut self, bands: &[Band]) -> Result<Option<Millis>> {
        let mut times = Vec::new();
        for &band in bands {
            times.extend(self.first_time(band)?);
        }
        Ok(times.into_iter().min())
    }

    fn put_report(&mut self, worker: &str, report: String, stale: Millis) -> Result<()> {
        let insert = "REPLACE INTO reports (queue, at, worker, report) VALUES (?, ?, ?, ?)";
        self.txn.execute(insert, sql![self.id, self.now.millis(); worker, report])?;
        self.txn
            .execute("DELETE FROM reports WHERE queue = ? AND at <= ?", sql![self.id, stale])?;
        Ok(())
    }

    fn reports(&mut self, limit: usize) -> Result<Vec<String>> {
        let select = "SELECT report FROM reports WHERE queue = ? ORDER BY at DESC LIMIT +?";
        self.txn.all(select, sql![self.id, limit], |row| row.get(0))
    }
}
