//! Taking in new jobs.

use super::Engine;
use super::driver::{Change, Driver, LaneQuery, Lookup, Needs};
use super::jobs::INLINE;
use super::life::Unfinished;
use super::rows::{Band, JobRow, Place};
use crate::model::id::Handle;
use crate::model::time::{Due, LATEST, Millis};
use crate::store::{Accepted, End, Outgoing, Record, epoch_of};
use crate::{Outcome, Result};

pub(crate) fn needs_to_admit(jobs: &[Outgoing]) -> Needs {
    let mut needs = Needs::default();
    for job in jobs {
        if let Some(handle) = &job.handle {
            let lookup = job.ended().map_or(Lookup::Unfinished, |(_, at)| Lookup::EndedAt(at));
            needs.lookups.push((handle.clone(), lookup));
        }
        if let Some(receipt) = job.receipt() {
            needs.lookups.push((receipt, Lookup::EndedAt(LATEST)));
        }
        needs.lanes.extend(job.key.clone().map(LaneQuery::Key));
    }
    needs
}

/// What a send asks for, beside its record.
#[derive(Clone, Copy)]
struct Request {
    has_id: bool,
    replace: bool,
    due: Due,
    expires: Option<Due>,
    /// It was accepted by another queue.
    is_carried_over: bool,
    needs_room: bool,
}

fn stored(outcome: Outcome, record: &Record) -> Accepted {
    Accepted::Stored { outcome, due: record.due, serial: record.serial }
}

impl<D: Driver> Engine<D> {
    /// Answers for each job. With `in_order` it stops after the first that it refuses.
    pub(crate) fn send(&mut self, jobs: Vec<Outgoing>, in_order: bool) -> Result<Vec<Accepted>> {
        if Outgoing::epoch(&jobs).is_some_and(|epoch| epoch != epoch_of(self.queue.version)) {
            return Ok(vec![Accepted::Undeclared; jobs.len()]);
        }
        if self.rules().dedupe_for > 0 {
            let handles = jobs.iter().filter_map(|job| job.handle.as_ref());
            let both = |handle: &Handle| {
                [End::Done, End::Spent].map(|end| (handle.clone(), Lookup::LastEnded(end)))
            };
            self.prefetch(handles.flat_map(both).collect())?;
        }
        self.changes.reserve(jobs.len());
        let mut answers = Vec::with_capacity(jobs.len());
        for job in jobs {
            let answer = match job.is_plain(INLINE) && !self.is_full() {
                true => self.admit_plain(job),
                false => self.admit_once(job)?,
            };
            answers.push(answer);
            if in_order && !matches!(answer, Accepted::Stored { .. }) {
                break;
            }
        }
        Ok(answers)
    }

    fn admit_plain(&mut self, job: Outgoing) -> Accepted {
        let due = self.resolve(job.due);
        let serial = self.next_serial();
        let place = Place { band: job.priority.into(), at: due, rank: serial };
        self.queue.counts.arrived(place);
        self.changes.push(Change::InsertPlain {
            place,
            headers: job.headers,
            payload: job.payload,
        });
        self.wake_by(due);
        Accepted::Stored { outcome: Outcome::Created, due, serial }
    }

    /// A job that asks for a receipt is admitted only if it has none yet.
    fn admit_once(&mut self, job: Outgoing) -> Result<Accepted> {
        let Some(handle) = job.receipt() else { return self.admit(job, true) };
        if let Some(receipt) = self.look_up(&handle, Lookup::EndedAt(LATEST))?.pop() {
            return Ok(stored(Outcome::Kept, &receipt.record));
        }
        let answer = self.admit(job, true)?;
        if let Accepted::Stored { due, .. } = answer {
            let serial = self.next_serial();
            let receipt = Record::plain(handle, serial, due, self.now.millis());
            self.add_ended(unfiled(receipt), End::Spent, LATEST);
        }
        Ok(answer)
    }

    pub(super) fn admit(&mut self, new: Outgoing, needs_room: bool) -> Result<Accepted> {
        let request = Request {
            has_id: new.handle.is_some(),
            replace: new.replace,
            due: new.due,
            expires: new.expires,
            is_carried_over: new.past.is_some(),
            // A queue can be over its capacity, and must still arrive whole when it is moved.
            needs_room: needs_room && new.past.is_none(),
        };
        let ended = new.ended();
        let job = unfiled(new.into_record(0, self.now.micros(), self.rules().delay));
        match ended {
            Some((end, at)) => self.admit_ended(job, request, end, at),
            None => self.admit_unfinished(job, request),
        }
    }

    /// Takes in the history of another queue. A record that is here already is not doubled.
    fn admit_ended(
        &mut self,
        mut job: JobRow,
        request: Request,
        end: End,
        at: Millis,
    ) -> Result<Accepted> {
        let is_same = |old: &JobRow| {
            let keys = old.record.idempotency_key.as_ref().zip(job.record.idempotency_key.as_ref());
            (old.place.band == Band::Dead) == (end == End::Dead)
                && old.record.sent_at == job.record.sent_at
                && keys.is_none_or(|(old, new)| old == new)
        };
        let mut ended_then = self.look_up(&job.record.handle, Lookup::EndedAt(at))?.into_iter();
        if let Some(old) = ended_then.find(is_same) {
            return Ok(stored(Outcome::Kept, &old.record));
        }
        self.stamp(&mut job, request);
        let answer = stored(Outcome::Created, &job.record);
        self.add_ended(job, end, at);
        Ok(answer)
    }

