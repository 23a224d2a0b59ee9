//! Listing and counting.

use super::Engine;
use super::database::Lists;
use super::driver::{Driver, JobQuery};
use super::rows::{Band, JobRow, NEVER};
use crate::model::time::Millis;
use crate::store::{Cursor, Found, HORIZONS, JobRef, KeyPace, LaneSummary, Listed, MAX_BYTES};
use crate::store::{Paces, Section, Status, Tally};
use crate::{Error, Result};

impl<D: Driver + Lists> Engine<D> {
    pub(super) fn show(&mut self, wanted: &JobRef) -> Result<Found> {
        let job = self.find(wanted)?;
        let jobs = self.listed(Vec::from_iter(job), |job| job.place.at)?;
        Ok(Found { now: self.now.millis(), jobs, more: false })
    }

    pub(super) fn scan(&mut self, section: &Section, after: Cursor, limit: usize) -> Result<Found> {
        let jobs = self.jobs_of(section, after, limit)?;
        let order = match section {
            Section::Lane(_) => JobRow::turn,
            _ => |job: &JobRow| job.place.at,
        };
        let mut found = Found { now: self.now.millis(), ..Found::default() };
        let mut bytes = 0;
        for job in self.listed(jobs, order)? {
            bytes += job.record.payload.len();
            found.jobs.push(job);
            found.more = found.jobs.len() >= limit || bytes >= MAX_BYTES;
            if found.more {
                break;
            }
        }
        Ok(found)
    }

    fn jobs_of(&mut self, section: &Section, after: Cursor, limit: usize) -> Result<Vec<JobRow>> {
        let now = self.now.millis();
        let tables = self.flush()?;
        let mut in_bands = |bands: &[Band], after: Cursor, to: Millis| {
            let mut jobs = tables.jobs_in_bands(bands, after, to, limit)?;
            jobs.sort_by_key(|job| (job.place.at, job.place.rank));
            jobs.truncate(limit);
            Ok(jobs)
        };
        match *section {
            Section::Waiting => in_bands(&Band::WAITING, after, NEVER),
            Section::Ready => in_bands(&Band::WAITING, after, now),
            Section::Scheduled => in_bands(&Band::WAITING, after.max((now + 1, 0)), NEVER),
            Section::Claimable => in_bands(&Band::CLAIMABLE, after, now),
            Section::Successors => in_bands(&[Band::Successor], after, NEVER),
            Section::Running => in_bands(&[Band::Running], after, NEVER),
            Section::Ended(end, None) => in_bands(&[end.into()], after, NEVER),
            Section::Ended(end, Some(ref key)) => tables.ended_jobs_of(key, end, after, limit),
            Section::Lane(ref key) => tables.jobs_in_lane(key, after, limit),
        }
    }

    /// Gives the jobs their payloads and states. `order` is the time that their section is sorted by.
    fn listed(&mut self, jobs: Vec<JobRow>, order: fn(&JobRow) -> Millis) -> Result<Vec<Listed>> {
        let jobs = self.flush()?.with_payloads(jobs)?;
        let running = jobs.iter().filter(|job| job.is_running());
        self.prefetch_leases(running.map(|job| job.place.at).collect())?;
        let listed = |job: JobRow| Listed {
            status: self.status_of(&job),
            cursor: (order(&job), job.place.rank),
            record: job.record,
        };
        Ok(jobs.into_iter().map(listed).collect())
    }

    fn status_of(&self, job: &JobRow) -> Status {
        match job.place.band.end() {
            Some(end) => Status::Ended(end, job.place.at),
            None if job.is_running() => {
                let worker = self.leases.get(&job.place.at).map(|lease| lease.row.worker.clone());
                Status::Running { worker: worker.unwrap_or_default() }
            }
            None => Status::Waiting,
        }
    }

    pub(super) fn list_lanes(&mut self, from: &str, limit: usize) -> Result<Vec<LaneSummary>> {
        let lanes = self.flush()?.busy_lanes(from, limit)?;
        let firsts = lanes.iter().map(|(key, _)| JobQuery::FirstInLane(key.clone()));
        let firsts = self.load_jobs(firsts.collect())?;
        let mut summaries = Vec::new();
        for ((key, lane), mut first) in lanes.into_iter().zip(firsts) {
            let allowed_at = lane.allowed_at(self.rules());
            summaries.push(LaneSummary {
                key,
                jobs: lane.jobs,
                first: first.pop().ok_or_else(|| Error::damaged("key"))?.record.handle,
                running: lane.running > 0,
                throttled_until: Some(allowed_at).filter(|&at| at > self.now.millis()),
            });
        }
        Ok(summaries)
    }

    pub(super) fn list_paces(&mut self, after: &str, limit: usize) -> Result<Paces> {
        let tables = self.flush()?;
        let mut paces = Paces::default();
        if after.is_empty() {
            paces.starts = tables.starts()?.iter().map(|start| (start.at, start.count)).collect();
        }
        for (key, lane) in tables.lanes_after(after, limit)? {
            paces.keys.push(KeyPace { key, hold: lane.hold, ends: lane.ends });
        }
        Ok(paces)
    }

    pub(super) fn tally(&mut self, horizons: usize) -> Result<Tally> {
        self.flush()?;
        let throttled_until = self.throttled_until()?;
        let due_by = self.count_due(horizons)?;
        let counts = &self.queue.counts;
        let first_due = self.driver.first_time_in(&counts.occupied(&Band::WAITING))?;
        Ok(Tally {
            now: self.now.millis(),
            waiting: counts.waiting(),
            running: counts.of(Band::Running),
            dead: counts.of(Band::Dead),
            done: counts.of(Band::Done),
            due_by,
            first_due,
            throttled_until,
            paused: self.rules().paused,
            untidy: self.queue.tidy_at <= self.now.millis(),
        })
    }

    /// Counts the waiting jobs that are due by each of the first `horizons`. Only the jobs between
    /// a horizon's stored time and its new one are read.
    fn count_due(&mut self, horizons: usize) -> Result<Vec<u64>> {
        let times = HORIZONS.map(|horizon| self.now.millis() + horizon);
        let stored = &mut self.queue.counts.due_by;
        let span = |(&[old, _], time): (&[u64; 2], Millis)| [old.min(time), old.max(time)];
        let spans: Vec<_> = stored.iter().zip(times).take(horizons).map(span).collect();
        let passed = self.driver.count_waiting(&spans)?;

        let mut due_by = Vec::new();
        for ((stored, time), passed) in stored.iter_mut().zip(times).zip(passed) {
            let [old_time, old_count] = *stored;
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
