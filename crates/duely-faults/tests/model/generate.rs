//! Random histories.

use crate::features::Feature::{self, *};
use crate::features::{SETTINGS, Theme};
use crate::promises::{Job, Model};
use crate::step::When::{After, At};
use crate::step::*;
use duely::{JobState, Priority};
use fastrand::Rng;

const IDS: [Text; 3] = ["x", "y", "z"];
const KEYS: [Text; 3] = ["a", "b", "c"];
const WORKERS: [Text; 3] = ["ann", "bob", "cy"];
const BUILDS: [Build; 3] = [Build::Bare, Build::Old, Build::New];
/// Few and round, so that times often tie.
const LENGTHS: [Time; 7] = [0, 1, 2, 5, 5, 10, 30];
const FAILURES: [fn(Time) -> Ending; 6] = [
    Ending::RetryIn,
    Ending::Snooze,
    Ending::HoldKey,
    |_| Ending::GiveUp,
    |_| Ending::GiveUp,
    |_| Ending::HandBack,
];
/// More jobs than a bulk action changes in one call to the store.
const DEEP: u64 = 600;
/// Later than any history lasts.
const NEVER: Time = 100_000;

pub(crate) struct Generator {
    rng: Rng,
    theme: Theme,
    features: Vec<Feature>,
    ids: &'static [Text],
    keys: &'static [Text],
    /// The one of the `FAILURES` that this history has most of.
    usual_failure: usize,
    steps_taken: usize,
    next_number: Number,
}

type MakeStep = fn(&mut Generator, &Model) -> Step;

impl Generator {
    pub(crate) fn new(theme: Theme, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let features = theme.pick_features(&mut rng);
        let ids = &IDS[..rng.usize(1..=IDS.len())];
        let keys = &KEYS[..rng.usize(1..=KEYS.len())];
        let usual_failure = rng.usize(..FAILURES.len());
        Self { rng, theme, features, ids, keys, usual_failure, steps_taken: 0, next_number: 1 }
    }

    /// It sees the model, so that most steps can name a job that they will change.
    pub(crate) fn next(&mut self, model: &Model) -> Option<Step> {
        self.steps_taken += 1;
        Some(match (self.theme, self.steps_taken) {
            (Theme::DeepLanes, 25..) | (Theme::Builds, 30..) | (_, 80..) => return None,
            (Theme::DeepLanes, _) => self.deep_step(model),
            (Theme::Builds, _) => self.among(&Self::build_steps(), model),
            (_, 1) => self.declare(),
            _ => self.among(&self.job_steps(model), model),
        })
    }

    /// The kinds of step to choose from, each with its weight.
    fn job_steps(&self, model: &Model) -> Vec<(u32, MakeStep)> {
        let with = |feature, weight| if self.has(feature) { weight } else { 0 };
        let any_running = model.jobs.values().any(Job::is_running);
        // Among a few jobs, the steps keep meeting the same ones.
        let is_crowded = model.jobs.values().filter(|job| job.is_waiting()).count() >= 5;
        let settling = if self.has(Crashes) { 8 } else { 24 };
        vec![
            (if is_crowded { 5 } else { 20 }, |it, model| Step::Send(it.draft(model))),
            (if is_crowded { 0 } else { 2 }, |it, model| Step::SendMany(4, it.series(4, model))),
            (with(Ids, 6), Self::resend),
            (if self.has(Batches) { 6 } else { 16 }, |it, _| Step::Claim(it.pick(&[1, 1, 2, 10]))),
            (if any_running { settling } else { 1 }, Self::settle),
            (with(Crashes, 2), |it, model| Step::Renew(it.number(model, Job::is_running))),
            (with(Batches, 10), |it, _| Step::Work(it.shift())),
            (6, |it, _| Step::Wait(it.pick(&LENGTHS[1..]))),
            (4, |it, _| Step::WaitUnseen(it.pick(&LENGTHS[1..]))),
            (with(Crashes, 10), |_, _| Step::Wait(40)),
            (with(ClockJumps, 4), |it, _| Step::TurnClockBack(it.pick(&LENGTHS[1..]))),
            (with(SingleActions, 14), Self::single_action),
            (with(BulkActions, 8), Self::bulk_action),
            (with(Moves, 4), |it, _| Step::Move { imports: it.pick(&[1, 1, 2]) }),
            (2, |it, _| it.change_settings()),
            (with(Pauses, 1), |_, _| Step::Pause),
            (with(Pauses, 4), |_, _| Step::Resume),
        ]
    }

