//! A job's life. Each change takes the job out with `delist`, and then puts it where it belongs.

use super::Engine;
use super::driver::{Driver, Lookup};
use super::rows::{Band, JobRow, Place};
use crate::Result;
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::store::{End, Fate, JobRef, Verdict};

/// The unfinished jobs that have one id.
#[derive(Default)]
pub(super) struct Unfinished {
    pub job: Option<JobRow>,
    /// Only a running job has one.
    pub successor: Option<JobRow>,
}

impl<D: Driver> Engine<D> {
    /// Makes the job wait, in its lane if it has a key.
    pub(super) fn enlist(&mut self, job: JobRow) -> Result<()> {
        if let Some(expires) = job.record.expires {
            self.tidy_by(expires);
        }
        let due = job.record.due;
        let Some(key) = &job.record.key else {
            self.wake_by(due);
            let band = job.claim_band();
            self.insert(job, band, due);
            return Ok(());
        };
        let lane = self.lane(key)?;
        lane.row.jobs += 1;
        // A job that comes before the lane's head must replace it. The head is filed at or after
        // its turn, so this can be true needlessly, but is never false wrongly.
        let may_replace = |head: Place| (job.turn(), job.record.rank) < (head.at, head.rank);
        if lane.row.head.is_none_or(may_replace) {
            lane.must_advance = true;
        }
        self.insert(job, Band::Behind, due);
        Ok(())
    }

    /// Takes out a job that waits or runs.
    pub(super) fn delist(&mut self, job: &JobRow) -> Result<()> {
        if let Some(key) = &job.record.key {
            let lane = self.lane(key)?;
            lane.row.jobs = lane.row.jobs.saturating_sub(1);
            if job.is_running() {
                lane.row.running = lane.row.running.saturating_sub(1);
            }
            if lane.row.head == Some(job.place) {
                lane.row.head = None;
            }
            lane.must_advance = true;
        }
        self.delete(job);
        Ok(())
    }

    /// Tidying is done in bounded steps, so the job may have expired unnoticed. It then dies here.
    pub(super) fn unfinished(&mut self, handle: &Handle) -> Result<Unfinished> {
        let mut found = Unfinished::default();
        for job in self.look_up(handle, Lookup::Unfinished)? {
            if job.place.band == Band::Successor {
                found.successor = Some(job);
            } else if !job.is_running() && job.record.has_expired(self.now.millis()) {
                self.bury_expired(job)?;
            } else {
                found.job = Some(job);
            }
        }
        Ok(found)
    }

    /// The job at an address. For a bare id: the unfinished job, or else the last dead or done one.
    pub(crate) fn find(&mut self, wanted: &JobRef) -> Result<Option<JobRow>> {
        let Unfinished { job, successor } = self.unfinished(&wanted.handle)?;
        if let Some(serial) = wanted.serial {
            let ended = self.look_up(&wanted.handle, Lookup::EndedWith(serial))?;
            let shown = ended.into_iter().filter(|job| job.place.band != Band::Spent);
            let mut all = job.into_iter().chain(successor).chain(shown);
            return Ok(all.find(|job| job.record.serial == serial));
        }
        match job {
            Some(job) if job.record.cancelled => Ok(Some(successor.unwrap_or(job))),
            Some(job) => Ok(Some(job)),
            None => self.last_ended(&wanted.handle, &[End::Dead, End::Done]),
        }
    }

    /// The job that keeps this id taken for `dedupe_for`.
    pub(super) fn recently_done(&mut self, handle: &Handle) -> Result<Option<JobRow>> {
        let dedupe_for = self.rules().dedupe_for;
        if dedupe_for == 0 {
            return Ok(None);
        }
        let last = self.last_ended(handle, &[End::Done, End::Spent])?;
        Ok(last.filter(|job| job.place.at + dedupe_for > self.now.millis()))
    }

    pub(super) fn add_ended(&mut self, job: JobRow, end: End, at: Millis) {
        if let Some(kept_for) = self.retention(end) {
            self.tidy_by(at + kept_for);
        }
        self.insert(job, end.into(), at);
    }

