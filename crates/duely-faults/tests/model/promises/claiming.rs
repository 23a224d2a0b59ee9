//! Which jobs may start, which must, and in what order.

use super::Certainty::{self, Perhaps, Surely};
use super::{Job, Model, State};
use crate::step::{Number, Text};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;

/// A suspect starts within a couple of claims of its turn.
const MOST_PASSES: u32 = 2;

impl Model {
    pub(crate) fn can_start_any(&self, certainty: Certainty) -> bool {
        self.has_allowance(certainty) && !self.startable(certainty).is_empty()
    }

    /// Judges and follows a claim by hand, which asked for `most` jobs.
    pub(crate) fn claim(&mut self, most: usize, taken: &[Number]) -> Result<()> {
        ensure!(taken.len() <= most, "a claim of {most} gave {taken:?}");
        let mut passed_over = None;
        for &number in taken {
            passed_over = passed_over.or(self.check_turn(number)?);
            let lease = self.ticket();
            self.start(number, lease)?;
        }
        if taken.len() < most && self.has_allowance(Surely) {
            for job in self.startable(Surely) {
                ensure!(job.is_suspect(), "the claim gave {taken:?}, and left job {}", job.number);
                passed_over = Some(job.number);
            }
        }
        self.count_pass(passed_over, taken)
    }

    /// Judges and follows a `by_key` batch of up to `size` jobs.
    pub(crate) fn claim_batch(&mut self, size: usize, taken: &[Number]) -> Result<()> {
        let passed_over = self.check_turn(taken[0])?;
        let first = &self.jobs[&taken[0]];
        let lane = first.key.map_or(vec![first], |key| self.lane(key));
        let due: Vec<&Job> = lane.into_iter().take_while(|job| job.due <= self.now).collect();
        let whole: Vec<Number> = due.iter().take(size).map(|job| job.number).collect();
        ensure!(whole.starts_with(taken), "the batch is {taken:?}, and its lane is {whole:?}");
        // A suspect runs alone.
        let meets_suspect = due.iter().take(taken.len() + 1).any(|job| job.is_suspect());

        let lease = self.ticket();
        for &number in taken {
            self.start(number, lease)?;
        }
        self.keep_order_of(taken);
        let may_be_short = meets_suspect || !self.has_allowance(Surely);
        ensure!(taken == whole || may_be_short, "the batch is {taken:?}, and not all of {whole:?}");
        self.count_pass(passed_over, taken)
    }

    /// Each consumer has to find the suspects for itself.
    pub(crate) fn change_consumer(&mut self) {
        self.passes = 0;
    }

    /// Notes which jobs wait for nothing but a worker, once the store has had a call at this time.
    pub(crate) fn note_waits(&mut self) {
        let startable: Vec<Number> = self.startable(Surely).iter().map(|it| it.number).collect();
        for job in self.jobs.values_mut() {
            let since = job.startable_since.unwrap_or(self.now);
            job.startable_since = startable.contains(&job.number).then_some(since);
        }
    }

    pub(super) fn forget_waits(&mut self) {
        self.jobs.values_mut().for_each(|job| job.startable_since = None);
    }

    fn has_allowance(&self, certainty: Certainty) -> bool {
        !self.settings.is_paused() && self.limits.queue_allows(self.now, certainty)
    }

    /// The jobs that only a pause or the queue's `rate` could hold back.
    fn startable(&self, certainty: Certainty) -> Vec<&Job> {
        let mut jobs = self.in_line();
        let keys: BTreeSet<Text> = jobs.iter().filter_map(|job| job.key).collect();
        jobs.retain(|job| job.key.is_none());
        for key in keys {
            let is_busy = self.jobs.values().any(|job| job.key == Some(key) && job.is_running());
            if !is_busy && self.limits.key_allows(key, self.now, certainty) {
                jobs.push(self.lane(key)[0]);
            }
        }
        jobs.retain(|job| job.due <= self.now);
        jobs
    }

    /// Checks that this job is next. Gives a suspect that it passes over, if there is one.
    fn check_turn(&self, number: Number) -> Result<Option<Number>> {
        let startable = self.startable(Perhaps);
        let Some(job) = startable.iter().find(|job| job.number == number) else {
            let startable: Vec<Number> = startable.iter().map(|job| job.number).collect();
            bail!("job {number} started, and only {startable:?} may");
        };
        // Suspects are claimed apart from the others, so one may come before its turn.
        if job.is_suspect() {
            return Ok(None);
        }
        let mut passed_over = None;
        for other in self.startable(Surely).into_iter().filter(|other| precedes(other, job)) {
            ensure!(other.is_suspect(), "job {number} started before job {}", other.number);
            passed_over = Some(other.number);
        }
        Ok(passed_over)
    }

    fn start(&mut self, number: Number, lease: u64) -> Result<()> {
        ensure!(self.has_allowance(Perhaps), "job {number} started against a pause or the rate");
        self.limits.note_start(self.now);
        let until = self.now + self.settings.seconds("lease");
        let turn = self.ticket();
        let job = self.job(number);
        job.state = State::Running { lease, until, turn, cancelled: false };
        job.startable_since = None;
        Ok(())
    }

    /// A batch's order also breaks the later ties among its jobs, as when all are snoozed.
    fn keep_order_of(&mut self, batch: &[Number]) {
        if batch.is_sorted_by_key(|number| self.jobs[number].ticket) {
            return;
        }
        for &number in batch {
            if self.jobs[&number].front.is_none() {
                self.job(number).ticket = self.ticket();
            }
        }
    }

    fn count_pass(&mut self, passed_over: Option<Number>, taken: &[Number]) -> Result<()> {
        let took_a_suspect = taken.iter().any(|number| self.jobs[number].is_suspect());
        match passed_over {
            Some(suspect) if !took_a_suspect => {
                self.passes += 1;
                ensure!(self.passes <= MOST_PASSES, "job {suspect}, a suspect, is starved");
            }
            _ => self.passes = 0,
        }
        Ok(())
    }
}

/// Whether `job` must start before `other`, when both can.
fn precedes(job: &Job, other: &Job) -> bool {
    if job.content.priority != other.content.priority {
        return (job.content.priority as u8) < (other.content.priority as u8);
    }
    let has_sure_ticket = |job: &Job| job.key.is_none() && !job.ticket_in_doubt;
    match job.key {
        None if job.due != other.due => job.due < other.due,
        None => has_sure_ticket(job) && has_sure_ticket(other) && job.ticket < other.ticket,
        // A lane's first job joins the line only when its lane lets it, which may be after its time.
        Some(_) => job.startable_since.is_some_and(|since| since < other.due),
    }
}
