//! Cancelling, moving, reviving and discarding. The twin of `redis/lua/act.lua`.

use super::books::{Books, NEVER, sql};
use super::jobs::{Job, SUCCESSOR, select};
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Acted, Action, End, Target};

impl Books<'_> {
    pub(super) fn act(&mut self, action: Action, target: &Target) -> Result<Acted> {
        let live = self.find(&target.handle)?;
        match (action, live) {
            (Action::Cancel, Some(job)) => self.cancel(job),
            (Action::Move(due), Some(job)) => self.move_to(job, self.resolve(due)),
            (Action::Cancel | Action::Move(_), None) => Ok(Acted::NotFound),
            (Action::Revive, live) => {
                match self.ended(target)?.filter(|job| job.end() == Some(End::Dead)) {
                    None => Ok(Acted::NotFound),
                    Some(_) if live.is_some() => Ok(Acted::Taken),
                    Some(job) => self.revive(job),
                }
            }
            (Action::Discard, _) => {
                let Some(job) = self.ended(target)? else { return Ok(Acted::NotFound) };
                self.delete(job.place)?;
                self.forget(&job)?;
                Ok(Acted::Done(job.record.due))
            }
        }
    }

    fn cancel(&mut self, mut job: Job) -> Result<Acted> {
        if !job.is_running() {
            self.delist(&job)?;
            self.forget(&job)?;
            return Ok(Acted::Done(job.record.due));
        }
        let successor = self.take_successor(&job)?;
        successor.as_ref().map(|successor| self.forget(successor)).transpose()?;
        let was_cancelled = std::mem::replace(&mut job.cancelled, true);
        self.file_running(&job)?;
        self.check = true;
        Ok(successor
            .filter(|_| was_cancelled)
            .map_or(Acted::Running, |it| Acted::Done(it.record.due)))
    }

    fn move_to(&mut self, mut job: Job, due: Millis) -> Result<Acted> {
        if job.is_running() {
            let Some(mut successor) = self.take_successor(&job)? else { return Ok(Acted::Running) };
            successor.record.due = due;
            self.insert(&mut successor, SUCCESSOR, due)?;
        } else {
            self.delist(&job)?;
            job.record.due = due;
            self.enlist(&mut job)?;
        }
        Ok(Acted::Done(due))
    }

    fn revive(&mut self, mut job: Job) -> Result<Acted> {
        self.delete(job.place)?;
        let record = &mut job.record;
        (record.due, record.expires, record.attempts, record.lapses) = (self.now, None, 0, 0);
        self.enlist(&mut job)?;
        Ok(Acted::Done(self.now))
    }

    fn ended(&self, target: &Target) -> Result<Option<Job>> {
        let Some(serial) = target.serial else {
            return self.job_in(&target.handle, End::Dead as u64, NEVER);
        };
        let select = select!(
            "INDEXED BY by_handle WHERE queue = ?1 AND handle = ?3 AND band IN (6, 7, 8) AND serial = ?2"
        );
        self.first(select, sql![self.id, serial; target.handle.to_bytes()], Job::read)
    }
}
