//! Finding and listing. The twin of `redis/lua/scan.lua`.

use super::books::{Books, NEVER, sql};
use super::jobs::{Job, RUNNING, SUCCESSOR, SUSPECT, select};
use crate::model::id::Handle;
use crate::store::{Cursor, End, Found, Lane, Listed, MAX_BYTES, START, Section, Status};
use crate::{Error, Result};

impl Books<'_> {
    pub(super) fn get(&mut self, handle: &Handle) -> Result<Found> {
        let job = match self.find(handle)? {
            Some(job) if job.cancelled => self.successor(&job)?.or(Some(job)),
            Some(job) => Some(job),
            None => {
                let last = |end| self.job_in(handle, end as u64, NEVER);
                let ended = last(End::Dead)?.into_iter().chain(last(End::Done)?);
                ended.max_by_key(|job| (job.place.at, job.place.serial))
            }
        };
        self.found(job.into_iter().collect(), false, usize::MAX)
    }

    pub(super) fn scan(&self, section: &Section, after: Cursor, limit: usize) -> Result<Found> {
        let (bands, after, to) = match *section {
            Section::Lane(ref key) => {
                return self.found(self.lane_front(key, after, limit)?, true, limit);
            }
            Section::Ended(end, Some(ref key)) => {
                let select = select!(
                    "INDEXED BY ended_by_key WHERE queue = ?1 AND key = ?6 AND turn IS NULL ",
                    "AND band = ?2 AND (at, serial) > (?3, ?4) ORDER BY at, serial LIMIT +?5"
                );
                let params = sql![self.id, end, after.0, after.1, limit; key];
                return self.found(self.all(select, params, Job::read)?, false, limit);
            }
            Section::Waiting => (SUSPECT..=SUCCESSOR, after, NEVER),
            Section::Ready => (SUSPECT..=SUCCESSOR, after, self.now),
            Section::Scheduled => (SUSPECT..=SUCCESSOR, after.max((self.now + 1, 0)), NEVER),
            Section::Running => (RUNNING..=RUNNING, after, NEVER),
            Section::Ended(end, None) => (end as u64..=end as u64, after, NEVER),
        };
        let select = select!(
            "WHERE queue = ? AND band = ? AND (at, serial) > (?, ?) AND at <= ? ",
            "ORDER BY at, serial LIMIT +?"
        );
        let mut jobs = Vec::new();
        for band in bands.filter(|&band| self.totals.counts.of(band) > 0) {
            jobs.extend(self.all(
                select,
                sql![self.id, band, after.0, after.1, to, limit],
                Job::read,
            )?);
        }
        jobs.sort_by_key(|job| (job.place.at, job.place.serial));
        self.found(jobs, false, limit)
    }

    fn found(&self, jobs: Vec<Job>, by_turn: bool, limit: usize) -> Result<Found> {
        let (mut found, mut bytes) = (Found { now: self.now, ..Found::default() }, 0);
        for job in jobs {
            let status = match job.end() {
                Some(end) => Status::Ended(end, job.place.at),
                None if job.is_running() => {
                    let select = "SELECT worker FROM leases WHERE queue = ? AND serial = ?";
                    let worker =
                        self.first(select, sql![self.id, job.place.at], |row| row.get(0))?;
                    Status::Running { worker: worker.unwrap_or_default() }
                }
                None => Status::Waiting,
            };
            let cursor = (if by_turn { job.turn() } else { job.place.at }, job.place.serial);
            let record = self.whole(job)?;
            bytes += record.payload.len();
            found.jobs.push(Listed { record, status, cursor });
            found.more = found.jobs.len() >= limit || bytes >= MAX_BYTES;
            if found.more {
                break;
            }
        }
        Ok(found)
    }

    pub(super) fn list_lanes(&self, from: &str, limit: usize) -> Result<Vec<Lane>> {
        let select = "SELECT key FROM lanes WHERE queue = ?1 AND key >= ?3 AND jobs > 0 ORDER BY key LIMIT +?2";
        let lane = |key: String| {
            let lane = self.load_lane(&key)?;
            let first =
                self.lane_front(&key, START, 1)?.pop().ok_or_else(|| Error::damaged("key"))?;
            Ok(Lane {
                key,
                jobs: lane.jobs,
                first: first.record.handle,
                running: lane.running > 0,
                throttled_until: Some(lane.times(&self.rules).0)
                    .filter(|&allowed| allowed > self.now),
            })
        };
        self.all(select, sql![self.id, limit; from], |row| row.get(0))?
            .into_iter()
            .map(lane)
            .collect()
    }
}
