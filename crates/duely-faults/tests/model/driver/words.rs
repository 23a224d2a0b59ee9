//! A step's parts in the terms of the public API.

use crate::step::{self, Build, Draft, Ending, Selection, Text, Time};
use duely::{Filter, Job, Listener, NewJob, Settings, Settle, When};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(super) const QUEUE: &str = "jobs";
pub(super) const HEADER: &str = "tag";
pub(super) const DAY: Time = 86_400;
/// When every history begins: a second into 2026, and days before any build's schedule ticks.
const START: u64 = 1_767_225_601;

pub(super) fn instant(time: Time) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(START + time)
}

/// Seconds since the history began, with any fraction that the store has added.
pub(super) fn seconds(instant: SystemTime) -> f64 {
    instant.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() - START as f64
}

pub(super) fn when(when: step::When) -> When {
    match when {
        step::When::After(delay) => Duration::from_secs(delay).into(),
        step::When::At(time) => instant(time).into(),
    }
}

pub(super) fn new_job(draft: &Draft) -> NewJob<u64> {
    let mut job = NewJob::new(draft.content.payload).priority(draft.content.priority);
    if let Some(id) = draft.id {
        job = job.id(id);
    }
    if draft.replace {
        job = job.replace();
    }
    if let Some(key) = draft.key {
        job = job.key(key);
    }
    if let Some(due) = draft.due {
        job = job.at(when(due));
    }
    if let Some(expires) = draft.content.expires {
        job = job.expires_at(instant(expires));
    }
    if let Some(value) = draft.content.header {
        job = job.header(HEADER, value);
    }
    job
}

pub(super) fn filter(selection: Selection) -> Filter {
    let filter = Filter::all().state(selection.state);
    match selection.key {
        Some(key) => filter.key(key),
        None => filter,
    }
}

pub(super) fn settings(values: impl IntoIterator<Item = (Text, Text)>) -> Settings {
    values.into_iter().fold(Settings::new(), |all, (name, value)| all.setting(name, value))
}

/// Gives a listener the settings and the schedule of a build.
pub(super) fn built_as(build: Build, mut listener: Listener) -> Listener {
    for (name, value) in build.settings() {
        listener = listener.setting(name, value);
    }
    match build.period() {
        Some(days) => listener.every(Duration::from_secs(days * DAY)),
        None => listener,
    }
}

/// A build's listener, for histories in which it gets no job.
pub(super) fn idle_listener(build: Build) -> Listener {
    built_as(build, Listener::new(QUEUE, async |_: Job<u64>| {}))
}

pub(super) fn settlement(ending: Ending) -> Settle {
    let length = Duration::from_secs;
    match ending {
        Ending::Done => Settle::Done,
        Ending::RetryIn(wait) => {
            Settle::Retry { after: Some(length(wait)), error: "failed".into() }
        }
        Ending::Snooze(wait) => Settle::Snooze { after: length(wait), reason: None },
        Ending::HoldKey(wait) => Settle::HoldKey { after: length(wait), reason: None },
        Ending::GiveUp => Settle::Dead("gave up".into()),
        Ending::HandBack => Settle::Release,
        Ending::MoveToKey(_) => unreachable!("only a handler can move a job"),
    }
}

pub(super) fn end_in_handler(job: &Job<u64>, ending: Ending) {
    let length = Duration::from_secs;
    match ending {
        Ending::Done => job.done(),
        Ending::RetryIn(wait) => job.fail(duely::retry_in(length(wait)).because("failed")),
        Ending::Snooze(wait) => job.fail(duely::snooze(length(wait))),
        Ending::HoldKey(wait) => job.fail(duely::hold_key(length(wait))),
        Ending::GiveUp => job.fail(duely::give_up("gave up")),
        Ending::HandBack => job.hand_back(),
        Ending::MoveToKey(key) => job.fail(duely::move_to_key(key)),
    }
}
