//! All that happens because time has passed.

use super::Engine;
use super::driver::{Driver, JobQuery, LaneQuery, LeaseQuery, Leased, Needs, StartQuery, Timer};
use super::exchange::take_successor;
use super::rows::{JobRow, Mark};
use crate::Result;
use crate::store::End;

/// The most of each kind that one call tidies, so that it never holds the queue for long.
const STEP: usize = 500;

/// The kinds of ended job that are kept only for a time.
const KEPT: [End; 2] = [End::Done, End::Spent];

impl<D: Driver> Engine<D> {
    /// Takes one step, if any is due. While more is left, `tidy_at` stays in the past.
    pub(crate) fn tidy(&mut self) -> Result<()> {
        let now = self.now.millis();
        if self.queue.promoted_at > now {
            // The clock has gone back, so heads are filed at a time that has not come.
            self.queue.promoted_at = now;
            self.review_lanes();
        }
        if self.queue.tidy_at > now {
            return self.advance_lanes();
        }
        self.queue.tidy_at = super::NEVER;
        self.save_leases();
        self.save_lanes()?;

        let mut loaded = self.load(self.needs_to_tidy())?;
        let mut expired = loaded.jobs.pop().unwrap_or_default();
        if !loaded.leases.is_empty() {
            self.recover(loaded.leases)?;
            // A job that has just come back may be past its expiry too.
            expired = self.load_expired()?;
        }
        self.bury_all(expired)?;
        self.trim_history(loaded.jobs.into_iter().flatten());
        self.trim_starts(loaded.starts.pop().flatten());
        self.reopen_lanes(loaded.keys)?;

        self.save_leases();
        self.save_lanes()?;
        self.plan_next_tidy()
    }

    /// Has every lane that holds jobs looked at again, a step at each call.
    pub(super) fn review_lanes(&mut self) {
        self.queue.review_after = Some(String::new());
        self.tidy_by(0);
    }

    fn needs_to_tidy(&self) -> Needs {
        let too_old = KEPT.map(|end| {
            let by = self.now.millis().saturating_sub(self.retention(end).unwrap_or(0));
            JobQuery::Ended { end, by, limit: STEP }
        });
        let review =
            self.queue.review_after.clone().map(|key| LaneQuery::After { key, limit: STEP });
        let gates = LaneQuery::GateOpen { limit: if self.is_frozen() { 0 } else { STEP } };
        Needs {
            leases: vec![LeaseQuery::Lapsed { limit: STEP }],
            jobs: too_old.into_iter().chain([JobQuery::Expired { limit: STEP }]).collect(),
            lanes: [gates].into_iter().chain(review).collect(),
            starts: vec![StartQuery::Last],
            ..Needs::default()
        }
    }

    fn recover(&mut self, lapsed: Vec<Leased>) -> Result<()> {
        for Leased { lease, jobs, mut successors } in lapsed {
            for job in jobs {
                let successor = take_successor(&mut successors, &job);
                self.lapse(job, successor)?;
            }
            if let Some(open) = self.leases.get_mut(&lease.serial) {
                for slot in &mut open.row.slots {
                    slot.mark = Mark::Closed;
                }
            }
        }
        Ok(())
    }

    fn load_expired(&mut self) -> Result<Vec<JobRow>> {
        Ok(self.load_jobs(vec![JobQuery::Expired { limit: STEP }])?.pop().unwrap_or_default())
    }

    fn bury_all(&mut self, expired: Vec<JobRow>) -> Result<()> {
        expired.into_iter().try_for_each(|job| self.bury_expired(job))
    }

    /// Buries expired jobs, which a send that finds the queue full cannot wait for.
    pub(super) fn make_room(&mut self) -> Result<()> {
        if self.has_made_room || self.queue.tidy_at > self.now.millis() {
            return Ok(());
        }
        self.has_made_room = true;
        let expired = self.load_expired()?;
        self.bury_all(expired)
    }

    fn trim_history(&mut self, too_old: impl Iterator<Item = JobRow>) {
        for job in too_old {
            self.delete(&job);
            let ended_at = job.place.at;
            match job.place.band.end() {
                // Its id may have to stay taken for longer.
                Some(End::Done) => self.retire(job, ended_at),
                _ => self.forget(&job),
            }
        }
    }

    /// `keys` has those whose gate has come, and then any that the review has reached.
    fn reopen_lanes(&mut self, keys: Vec<Vec<String>>) -> Result<()> {
        for key in &keys[0] {
            self.lane(key)?.row.gate = None;
        }
        for key in keys.iter().flatten() {
            self.lane(key)?.must_advance = true;
        }
        if let Some(reviewed) = keys.get(1) {
            self.queue.review_after = reviewed.get(STEP - 1).cloned();
        }
        Ok(())
    }

    fn plan_next_tidy(&mut self) -> Result<()> {
        if self.queue.review_after.is_some() {
            self.tidy_by(0);
        }
        let mut timers = vec![Timer::Deadline, Timer::Expiry, Timer::Gate];
        timers.extend(KEPT.map(Timer::Ended));
        let times = self.load(Needs { timers: timers.clone(), ..Needs::default() })?.timers;
        for (timer, time) in timers.into_iter().zip(times) {
            let Some(time) = time else { continue };
            match timer {
                Timer::Ended(end) => self.tidy_by(time + self.retention(end).unwrap_or(0)),
                Timer::Gate => self.tidy_by(time.max(self.frozen_until(None))),
                _ => self.tidy_by(time),
            }
        }
        Ok(())
    }
}
