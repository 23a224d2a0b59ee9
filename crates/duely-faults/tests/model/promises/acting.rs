//! Finding, cancelling, moving, retrying and removing jobs, one at a time or in bulk.

use super::{Answer, Job, Model, State};
use crate::step::{Action, Number, Selection, Target, Text, Time, When};
use duely::ErrorKind::{Conflict, Invalid, NotFound};
use duely::{Cancel, JobState};
use std::collections::BTreeSet;

impl Model {
    /// The records that `get` may give. It must give one, unless there are none.
    pub(crate) fn get(&self, target: Target) -> Vec<Number> {
        let unfinished = self.numbers(|job| is_named(job, target) && job.is_unfinished());
        if !unfinished.is_empty() {
            return unfinished;
        }
        let listed = self.all(|job| is_named(job, target) && job.shown_as(self.now).is_some());
        last_ended(listed).into_iter().collect()
    }

    pub(crate) fn cancel(&mut self, target: Target) -> Cancel {
        let named = self.all(|job| is_named(job, target) && job.is_unfinished());
        let answer = if named.is_empty() {
            Cancel::NotFound
        } else if named.iter().any(|job| job.is_running() && !job.is_cancelled()) {
            Cancel::WasRunning
        } else if named.iter().any(|job| job.is_waiting()) {
            Cancel::Cancelled
        } else {
            Cancel::WasRunning
        };
        for number in self.numbers(|job| is_named(job, target) && job.is_unfinished()) {
            self.remove(number);
        }
        answer
    }

    pub(crate) fn reschedule(&mut self, target: Target, when: When) -> Answer<Time> {
        let due = self.resolve(when);
        let waiting = self.numbers(|job| is_named(job, target) && job.is_waiting());
        let is_running = self.jobs.values().any(|job| is_named(job, target) && job.is_running());
        match waiting.first() {
            None if is_running => Err(vec![Conflict]),
            None => Err(vec![NotFound]),
            Some(number) if self.jobs[number].expires_by(due) => Err(vec![Invalid]),
            Some(_) => {
                self.move_to(due, &waiting);
                Ok(due)
            }
        }
    }

    pub(crate) fn retry(&mut self, target: Target) -> Answer<()> {
        let number = self.last_dead(target)?;
        if !self.id_is_free_for(&self.jobs[&number]) {
            return Err(vec![Conflict]);
        }
        self.revive(number);
        Ok(())
    }

    pub(crate) fn discard(&mut self, target: Target) -> Answer<()> {
        let number = self.last_dead(target)?;
        self.remove(number);
        Ok(())
    }

    /// Answers with the number of jobs that it changed.
    pub(crate) fn bulk(&mut self, action: Action, selection: Selection) -> u64 {
        let selected = self.all(|job| {
            let Some(state) = job.shown_as(self.now) else { return false };
            selection.state.is_none_or(|wanted| wanted == state) && has_key(job, selection)
        });
        let mut changed: Vec<_> =
            selected.into_iter().filter(|job| self.applies(action, job)).collect();
        changed.sort_by_key(|job| (job.ended(), job.due, job.ticket));
        let changed: Vec<Number> = changed.iter().map(|job| job.number).collect();

        match action {
            Action::Cancel => changed.iter().for_each(|&number| self.remove(number)),
            Action::RescheduleTo(time) => self.move_to(time.max(self.now), &changed),
            Action::Retry => changed.iter().for_each(|&number| self.revive(number)),
            Action::Purge => {
                changed.iter().for_each(|&number| self.remove(number));
                self.purge_unlisted(selection);
            }
        }
        changed.len() as u64
    }

    fn applies(&self, action: Action, job: &Job) -> bool {
        match action {
            Action::Cancel => job.is_unfinished() && !job.is_cancelled(),
            Action::Purge => !job.is_cancelled(),
            Action::RescheduleTo(time) => {
                let is_already_due = time <= self.now && job.due <= self.now;
                job.is_waiting() && !is_already_due && !job.expires_by(time.max(self.now))
            }
            Action::Retry => {
                let is_last = || last_ended(self.all(|it| it.id == job.id)) == Some(job.number);
                let is_superseded = self.superseded.contains(&job.number);
                job.is_dead() && is_last() && !is_superseded && self.id_is_free_for(job)
            }
        }
    }

    /// Purging the done jobs also frees the ids that `dedupe_for` alone keeps.
    fn purge_unlisted(&mut self, selection: Selection) {
        if matches!(selection.state, None | Some(JobState::Done)) {
            let now = self.now;
            self.jobs.retain(|_, job| job.shown_as(now).is_some() || !has_key(job, selection));
        }
    }

    fn last_dead(&self, target: Target) -> Answer<Number> {
        let named = self.all(|job| is_named(job, target));
        let refusals = if named.is_empty() { vec![NotFound] } else { vec![NotFound, Conflict] };
        last_ended(named.into_iter().filter(|job| job.is_dead()).collect()).ok_or(refusals)
    }

    fn id_is_free_for(&self, dead: &Job) -> bool {
        let is_unfinished = self.waiting(dead.id).or(self.running(dead.id)).is_some();
        let has_since_succeeded =
            self.recently_done(dead.id).is_some_and(|done| done.ended() > dead.ended());
        !is_unfinished && !has_since_succeeded
    }

    /// A running job stays until its attempt ends.
    fn remove(&mut self, number: Number) {
        if let State::Running { cancelled, .. } = &mut self.job(number).state {
            *cancelled = true;
        } else {
            self.jobs.remove(&number);
        }
    }

    /// The jobs go behind those that are due at that time, in the order given.
    fn move_to(&mut self, due: Time, numbers: &[Number]) {
        let led_before = self.held_keys_led_by(numbers);
        for &number in numbers {
            let ticket = self.ticket();
            let is_successor = self.running(self.jobs[&number].id).is_some();
            let job = self.job(number);
            job.due = due;
            job.startable_since = None;
            job.front = job.front.filter(|front| front.outlasts_a_move);
            if job.front.is_none() {
                job.ticket = ticket;
                job.ticket_in_doubt = is_successor && numbers.len() > 1;
            }
        }
        let led_after = self.held_keys_led_by(numbers);
        for key in led_before.union(&led_after) {
            self.limits.doubt_hold(key);
        }
        for key in led_before.intersection(&led_after) {
            self.limits.end_hold(key, due);
        }
    }

    fn held_keys_led_by(&self, numbers: &[Number]) -> BTreeSet<Text> {
        let is_led =
            |key: &Text| self.lane(key).first().is_some_and(|it| numbers.contains(&it.number));
        self.limits.held_keys().into_iter().filter(is_led).collect()
    }

    fn revive(&mut self, number: Number) {
        self.superseded.remove(&number);
        let ticket = self.ticket();
        let now = self.now;
        let job = self.job(number);
        job.state = State::Waiting;
        job.due = now;
        job.ticket = ticket;
        job.ticket_in_doubt = false;
        job.front = None;
        job.attempts = 0;
        job.lapses = 0;
        job.content.expires = None;
    }
}

fn is_named(job: &Job, target: Target) -> bool {
    match target {
        Target::Id(id) => job.id == id,
        Target::Address(number) => job.number == number,
    }
}

fn has_key(job: &Job, selection: Selection) -> bool {
    selection.key.is_none() || selection.key == job.key
}

fn last_ended(jobs: Vec<&Job>) -> Option<Number> {
    jobs.into_iter().max_by_key(|job| job.ended()).map(|job| job.number)
}
