//! Cancelling, moving, reviving and discarding.

use super::Engine;
use super::driver::{Driver, LaneQuery, Lookup, Needs};
use super::life::Unfinished;
use super::rows::{Band, JobRow, Place};
use crate::model::time::Millis;
use crate::store::{Act, Acted, ActedAll, Action, End, JobRef, Standing};
use crate::{JobState, Result};

const ENDS: [End; 3] = [End::Dead, End::Done, End::Spent];

pub(crate) fn needs_to_act(act: &Act) -> Needs {
    let mut needs = Needs::default();
    for job in &act.jobs {
        let mut need = |lookup| needs.lookups.push((job.handle.clone(), lookup));
        match act.action {
            Action::Cancel | Action::Move(_) => need(Lookup::Unfinished),
            Action::Discard => need(ended_lookup(job)),
            Action::Revive => {
                need(ended_lookup(job));
                need(Lookup::Unfinished);
                for end in ENDS {
                    need(Lookup::LastEnded(end));
                }
            }
        }
    }
    needs.lanes.extend(act.key.clone().map(LaneQuery::Key));
    needs
}

/// A bare id means the last job to have died with it.
fn ended_lookup(job: &JobRef) -> Lookup {
    match (job.ended, job.serial) {
        (Some((end, (at, rank))), _) => Lookup::At(Place { band: end.into(), at, rank }),
        (None, Some(serial)) => Lookup::EndedWith(serial),
        (None, None) => Lookup::LastEnded(End::Dead),
    }
}

impl<D: Driver> Engine<D> {
    pub(crate) fn act(&mut self, act: &Act) -> Result<ActedAll> {
        let must_wait = match act.freezing {
            Some(freezing) => self.set_freeze(freezing, act.key.as_deref())?,
            None => false,
        };
        self.tidy()?;
        if let Action::Cancel = act.action {
            self.prefetch_leases_of(&act.jobs)?;
        }
        let mut answers = Vec::with_capacity(act.jobs.len());
        for job in &act.jobs {
            answers.push(match act.action {
                Action::Cancel => self.cancel(job, act)?,
                Action::Move(due) => self.move_to(job, self.resolve(due), act)?,
                Action::Revive => self.revive(job)?,
                Action::Discard => self.discard(job)?,
            });
        }
        Ok(ActedAll { answers, now: self.now, last_serial: self.queue.last_serial, must_wait })
    }

    fn prefetch_leases_of(&mut self, jobs: &[JobRef]) -> Result<()> {
        let mut leases = Vec::new();
        for job in jobs {
            let found = self.look_up(&job.handle, Lookup::Unfinished)?;
            leases.extend(found.iter().filter(|job| job.is_running()).map(|job| job.place.at));
        }
        self.prefetch_leases(leases)
    }

    /// The unfinished jobs that are meant. A bulk action listed them earlier, and they may have
    /// changed since.
    fn select(&mut self, wanted: &JobRef, act: &Act) -> Result<Unfinished> {
        let found = self.unfinished(&wanted.handle)?;
        let now = self.now.millis();
        let is_meant = |job: &JobRow| {
            let state = match job.is_running() {
                true => JobState::Running,
                false if job.record.due > now => JobState::Scheduled,
                false => JobState::Ready,
            };
            wanted.serial.is_none_or(|serial| serial == job.record.serial)
                && act.state.is_none_or(|wanted| wanted == state)
                && (act.key.is_none() || act.key == job.record.key)
        };
        Ok(Unfinished {
            job: found.job.filter(is_meant),
            successor: found.successor.filter(is_meant),
        })
    }

    fn cancel(&mut self, wanted: &JobRef, act: &Act) -> Result<Acted> {
        let Unfinished { job, successor } = self.select(wanted, act)?;
        if let Some(successor) = &successor {
            self.delete(successor);
            self.forget(successor);
        }
        match (job, successor) {
            (Some(waiting), _) if !waiting.is_running() => {
                self.delist(&waiting)?;
                self.forget(&waiting);
                Ok(Acted::Done(waiting.record.due))
            }
            (Some(mut running), _) if !running.record.cancelled => {
                running.record.cancelled = true;
                self.refile_running(running)?;
                self.check = true;
                Ok(Acted::Stopped)
            }
            (_, Some(successor)) => Ok(Acted::Done(successor.record.due)),
            (Some(_), None) => Ok(Acted::Running),
            (None, None) => Ok(Acted::NotFound),
        }
    }

    fn move_to(&mut self, wanted: &JobRef, due: Millis, act: &Act) -> Result<Acted> {
        let found = self.select(wanted, act)?;
        let Some(mut job) = found.successor.or(found.job) else { return Ok(Acted::NotFound) };
        if job.is_running() {
            return Ok(Acted::Running);
        }
        if job.record.has_expired(due) {
            return Ok(Acted::ExpiresFirst);
        }
        if job.place.band == Band::Successor {
            self.delete(&job);
            self.set_due(&mut job, due);
            self.insert(job, Band::Successor, due);
            return Ok(Acted::Done(due));
        }
        self.delist(&job)?;
        self.set_due(&mut job, due);
        if let Some(key) = &job.record.key {
            self.lane(key)?.moved.push((job.record.rank, due));
        }
        self.enlist(job)?;
        Ok(Acted::Done(due))
    }

    /// The job goes behind those that are already due then, as if it were sent anew. So jobs that are
    /// moved one after another keep that order. One that waits for a retry keeps its place in front.
    fn set_due(&mut self, job: &mut JobRow, due: Millis) {
        job.record.due = due;
        if job.record.standing != Standing::Holding {
            job.record.standing = Standing::ByDue;
            job.record.rank = self.next_serial();
        }
    }

    fn revive(&mut self, wanted: &JobRef) -> Result<Acted> {
        // First, as it may bury a job that has expired, which is then the last to have died.
        let is_unfinished = self.unfinished(&wanted.handle)?.job.is_some();
        let Some(mut job) = self.ended(wanted)?.filter(|job| job.place.band == Band::Dead) else {
            return Ok(Acted::NotFound);
        };
        if is_unfinished {
            return Ok(Acted::Taken);
        }
        let died = (job.place.at, job.place.rank);
        let is_later = |other: JobRow| (other.place.at, other.place.rank) > died;
        if self.recently_done(&wanted.handle)?.is_some_and(is_later) {
            return Ok(Acted::Superseded);
        }
        // A bulk retry means the id's last word. An older record is revived only by its address.
        let is_bulk = wanted.ended.is_some();
        if is_bulk
            && (job.record.cancelled
                || self.last_ended(&wanted.handle, &ENDS)?.is_some_and(is_later))
        {
            return Ok(Acted::Superseded);
        }
        self.delete(&job);
        job.record.revive(self.now);
        job.record.rank = self.next_serial();
        self.enlist(job)?;
        Ok(Acted::Done(self.now.millis()))
    }

    fn discard(&mut self, wanted: &JobRef) -> Result<Acted> {
        // Only a purge, which lists them, removes the records that keep ids taken.
        let may_go = |job: &JobRow| wanted.ended.is_some() || job.place.band == Band::Dead;
        let Some(job) = self.ended(wanted)?.filter(may_go) else { return Ok(Acted::NotFound) };
        self.delete(&job);
        self.forget(&job);
        Ok(Acted::Done(job.record.due))
    }

    fn ended(&mut self, wanted: &JobRef) -> Result<Option<JobRow>> {
        Ok(self.look_up(&wanted.handle, ended_lookup(wanted))?.pop())
    }
}
