//! Settling and renewing, and the order of an exchange.

use super::Engine;
use super::driver::{Driver, JobQuery, LeaseQuery, Lookup, Needs};
use super::rows::{JobRow, Mark, NEVER, Place};
use crate::store::{End, Exchange, Exchanged, Stored, Token, Verdict};
use crate::{Error, Result};
use std::collections::{BTreeMap, HashMap};

pub(crate) fn needs_to_exchange(request: &Exchange) -> Needs {
    let mut slots = BTreeMap::<u64, (Vec<u16>, Vec<u16>)>::new();
    for (token, verdict) in &request.settle {
        let (done, others) = slots.entry(token.lease).or_default();
        match verdict {
            Verdict::Done => done.push(token.slot),
            _ => others.push(token.slot),
        }
    }
    for &lease in &request.renew {
        slots.entry(lease).or_default();
    }
    let leases =
        slots.into_iter().map(|(lease, (done, others))| LeaseQuery::Slots { lease, done, others });
    Needs { leases: leases.collect(), ..Needs::default() }
}

pub(super) fn take_successor(successors: &mut Vec<JobRow>, job: &JobRow) -> Option<JobRow> {
    let index = successors.iter().position(|it| it.record.handle == job.record.handle)?;
    Some(successors.swap_remove(index))
}

impl<D: Driver> Engine<D> {
    /// The engine must have been opened with [`needs_to_exchange`].
    pub(crate) fn exchange(&mut self, mut request: Exchange) -> Result<Exchanged> {
        let mut reply = Exchanged { now: self.now.micros(), ..Exchanged::default() };
        request.settle.sort_by_key(|(token, _)| token.lease);
        reply.stale = self.settle_all(&request.settle)?;
        reply.renewed =
            request.renew.iter().map(|&lease| self.renew(lease, request.lease)).collect();
        self.tidy()?;
        reply.next_tick = Some(self.queue.tick_at).filter(|&tick| tick < NEVER);

        // A consumer that does not know the present settings would break them.
        if request.version != self.queue.version {
            reply.config = Some(self.document()?);
            return Ok(reply);
        }
        let mut next = NEVER;
        if request.claim.max > 0 && !self.rules().paused {
            next = match self.is_frozen() {
                true => self.frozen_until(None),
                false => self.claim(&request, &mut reply)?,
            };
        }
        reply.next = Some(next.min(self.queue.tidy_at)).filter(|&next| next < NEVER);
        Ok(reply)
    }

    pub(crate) fn document(&mut self) -> Result<Stored> {
        let document = self.load(Needs { document: true, ..Needs::default() })?.document;
        Ok(Stored { version: self.queue.version, document })
    }

    /// Returns the tokens that hold no job any more.
    fn settle_all(&mut self, verdicts: &[(Token, Verdict)]) -> Result<Vec<Token>> {
        let keeps_done = self.rules().keep_done > 0;
        let mut stale = Vec::new();
        let mut to_settle = Vec::new();
        let mut unread = Vec::new();
        for (token, verdict) in verdicts {
            let Some((place, mark)) = self.close_slot(*token) else {
                stale.push(*token);
                continue;
            };
            if mark == Mark::Plain && *verdict == Verdict::Done {
                if !keeps_done {
                    self.delete_at(place);
                    continue;
                }
                unread.push(JobQuery::At(place));
            }
            to_settle.push((place.rank, verdict));
        }

        let mut jobs = self.load_jobs(unread)?;
        let mut successors = Vec::new();
        for leased in std::mem::take(&mut self.settling) {
            jobs.push(leased.jobs);
            successors.extend(leased.successors);
        }
        let mut by_rank: HashMap<_, _> =
            jobs.into_iter().flatten().map(|job| (job.place.rank, job)).collect();
        let handles = by_rank.values().map(|job| &job.record.handle);
        let handles = handles.filter(|handle| self.may_have_died(handle));
        let lookups: Vec<_> =
            handles.map(|handle| (handle.clone(), Lookup::LastEnded(End::Dead))).collect();
        if !lookups.is_empty() {
            self.prefetch(lookups)?;
        }
        for (rank, verdict) in to_settle {
            let job = by_rank.remove(&rank).ok_or_else(|| Error::damaged("lease"))?;
            let successor = take_successor(&mut successors, &job);
            self.settle(job, successor, verdict)?;
        }
        Ok(stale)
    }

    /// Returns where the slot's job lies and how it was marked, unless the slot was not open.
    fn close_slot(&mut self, token: Token) -> Option<(Place, Mark)> {
        let lease = self.leases.get_mut(&token.lease)?;
        let slot = lease.row.slots.get_mut(usize::from(token.slot))?;
        let mark = std::mem::replace(&mut slot.mark, Mark::Closed);
        if mark == Mark::Closed {
            return None;
        }
        lease.changed = true;
        Some((Place::running(token.lease, slot.rank), mark))
    }
}
