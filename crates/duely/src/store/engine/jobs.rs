//! Reading and writing job rows, with the counts kept in step.

use super::Engine;
use super::driver::{Change, Driver, JobQuery, Lookup, Needs};
use super::rows::{Band, JobRow, Place};
use crate::Result;
use crate::model::id::Handle;
use crate::store::End;
use bytes::Bytes;
use std::collections::HashMap;

/// The largest payload that stays in its job's row. A larger one would be copied at every move.
pub(super) const INLINE: usize = 700;

/// What was loaded for each handle. A change to any of its jobs drops the entry, and a later
/// look-up then loads it again.
#[derive(Default)]
pub(super) struct Lookups(HashMap<Handle, Vec<(Lookup, Vec<JobRow>)>>);

impl Lookups {
    fn get(&self, handle: &Handle, lookup: Lookup) -> Option<&[JobRow]> {
        let known = self.0.get(handle)?.iter().find(|(asked, _)| *asked == lookup);
        known.map(|(_, jobs)| jobs.as_slice())
    }

    fn forget(&mut self, handle: &Handle) {
        // Most calls look nothing up, and should not pay for a hash.
        if !self.0.is_empty() {
            self.0.remove(handle);
        }
    }
}

impl<D: Driver> Engine<D> {
    pub(super) fn remember_lookups(
        &mut self,
        asked: Vec<(Handle, Lookup)>,
        found: Vec<Vec<JobRow>>,
    ) {
        for ((handle, lookup), jobs) in asked.into_iter().zip(found) {
            self.lookups.0.entry(handle).or_default().push((lookup, jobs));
        }
    }

    /// Loads in one round those of the look-ups that are not known yet.
    pub(super) fn prefetch(&mut self, mut lookups: Vec<(Handle, Lookup)>) -> Result<()> {
        lookups.retain(|(handle, lookup)| {
            self.may_find(*lookup) && self.lookups.get(handle, *lookup).is_none()
        });
        self.load(Needs { lookups, ..Needs::default() })?;
        Ok(())
    }

    fn may_find(&self, lookup: Lookup) -> bool {
        match lookup {
            Lookup::LastEnded(end) => self.queue.counts.of(end.into()) > 0,
            _ => true,
        }
    }

    pub(super) fn look_up(&mut self, handle: &Handle, lookup: Lookup) -> Result<Vec<JobRow>> {
        if let Some(jobs) = self.lookups.get(handle, lookup) {
            return Ok(jobs.to_vec());
        }
        self.prefetch(vec![(handle.clone(), lookup)])?;
        Ok(self.lookups.get(handle, lookup).unwrap_or_default().to_vec())
    }

    /// The last job with this handle to have ended in one of these ways.
    pub(super) fn last_ended(&mut self, handle: &Handle, ends: &[End]) -> Result<Option<JobRow>> {
        let mut jobs = Vec::new();
        for &end in ends {
            jobs.extend(self.look_up(handle, Lookup::LastEnded(end))?);
        }
        Ok(jobs.into_iter().max_by_key(|job| (job.place.at, job.place.rank)))
    }

    pub(super) fn load_jobs(&mut self, jobs: Vec<JobQuery>) -> Result<Vec<Vec<JobRow>>> {
        Ok(self.load(Needs { jobs, ..Needs::default() })?.jobs)
    }

    /// `None` if it should lie apart, and is missing.
    pub(super) fn payload_of(&mut self, job: &JobRow) -> Result<Option<Bytes>> {
        if !job.payload_is_apart {
            return Ok(Some(job.record.payload.clone()));
        }
        let needs = Needs { payloads: vec![job.record.serial], ..Needs::default() };
        Ok(self.load(needs)?.payloads.pop().flatten())
    }

    pub(super) fn insert(&mut self, mut job: JobRow, band: Band, at: u64) {
        job.place = Place { band, at, rank: job.record.rank };
        job.is_plain = false;
        self.queue.counts.arrived(job.place);
        self.lookups.forget(&job.record.handle);
        self.changes.push(Change::Insert(Box::new(job)));
    }

    /// Deletes the job's row. A payload that lies apart stays, for the row that will replace it.
    pub(super) fn delete(&mut self, job: &JobRow) {
        self.lookups.forget(&job.record.handle);
        self.delete_at(job.place);
    }

    pub(super) fn delete_at(&mut self, place: Place) {
        self.queue.counts.left(place);
        self.changes.push(Change::Delete(place));
    }

    /// Moves a row that is otherwise unchanged.
    pub(super) fn move_row(&mut self, job: &JobRow, band: Band, at: u64) -> Place {
        let to = Place { band, at, rank: job.place.rank };
        self.queue.counts.left(job.place);
        self.queue.counts.arrived(to);
        self.lookups.forget(&job.record.handle);
        self.changes.push(Change::Move { from: job.place, to });
        to
    }

    pub(super) fn set_payload_apart(&mut self, job: &mut JobRow) {
        job.payload_is_apart = job.record.payload.len() > INLINE;
        if job.payload_is_apart {
            let payload = std::mem::take(&mut job.record.payload);
            self.changes.push(Change::PutPayload { serial: job.record.serial, payload });
        }
    }

    /// Removes what is left of a job whose row is gone for good.
    pub(super) fn forget(&mut self, job: &JobRow) {
        if job.payload_is_apart {
            self.changes.push(Change::DeletePayload { serial: job.record.serial });
        }
    }
}