    /// Rounds that deepen a lane, block it with a failure, and act on all of it.
    fn deep_step(&mut self, model: &Model) -> Step {
        let has_room = (model.jobs.len() as u64) < 2 * DEEP;
        match self.steps_taken % 6 {
            1 if has_room => {
                let draft = self.series(DEEP, model);
                let due = self.pick(&[None, None, Some(After(1))]);
                Step::SendMany(DEEP, Draft { key: Some(self.pick(self.keys)), due, ..draft })
            }
            2 => Step::Claim(KEYS.len()),
            3 => {
                let ending = self.pick(&[Ending::RetryIn(30), Ending::HoldKey(30)]);
                Step::Settle(self.number(model, Job::is_running), ending)
            }
            4 if self.chance(20) => Step::Move { imports: 1 },
            5 if self.chance(30) => {
                let key = self.sometimes(Keys, 50, self.keys);
                Step::Bulk(Action::Cancel, Selection { state: None, key })
            }
            5 => self.bulk_action(model),
            _ => Step::Wait(self.pick(&[1, 2, 10])),
        }
    }

    fn build_steps() -> Vec<(u32, MakeStep)> {
        vec![
            (8, |it, _| Step::StartWorker(it.pick(&WORKERS), it.pick(&BUILDS))),
            (4, |it, _| Step::StopWorker(it.pick(&WORKERS))),
            (3, |it, _| Step::KillWorker(it.pick(&WORKERS))),
            (4, |it, _| Step::Wait(it.pick(&[5, 15, 30]))),
            (5, |it, model| Step::Send(Draft { due: Some(At(NEVER)), ..it.draft(model) })),
            (3, |it, _| it.change_settings()),
            (1, |_, _| Step::Pause),
            (2, |_, _| Step::Resume),
        ]
    }

    fn draft(&mut self, model: &Model) -> Draft {
        let number = self.next_number;
        self.next_number += 1;
        let id = self.sometimes(Ids, 85, self.ids);
        let priorities = [Priority::High, Priority::Low];
        let content = Content {
            payload: number,
            priority: self.sometimes(Priorities, 50, &priorities).unwrap_or_default(),
            header: self.sometimes(Ids, 20, &["one", "two"]),
            expires: self.sometimes(Expiry, 40, &[2, 5, 10, 30, 50]).map(|it| model.now + it),
        };
        let key = match model.jobs.values().find(|job| Some(job.id) == id.map(Id::Chosen)) {
            // `replace` refuses another key, so most sends of an id name the one that it has.
            Some(namesake) if self.chance(80) => namesake.key,
            _ => self.sometimes(Keys, 75, self.keys),
        };
        Draft {
            number,
            content,
            id,
            key,
            due: (self.has(Delays) && self.chance(50)).then(|| self.when(model)),
            replace: id.is_some() && self.chance(50),
            sender: self.sometimes(Builds, 50, &BUILDS),
        }
    }

    /// The first of this many jobs that are alike.
    fn series(&mut self, count: u64, model: &Model) -> Draft {
        let draft = Draft { id: None, replace: false, ..self.draft(model) };
        self.next_number += count;
        draft
    }

    /// Replaces a job by one that differs in one part at most.
    fn resend(&mut self, model: &Model) -> Step {
        let fresh = self.draft(model);
        let number = self.number(model, |job| matches!(job.id, Id::Chosen(_)));
        let Some(old @ Job { id: Id::Chosen(id), .. }) = model.jobs.get(&number) else {
            return Step::Send(fresh);
        };
        let mut content = old.content;
        let mut due = Some(At(old.due));
        match self.rng.u8(..6) {
            0 => content.priority = fresh.content.priority,
            1 => content.header = fresh.content.header,
            2 => content.expires = fresh.content.expires,
            3 => content.payload = fresh.content.payload,
            4 => due = fresh.due,
            _ => {}
        }
        Step::Send(Draft { id: Some(id), key: old.key, replace: true, content, due, ..fresh })
    }