    /// `None` for a dead job, which stays until someone removes it.
    pub(super) fn retention(&self, end: End) -> Option<Millis> {
        match end {
            End::Dead => None,
            End::Done => Some(self.rules().keep_done),
            End::Spent => Some(self.rules().dedupe_for),
        }
    }

    /// Keeps a job that was done `at` this time for as long as the queue wants it.
    pub(super) fn retire(&mut self, job: JobRow, at: Millis) {
        let now = self.now.millis();
        let has_chosen_id = matches!(job.record.handle, Handle::Chosen(_));
        if at + self.rules().keep_done > now {
            self.add_ended(job, End::Done, at);
        } else if has_chosen_id && at + self.rules().dedupe_for > now {
            self.add_ended(job, End::Spent, at);
        } else {
            self.forget(&job);
        }
    }

    /// A job that is done may leave no record. So the last job to have died with its id is marked,
    /// or a bulk retry would take that for the id's last word and undo the newer work.
    fn supersede_dead(&mut self, handle: &Handle) -> Result<()> {
        if !self.may_have_died(handle) {
            return Ok(());
        }
        if let Some(mut dead) = self.last_ended(handle, &[End::Dead])?
            && !dead.record.cancelled
        {
            self.delete(&dead);
            dead.record.cancelled = true;
            let died_at = dead.place.at;
            self.add_ended(dead, End::Dead, died_at);
        }
        Ok(())
    }

    /// Whether it is worth looking for a dead job with this id.
    pub(super) fn may_have_died(&self, handle: &Handle) -> bool {
        matches!(handle, Handle::Chosen(_)) && self.queue.counts.of(Band::Dead) > 0
    }

    pub(super) fn bury_expired(&mut self, mut job: JobRow) -> Result<()> {
        self.delist(&job)?;
        let at = job.record.expire(self.now);
        self.add_ended(job, End::Dead, at);
        Ok(())
    }

    /// Ends a running job's attempt as its worker says.
    pub(super) fn settle(
        &mut self,
        mut job: JobRow,
        successor: Option<JobRow>,
        verdict: &Verdict,
    ) -> Result<()> {
        if *verdict == Verdict::Done && !job.record.cancelled {
            // Before the delisting, which drops what was prefetched for this id.
            self.supersede_dead(&job.record.handle)?;
        }
        self.delist(&job)?;
        if verdict.follows_a_start() {
            self.count_attempt(&job)?;
        }
        let fate = job.record.settle(verdict, self.now);
        if let (Verdict::Hold { .. }, Some(key)) = (verdict, &job.record.key) {
            let lane = self.lane(key)?;
            lane.row.hold = lane.row.hold.max(job.record.due);
        }
        self.meet_fate(job, fate, successor)
    }

    /// Ends the attempt of a job whose lease ran out.
    pub(super) fn lapse(&mut self, mut job: JobRow, successor: Option<JobRow>) -> Result<()> {
        self.delist(&job)?;
        self.count_attempt(&job)?;
        let fate = job.record.lapse(self.now);
        self.meet_fate(job, fate, successor)
    }

    /// Counts an attempt against the limits of the job's key.
    fn count_attempt(&mut self, job: &JobRow) -> Result<()> {
        if let Some(key) = &job.record.key {
            self.lane(key)?.attempt_ended = true;
        }
        Ok(())
    }

    fn meet_fate(&mut self, job: JobRow, fate: Fate, successor: Option<JobRow>) -> Result<()> {
        match fate {
            _ if job.record.cancelled => self.forget(&job),
            Fate::Done => self.retire(job, self.now.millis()),
            Fate::Dead(at) => self.add_ended(job, End::Dead, at),
            // A successor takes the place of any retry.
            Fate::Waits if successor.is_some() => self.forget(&job),
            Fate::Waits => self.enlist(job)?,
        }
        if let Some(successor) = successor {
            self.delete(&successor);
            self.enlist(successor)?;
        }
        Ok(())
    }
}
