//! How attempts end, and what time does to jobs.

use super::job::Front;
use super::{Job, Model, State};
use crate::step::{Ending, Id, Number, Text, Time};
use duely::Settled;
use std::collections::BTreeSet;

const MOST_LAPSES: u32 = 5;

impl Model {
    /// Ends the attempts of one lease. They count once against their key's limits.
    pub(crate) fn settle(&mut self, lease: u64, endings: &[(Number, Ending)]) -> Settled {
        let Some(first) = self.all(|job| job.lease() == Some(lease)).first().copied() else {
            return Settled::Stale;
        };
        let ran = |ending| !matches!(ending, Ending::HandBack | Ending::MoveToKey(_));
        if let Some(key) = first.key
            && endings.iter().any(|&(_, ending)| ran(ending))
        {
            self.limits.note_end(key, self.now);
        }
        for &(number, ending) in endings {
            self.end_attempt(number, ending);
        }
        self.catch_up();
        Settled::Ok
    }

    pub(crate) fn renew(&mut self, number: Number, held: u64) -> Settled {
        let renewed = self.now + self.settings.seconds("lease");
        match self.jobs.get_mut(&number).map(|job| &mut job.state) {
            Some(State::Running { lease, until, cancelled, .. }) if *lease == held => {
                *until = renewed;
                if *cancelled { Settled::Cancelled } else { Settled::Ok }
            }
            _ => Settled::Stale,
        }
    }

    fn end_attempt(&mut self, number: Number, ending: Ending) {
        let now = self.now;
        let most_attempts = self.settings.count("attempts").expect("a number") as u32;
        let mut job = self.jobs[&number].clone();
        if let Ending::Done | Ending::RetryIn(_) | Ending::GiveUp = ending {
            job.attempts += 1;
        }
        if matches!(ending, Ending::Done) && matches!(job.id, Id::Chosen(_)) && !job.is_cancelled()
        {
            let dead = self.all(|it| it.id == job.id && it.is_dead());
            let last = dead.into_iter().max_by_key(|it| it.ended()).map(|it| it.number);
            self.superseded.extend(last);
        }
        let next = match ending {
            Ending::Done => State::Done { at: now, listed: true },
            Ending::GiveUp => State::Dead { at: now, reason: "gave up" },
            Ending::RetryIn(_) if job.attempts >= most_attempts => {
                State::Dead { at: now, reason: "failed" }
            }
            Ending::RetryIn(wait) => {
                keep_front(&mut job);
                put_off(&mut job, now + wait)
            }
            Ending::HoldKey(wait) => {
                if let Some(key) = job.key {
                    self.limits.hold(key, now + wait);
                }
                keep_front(&mut job);
                put_off(&mut job, now + wait)
            }
            Ending::Snooze(wait) => {
                job.front = None;
                put_off(&mut job, now + wait)
            }
            Ending::MoveToKey(key) => {
                job.front = None;
                job.key = Some(key);
                State::Waiting
            }
            Ending::HandBack => {
                job.front = job.front.or(front_of(&job, false));
                State::Waiting
            }
        };
        self.leave_running(job, next);
    }

    /// Nothing follows a cancelled attempt, and a successor takes the place of any further one.
    fn leave_running(&mut self, job: Job, next: State) {
        let is_replaced = next == State::Waiting && self.waiting(job.id).is_some();
        if job.is_cancelled() || is_replaced {
            self.jobs.remove(&job.number);
        } else {
            self.jobs.insert(job.number, Job { state: next, ..job });
        }
    }

    /// Returns whether any lapsed.
    pub(super) fn lapse_leases(&mut self) -> bool {
        let mut ends: BTreeSet<(Text, Time)> = BTreeSet::new();
        let mut any_lapsed = false;
        for number in self.numbers(Job::is_running) {
            let mut job = self.jobs[&number].clone();
            let State::Running { until, .. } = job.state else { continue };
            if until > self.now {
                continue;
            }
            any_lapsed = true;
            ends.extend(job.key.map(|key| (key, until)));
            job.lapses += 1;
            keep_front(&mut job);
            let dead = State::Dead { at: self.now, reason: "lapsed" };
            let next = if job.lapses >= MOST_LAPSES { dead } else { State::Waiting };
            self.leave_running(job, next);
        }
        for (key, until) in ends {
            // The store may take the attempt to have lasted until it noticed the lapse.
            self.limits.note_end(key, until);
            self.limits.note_possible_end(key, self.now);
        }
        any_lapsed
    }

    /// The running jobs are ready again, with their attempts unspent.
    pub(super) fn abandon_running_jobs(&mut self) {
        for number in self.numbers(Job::is_running) {
            let mut job = self.jobs[&number].clone();
            if let Some(key) = job.key {
                self.limits.note_possible_end(key, self.now);
            }
            keep_front(&mut job);
            job.ticket_in_doubt = true;
            self.leave_running(job, State::Waiting);
        }
    }

    /// A successor dies only once it is in line, so that the job which it replaced is not retried.
    pub(super) fn expire_jobs(&mut self) {
        let mut expired = self.in_line();
        expired.retain(|job| job.expires_by(self.now));
        for number in expired.iter().map(|job| job.number).collect::<Vec<_>>() {
            let job = self.job(number);
            let at = job.content.expires.expect("it has expired");
            job.state = State::Dead { at, reason: "expired" };
            job.startable_since = None;
        }
    }

    pub(super) fn forget_done_jobs(&mut self) {
        let now = self.now;
        let keep_done = self.settings.seconds("keep_done");
        let dedupe_for = self.settings.seconds("dedupe_for");
        self.jobs.retain(|_, job| {
            let State::Done { at, listed } = &mut job.state else { return true };
            *listed = *listed && *at + keep_done > now;
            let keeps_id = matches!(job.id, Id::Chosen(_)) && *at + dedupe_for > now;
            *listed || keeps_id
        });
    }
}

fn keep_front(job: &mut Job) {
    job.front = front_of(job, true);
}

/// The place that a running job with a key has had since it first came to the front.
fn front_of(job: &Job, outlasts_a_move: bool) -> Option<Front> {
    let State::Running { turn, .. } = job.state else { return None };
    let turn = job.front.map_or(turn, |front| front.turn);
    job.key.map(|_| Front { turn, outlasts_a_move })
}

fn put_off(job: &mut Job, due: Time) -> State {
    job.due = due;
    job.lapses = 0;
    job.ticket_in_doubt = true;
    State::Waiting
}