    fn settle(&mut self, model: &Model) -> Step {
        Step::Settle(self.number(model, Job::is_running), self.ending())
    }

    fn ending(&mut self) -> Ending {
        let wait = self.pick(&LENGTHS);
        let any = self.rng.usize(..FAILURES.len());
        let failure = self.sometimes(Failures, 70, &[any, self.usual_failure]);
        failure.map_or(Ending::Done, |index| FAILURES[index](wait))
    }

    fn shift(&mut self) -> Shift {
        let mut endings: Vec<Ending> = (0..self.pick(&[1, 1, 3])).map(|_| self.ending()).collect();
        endings.extend(self.sometimes(Keys, 15, self.keys).map(Ending::MoveToKey));
        Shift {
            build: self.sometimes(Builds, 100, &BUILDS),
            batch: self.pick(&[1, 2, 3, 5]),
            calls: self.pick(&[1, 1, 2, 6]),
            endings,
            killed: self.has(Crashes) && self.chance(50),
        }
    }

    fn single_action(&mut self, model: &Model) -> Step {
        match self.rng.u8(..10) {
            0..2 => Step::Get(self.target(model, |_| true)),
            2..4 => Step::Cancel(self.target(model, |job| !job.is_dead())),
            4..7 => Step::Reschedule(self.target(model, Job::is_waiting), self.when(model)),
            7..9 => Step::Retry(self.target(model, Job::is_dead)),
            _ => Step::Discard(self.target(model, Job::is_dead)),
        }
    }

    fn bulk_action(&mut self, model: &Model) -> Step {
        use JobState::*;
        let later = model.now + self.pick(&LENGTHS);
        let (action, states): (_, &[JobState]) = match self.rng.u8(..10) {
            0..2 => (Action::Cancel, &[Scheduled, Ready, Running]),
            2..4 => (Action::RescheduleTo(model.now), &[Scheduled, Ready]),
            4..6 => (Action::RescheduleTo(later), &[Scheduled, Ready]),
            6..9 => (Action::Retry, &[Dead]),
            _ => (Action::Purge, &[Scheduled, Ready, Running, Dead, Done]),
        };
        let state = self.chance(60).then(|| self.pick(states));
        Step::Bulk(action, Selection { state, key: self.sometimes(Keys, 40, self.keys) })
    }

    fn declare(&mut self) -> Step {
        let values = SETTINGS.into_iter().filter_map(|(feature, name, values)| {
            self.sometimes(feature, 70, values).map(|value| (name, value))
        });
        Step::Declare(values.collect())
    }

    fn change_settings(&mut self) -> Step {
        let (feature, name, values) = self.pick(&SETTINGS);
        if self.chance(25) {
            return self.declare();
        }
        self.sometimes(feature, 70, values).map_or(Step::Unset(name), |it| Step::Set(name, it))
    }

    fn target(&mut self, model: &Model, suits: fn(&Job) -> bool) -> Target {
        let number = self.number(model, suits);
        match model.jobs.get(&number) {
            Some(job) if self.chance(50) => Target::Id(job.id),
            _ => Target::Address(number),
        }
    }

    /// Mostly a job that suits the step, and now and then any that was ever sent.
    fn number(&mut self, model: &Model, suits: fn(&Job) -> bool) -> Number {
        let suitable: Vec<&Job> = model.jobs.values().filter(|job| suits(job)).collect();
        if suitable.is_empty() || self.chance(10) {
            return self.rng.u64(..self.next_number);
        }
        self.pick(&suitable).number
    }

    fn when(&mut self, model: &Model) -> When {
        let length = self.pick(&LENGTHS);
        let past = model.now.saturating_sub(length);
        self.pick(&[After(length), After(length), At(model.now + length), At(past)])
    }

    fn among(&mut self, kinds: &[(u32, MakeStep)], model: &Model) -> Step {
        let weighted = kinds.iter().flat_map(|&(weight, make)| vec![make; weight as usize]);
        let make = self.pick(&weighted.collect::<Vec<_>>());
        make(self, model)
    }

    /// One of the choices this often in a hundred, if the history has the feature.
    fn sometimes<T: Copy>(&mut self, feature: Feature, percent: u32, choices: &[T]) -> Option<T> {
        (self.has(feature) && self.chance(percent)).then(|| self.pick(choices))
    }

    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
