//! What the manual promises, as a plain list of jobs that every question searches anew.
//!
//! Most calls have one right answer, which the model gives. A claim can have several, so there the
//! model judges the store's choice and then follows it.

mod acting;
mod claiming;
mod ending;
mod job;
mod limits;
mod sending;
mod settings;

pub(crate) use job::{Job, State};
pub(crate) use limits::Certainty;
pub(crate) use settings::Settings;

use crate::step::{Id, Number, Text, Time, When};
use duely::ErrorKind;
use limits::Limits;
use std::collections::{BTreeMap, BTreeSet};

/// The right answer to a call, or else every kind of error that would be right.
pub(crate) type Answer<T> = Result<T, Vec<ErrorKind>>;

#[derive(Clone, Default)]
pub(crate) struct Model {
    pub now: Time,
    pub jobs: BTreeMap<Number, Job>,
    pub settings: Settings,
    limits: Limits,
    last_ticket: u64,
    /// The dead jobs whose id has since succeeded.
    superseded: BTreeSet<Number>,
    /// How many claims in a row have passed over a suspect whose turn had come.
    passes: u32,
}

impl Model {
    /// Applies all that follows from the time and the settings. Returns whether a lease lapsed.
    pub(crate) fn catch_up(&mut self) -> bool {
        self.settings.catch_up(self.now);
        self.limits.follow(&self.settings);
        let any_lapsed = self.lapse_leases();
        self.expire_jobs();
        self.forget_done_jobs();
        any_lapsed
    }

    /// The queue is exported and imported elsewhere, and its workers are left behind.
    pub(crate) fn move_elsewhere(&mut self) {
        self.abandon_running_jobs();
        // The jobs arrive as if they were sent anew, in the order in which they would have run.
        let mut arrivals = self.all(|_| true);
        arrivals.sort_by_key(|job| (job.ended(), job.place_in_lane()));
        for number in arrivals.iter().map(|job| job.number).collect::<Vec<_>>() {
            self.job(number).ticket = self.ticket();
        }
        self.settings.move_elsewhere();
        self.forget_waits();
    }

    pub(crate) fn turn_clock_back(&mut self, by: Time) {
        self.limits.doubt_past_holds(self.now);
        self.now = self.now.saturating_sub(by);
        self.forget_waits();
    }

    /// A number above all earlier ones.
    fn ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    /// A past time means now.
    fn resolve(&self, when: When) -> Time {
        match when {
            When::After(delay) => self.now + delay,
            When::At(time) => time.max(self.now),
        }
    }

    fn job(&mut self, number: Number) -> &mut Job {
        self.jobs.get_mut(&number).expect("the job is in the model")
    }

    fn all(&self, wanted: impl Fn(&Job) -> bool) -> Vec<&Job> {
        self.jobs.values().filter(|job| wanted(job)).collect()
    }

    fn numbers(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Number> {
        self.all(wanted).iter().map(|job| job.number).collect()
    }

    fn waiting(&self, id: Id) -> Option<&Job> {
        self.jobs.values().find(|job| job.id == id && job.is_waiting())
    }

    fn running(&self, id: Id) -> Option<&Job> {
        self.jobs.values().find(|job| job.id == id && job.is_running())
    }

    /// The record of this id that was done last, if that was within `dedupe_for`.
    fn recently_done(&self, id: Id) -> Option<&Job> {
        let dedupe_for = self.settings.seconds("dedupe_for");
        let is_recent = |job: &Job| match job.state {
            State::Done { at, .. } => dedupe_for > 0 && at + dedupe_for > self.now,
            _ => false,
        };
        self.all(|job| job.id == id && is_recent(job)).into_iter().max_by_key(|job| job.ended())
    }

    /// The jobs that wait for nothing but their time and their turn. A successor is not yet one.
    fn in_line(&self) -> Vec<&Job> {
        let running: Vec<Id> = self.all(Job::is_running).iter().map(|job| job.id).collect();
        self.all(|job| job.is_waiting() && !running.contains(&job.id))
    }

    /// The jobs that wait in a lane, in the order in which they are to run.
    fn lane(&self, key: Text) -> Vec<&Job> {
        let mut lane = self.in_line();
        lane.retain(|job| job.key == Some(key));
        lane.sort_by_key(|job| job.place_in_lane());
        lane
    }
}
