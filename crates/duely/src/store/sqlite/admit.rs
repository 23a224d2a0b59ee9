//! Taking in new jobs. The twin of `redis/lua/admit.lua`.

use super::books::{Books, NEVER, sql};
use super::jobs::{INLINE, Job, Place, SUCCESSOR};
use crate::model::id::Handle;
use crate::store::{Accepted, Due, End, Outgoing};
use crate::{Outcome, Result};

fn stored(outcome: Outcome, job: &Job) -> Accepted {
    Accepted::Stored { outcome, due: job.record.due, serial: job.record.serial }
}

impl Books<'_> {
    pub(super) fn admit_all(
        &mut self,
        jobs: Vec<Outgoing>,
        in_order: bool,
        always_room: bool,
    ) -> Result<Vec<Accepted>> {
        let mut answers = Vec::with_capacity(jobs.len());
        let mut insert_plain = self.txn.db.prepare_cached(
            "INSERT INTO jobs (queue, band, at, serial, due, sent_at, priority, headers, payload)
             VALUES (?1, ?2, ?3, ?4, ?3, ?5, ?2, ?6, ?7)",
        )?;
        for job in jobs {
            let answer = if job.is_plain(INLINE) && self.refusal(None)?.is_none() {
                let place = Place {
                    band: job.priority as u64,
                    at: self.resolve(job.due),
                    serial: self.next_serial(),
                };
                let Place { band, at, serial } = place;
                insert_plain.execute(
                    sql![self.id, band, at, serial, self.now; &job.headers[..], &job.payload[..]],
                )?;
                self.totals.counts.add(place, 1);
                self.wake(at);
                Accepted::Stored { outcome: Outcome::Created, due: at, serial }
            } else {
                self.admit(job, always_room)?
            };
            answers.push(answer);
            if in_order && !matches!(answer, Accepted::Stored { .. }) {
                break;
            }
        }
        Ok(answers)
    }

    fn admit(&mut self, new: Outgoing, always_room: bool) -> Result<Accepted> {
        let (named, replace, asked) = (new.handle.is_some(), new.replace, new.due);
        let ended = new.past.as_ref().and_then(|past| past.ended);
        let mut job = self.draft(new);
        if let Some((end, at)) = ended {
            let old = self.job_in(&job.record.handle, end as u64, at)?;
            if let Some(old) =
                old.filter(|old| (old.place.at, old.record.sent_at) == (at, job.record.sent_at))
            {
                return Ok(stored(Outcome::Kept, &old));
            }
            self.stamp(&mut job, named)?;
            self.add_ended(&mut job, end, at)?;
            return Ok(stored(Outcome::Created, &job));
        }

        let found = if named { self.find(&job.record.handle)? } else { None };
        let owner = match &found {
            Some(found) => {
                self.successor(found)?.or_else(|| (!found.cancelled).then(|| found.clone()))
            }
            None if named => self.recently_done(&job.record.handle)?,
            None => None,
        };
        if let Some(owner) = &owner {
            if replace && found.is_some() && owner.record.key != job.record.key {
                return Ok(Accepted::OtherKey);
            }
            // A time that was already past when it was first sent became the time of that send.
            let same_time = job.record.due == owner.record.due
                || matches!(asked, Due::At(time) if time.max(owner.record.sent_at) == owner.record.due);
            if !replace || (same_time && self.whole(owner.clone())?.payload == job.record.payload) {
                return Ok(stored(Outcome::Kept, owner));
            }
        }
        let key = job.record.key.as_deref();
        if found.is_none() && !always_room && self.refusal(key)?.is_some() {
            if !std::mem::replace(&mut self.has_expired, true) {
                self.expire()?;
            }
            if let Some(refusal) = self.refusal(key)? {
                return Ok(refusal);
            }
        }

        self.stamp(&mut job, named)?;
        match found {
            Some(running) if running.is_running() => {
                self.take_successor(&running)?.map(|old| self.forget(&old)).transpose()?;
                self.file_running(&running)?;
                let due = job.record.due;
                self.insert(&mut job, SUCCESSOR, due)?;
            }
            Some(old) => {
                self.delist(&old)?;
                self.forget(&old)?;
                self.enlist(&mut job)?;
            }
            None => self.enlist(&mut job)?,
        }
        Ok(stored(if owner.is_some() { Outcome::Replaced } else { Outcome::Created }, &job))
    }

    /// The job as it would be stored, but for its serial.
    fn draft(&self, new: Outgoing) -> Job {
        let record = new.into_record(0, self.txn.now, self.rules.delay);
        Job {
            holds: record.attempts > 0,
            record,
            place: Place::default(),
            apart: false,
            cancelled: false,
        }
    }

    fn stamp(&mut self, job: &mut Job, named: bool) -> Result<()> {
        job.record.serial = self.next_serial();
        if !named {
            job.record.handle =
                Handle::Generated { due: job.record.due, serial: job.record.serial };
        }
        self.set_payload_apart(job)
    }

    fn refusal(&mut self, key: Option<&str>) -> Result<Option<Accepted>> {
        let (capacity, key_capacity) = (self.rules.capacity, self.rules.key_capacity);
        Ok(match key {
            _ if capacity > 0 && self.totals.counts.unfinished() >= capacity => {
                Some(Accepted::QueueFull)
            }
            Some(key) if key_capacity > 0 && self.lane(key)?.jobs >= key_capacity => {
                Some(Accepted::KeyFull)
            }
            _ => None,
        })
    }

    fn recently_done(&self, handle: &Handle) -> Result<Option<Job>> {
        if self.rules.dedupe_for == 0 {
            return Ok(None);
        }
        let last = |end| self.job_in(handle, end as u64, NEVER);
        let job = last(End::Done)?.or(last(End::Spent)?);
        Ok(job.filter(|job| job.place.at + self.rules.dedupe_for > self.now))
    }
}
