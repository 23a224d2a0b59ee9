//! A job's life. Each change takes the job out with `delist`, and then puts it where it belongs.
//! The twin of `redis/lua/life.lua`.

use super::books::{Books, NEVER, sql};
use super::jobs::{BEHIND, Job, Place, RUNNING, SUCCESSOR, select};
use crate::Result;
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::store::{Due, End, LAPSED, MAX_LAPSES, Verdict};

impl Books<'_> {
    pub(super) fn enlist(&mut self, job: &mut Job) -> Result<()> {
        job.record.expires.inspect(|&expires| self.tidy_by(expires));
        let Some(key) = &job.record.key else {
            self.wake(job.record.due);
            return self.insert(job, job.band(), job.record.due);
        };
        let lane = self.lane(key)?;
        lane.jobs += 1;
        // Whether it may come before the head, whose place is no earlier than its turn.
        let leads = |head: Place| (job.turn(), job.record.serial) < (head.at, head.serial);
        lane.moved |= lane.head.is_none_or(leads);
        self.insert(job, BEHIND, job.record.due)
    }

    pub(super) fn delist(&mut self, job: &Job) -> Result<()> {
        if let Some(key) = &job.record.key {
            let lane = self.lane(key)?;
            lane.jobs = lane.jobs.saturating_sub(1);
            lane.running = lane.running.saturating_sub(job.is_running().into());
            lane.head.take_if(|head| *head == job.place);
            lane.moved = true;
        }
        self.delete(job.place)
    }

    /// The unfinished job with this handle.
    pub(super) fn find(&mut self, handle: &Handle) -> Result<Option<Job>> {
        let filed = select!(
            "INDEXED BY by_handle WHERE queue = ? AND handle = ? AND band IN (0, 1, 2, 3, 4, 9)"
        );
        let mut job = self.first(filed, sql![self.id; handle.to_bytes()], Job::read)?;
        if let (None, &Handle::Generated { due, serial }) = (&job, handle) {
            let waiting = select!(
                "WHERE queue = ?1 AND band IN (1, 2, 3) AND at = ?2 AND serial = ?3 AND handle IS NULL"
            );
            let running = select!(
                "WHERE queue = ?1 AND band = 9 AND at IN (SELECT serial FROM leases WHERE queue = ?1) ",
                "AND serial = ?3 AND due = ?2 AND handle IS NULL"
            );
            for plain in [waiting, running] {
                if job.is_none() {
                    job = self.first(plain, sql![self.id, due, serial], Job::read)?;
                }
            }
        }
        let expired = |job: &mut Job| {
            !job.is_running() && job.record.expires.is_some_and(|at| at <= self.now)
        };
        if let Some(expired) = job.take_if(expired) {
            self.delist(&expired)?;
            self.bury_expired(expired)?;
        }
        Ok(job)
    }

    pub(super) fn successor(&self, job: &Job) -> Result<Option<Job>> {
        self.job_in(&job.record.handle, SUCCESSOR, NEVER)
    }

    pub(super) fn take_successor(&mut self, job: &Job) -> Result<Option<Job>> {
        let successor = self.successor(job)?;
        successor.as_ref().map(|successor| self.delete(successor.place)).transpose()?;
        Ok(successor)
    }

    /// Gives a running job its handle, so that settling it looks at more than its place.
    pub(super) fn file_running(&self, job: &Job) -> Result<()> {
        let update = "UPDATE jobs SET handle = ?6, cancelled = ?5
                      WHERE queue = ?1 AND band = ?2 AND at = ?3 AND serial = ?4";
        let handle = job.record.handle.to_bytes();
        self.execute(
            update,
            sql![self.id, RUNNING, job.place.at, job.place.serial, job.cancelled; handle],
        )
        .map(drop)
    }

    pub(super) fn add_ended(&mut self, job: &mut Job, end: End, at: Millis) -> Result<()> {
        if end != End::Dead {
            self.tidy_by(at + self.retention(end));
        }
        self.insert(job, end as u64, at)
    }

    pub(super) fn retention(&self, end: End) -> Millis {
        if end == End::Done { self.rules.keep_done } else { self.rules.dedupe_for }
    }

    /// Keeps a job that was done `at` this time for as long as the queue wants it.
    pub(super) fn retire(&mut self, mut job: Job, at: Millis) -> Result<()> {
        if at + self.rules.keep_done > self.now {
            self.add_ended(&mut job, End::Done, at)
        } else if at + self.rules.dedupe_for > self.now
            && matches!(job.record.handle, Handle::Chosen(_))
        {
            self.add_ended(&mut job, End::Spent, at)
        } else {
            self.forget(&job)
        }
    }

    pub(super) fn bury_expired(&mut self, mut job: Job) -> Result<()> {
        let at = job.record.expires.unwrap_or(self.now);
        job.record.note_error(at, "expired");
        self.add_ended(&mut job, End::Dead, at)
    }

    /// `None` stands for a lease that lapsed.
    pub(super) fn settle(&mut self, mut job: Job, verdict: Option<&Verdict>) -> Result<()> {
        use Verdict::*;
        self.delist(&job)?;
        let successor = self.take_successor(&job)?;
        let again_at = match verdict {
            Some(Retry { wait, .. } | Snooze { wait, .. } | Hold { wait, .. }) => {
                Some(self.resolve(Due::After(*wait)))
            }
            _ => None,
        };
        let ran = !matches!(verdict, Some(Release { started: false } | Assign { .. } | Expired));
        if let Some(key) = job.record.key.as_ref().filter(|_| ran) {
            let lane = self.lane(key)?;
            lane.ran = true;
            if let (Some(Hold { .. }), Some(until)) = (verdict, again_at) {
                lane.hold = lane.hold.max(until);
            }
        }
        if let Some(Done | Retry { .. } | Dead { .. }) = verdict {
            job.record.attempts = job.record.attempts.saturating_add(1);
        }
        if let Some(due) = again_at {
            (job.record.due, job.record.lapses) = (due, 0);
            job.holds = !matches!(verdict, Some(Snooze { .. }));
        }
        match verdict {
            Some(Retry { error, .. } | Dead { error }) => job.record.note_error(self.now, error),
            Some(Snooze { reason, .. } | Hold { reason, .. }) if !reason.is_empty() => {
                job.record.note_error(self.now, reason)
            }
            Some(Assign { key }) => (job.record.key, job.holds) = (Some(key.clone()), false),
            Some(_) => {}
            None => {
                job.record.note_error(self.now, LAPSED);
                (job.record.lapses, job.holds) = (job.record.lapses + 1, true);
            }
        }

        match verdict {
            _ if job.cancelled => self.forget(&job)?,
            Some(Done) => self.retire(job, self.now)?,
            Some(Expired) => self.bury_expired(job)?,
            Some(Dead { .. }) => self.add_ended(&mut job, End::Dead, self.now)?,
            _ if job.record.lapses >= MAX_LAPSES => {
                self.add_ended(&mut job, End::Dead, self.now)?
            }
            _ if successor.is_some() => self.forget(&job)?,
            _ => self.enlist(&mut job)?,
        }
        successor.map_or(Ok(()), |mut successor| self.enlist(&mut successor))
    }
}