    fn admit_unfinished(&mut self, mut job: JobRow, request: Request) -> Result<Accepted> {
        let mut found = Unfinished::default();
        let mut owner = None;
        if request.has_id {
            found = self.unfinished(&job.record.handle)?;
            owner = self.owner_of_id(&job.record.handle, &found)?;
        }
        if let Some(owner) = &owner {
            if request.replace && found.job.is_some() && owner.record.key != job.record.key {
                return Ok(Accepted::OtherKey);
            }
            if !request.replace || self.is_unchanged(owner, &job.record, request)? {
                return Ok(stored(Outcome::Kept, &owner.record));
            }
        }
        // It arrives dead, so that a second import finds it among the dead and does not double it.
        if request.is_carried_over && owner.is_none() && job.record.has_expired(self.now.millis()) {
            let at = job.record.expire(self.now);
            return self.admit_ended(job, request, End::Dead, at);
        }
        // A job from another queue may have been put off past its expiry by a retry.
        if !request.is_carried_over && job.record.has_expired(job.record.due) {
            return Ok(Accepted::ExpiresFirst);
        }
        if request.needs_room
            && found.job.is_none()
            && let Some(refusal) = self.refusal(job.record.key.as_deref())?
        {
            return Ok(refusal);
        }

        self.stamp(&mut job, request);
        let outcome = if owner.is_some() { Outcome::Replaced } else { Outcome::Created };
        let answer = stored(outcome, &job.record);
        self.put_in_place_of(job, found)?;
        Ok(answer)
    }

    /// The job that has the id now. One that was cancelled while it ran has given it up.
    fn owner_of_id(&mut self, handle: &Handle, found: &Unfinished) -> Result<Option<JobRow>> {
        match (&found.job, &found.successor) {
            (_, Some(successor)) => Ok(Some(successor.clone())),
            (Some(job), None) if job.record.cancelled => Ok(None),
            (Some(job), None) => Ok(Some(job.clone())),
            (None, None) => self.recently_done(handle),
        }
    }

    /// Whether replacing `old` with `new` would change nothing.
    fn is_unchanged(&mut self, old: &JobRow, new: &Record, asked: Request) -> Result<bool> {
        let stored = &old.record;
        let is_same_time = match asked.due {
            _ if new.due == stored.due => true,
            // A time that was already past when it was first sent became the time of that send.
            Due::At(time) => time.max(stored.sent_at) == stored.due,
            _ => false,
        };
        let is_same_expiry = match asked.expires {
            // The job may be running or done by now, and its expiry past.
            Some(Due::At(time)) => stored.expires == Some(time),
            _ => new.expires == stored.expires,
        };
        Ok(is_same_time
            && is_same_expiry
            && new.priority == stored.priority
            && new.headers == stored.headers
            && self.payload_of(old)?.as_ref() == Some(&new.payload))
    }

    fn put_in_place_of(&mut self, job: JobRow, old: Unfinished) -> Result<()> {
        match old.job {
            None => self.enlist(job),
            Some(running) if running.is_running() => {
                if let Some(successor) = old.successor {
                    self.delete(&successor);
                    self.forget(&successor);
                }
                self.refile_running(running)?;
                let due = job.record.due;
                self.insert(job, Band::Successor, due);
                Ok(())
            }
            Some(waiting) => {
                self.delist(&waiting)?;
                self.forget(&waiting);
                self.enlist(job)
            }
        }
    }

    /// Gives an accepted job its serial, and its id if it has none.
    fn stamp(&mut self, job: &mut JobRow, request: Request) {
        let serial = self.next_serial();
        job.record.serial = serial;
        job.record.rank = serial;
        if !request.has_id {
            job.record.handle = Handle::Generated { due: job.record.due, serial };
        }
        self.set_payload_apart(job);
    }

    fn is_full(&self) -> bool {
        let capacity = self.rules().capacity;
        capacity > 0 && self.queue.counts.unfinished() >= capacity
    }

    /// Why there is no room for one more job, even once the expired ones are gone.
    fn refusal(&mut self, key: Option<&str>) -> Result<Option<Accepted>> {
        if self.lack_of_room(key)?.is_none() {
            return Ok(None);
        }
        self.make_room()?;
        self.lack_of_room(key)
    }

    fn lack_of_room(&mut self, key: Option<&str>) -> Result<Option<Accepted>> {
        let key_capacity = self.rules().key_capacity;
        Ok(match key {
            _ if self.is_full() => Some(Accepted::QueueFull),
            Some(key) if key_capacity > 0 && self.lane(key)?.row.jobs >= key_capacity => {
                Some(Accepted::KeyFull)
            }
            _ => None,
        })
    }
}

/// A job that has no row yet, and so no place that means anything.
fn unfiled(record: Record) -> JobRow {
    let place = Place { band: Band::Behind, at: 0, rank: 0 };
    JobRow { record, place, is_plain: false, payload_is_apart: false }
}
