//! The promises about one job.

use super::by_job::{Attempt, Job};
use super::report::{Broken, Report};
use crate::history::{Ending, Fate};
use crate::time::{HOUR, Micros};
use crate::workload::{ATTEMPTS, BACKOFF, LEASE};

pub(super) fn check(number: u64, job: &Job, report: &mut Report) {
    let outcome = outcome(job);
    let mut blame = |broken, what: &str| report.add(broken, format!("job {number} {what}"));
    if job.accepted.is_some() && outcome.is_none() {
        blame(Broken::Lost, if job.waiting.is_empty() { "vanished" } else { "is stuck" });
    }
    if job.refused && job.attempts.len() + job.dead.len() + job.waiting.len() > 0 {
        blame(Broken::NotGone, "was refused, and yet stored");
    }
    if let Some((fate, at)) = job.fate {
        // An attempt that was already claimed may still start, within its lease.
        let last_start = if fate == Fate::Overtaken { at + LEASE } else { at };
        let ran = job.attempts.iter().any(|it| !it.in_doubt && it.start.at > last_start);
        if ran || !job.waiting.is_empty() {
            blame(Broken::NotGone, &format!("lived on after {at}, when it was {fate:?}"));
        }
    }
    for attempt in &job.attempts {
        let start = &attempt.start;
        let early = earliest(job, attempt).saturating_sub(start.at);
        if early > 0 {
            blame(Broken::Early, &format!("started {early} µs early, at {}", start.at));
        }
        if start.attempt > ATTEMPTS {
            blame(Broken::Misjudged, &format!("had an attempt {}", start.attempt));
        }
    }
    for reason in job.dead.iter().filter(|reason| !could_die_of(job, reason)) {
        blame(Broken::Misjudged, &format!("is dead of {reason:?}, which never happened"));
    }

    if job.accepted.is_some() {
        report.count("accepted");
        report.count(outcome.unwrap_or("accepted: lost"));
    } else if job.refused {
        report.count("refused");
    } else {
        report.count("stored with no answer");
    }
    if job.attempts.iter().filter(|attempt| attempt.ended_as(Ending::Done)).count() > 1 {
        report.count("succeeded more than once");
    }
}

/// What became of the job, or `None` if the promises do not allow that.
fn outcome(job: &Job) -> Option<&'static str> {
    if is_stuck(job) {
        None
    } else if job.attempts.iter().any(|attempt| attempt.ended_as(Ending::Done)) {
        Some("accepted: succeeded")
    } else if !job.dead.is_empty() {
        Some("accepted: dead")
    } else if !job.waiting.is_empty() {
        Some("accepted: waits for tomorrow")
    } else if job.fate.is_some_and(|(fate, _)| fate != Fate::Over) {
        Some("accepted: cancelled or replaced")
    } else if job.maybe_withdrawn {
        Some("accepted: cancelled or replaced with no answer")
    } else {
        None
    }
}

/// At the end of a run, only the jobs that were meant for tomorrow may still wait.
fn is_stuck(job: &Job) -> bool {
    let sent_for_tomorrow = job.accepted.is_none_or(|it| it.due > it.at + HOUR);
    let moved_to_tomorrow = job.moves.iter().any(|it| it.not_before > it.asked + HOUR);
    let may_wait = sent_for_tomorrow || moved_to_tomorrow;
    job.waiting.iter().any(|&wait| !may_wait || wait < HOUR)
}

/// The time before which this attempt must not start, by what senders and earlier handlers asked.
fn earliest(job: &Job, attempt: &Attempt) -> Micros {
    let start = &attempt.start;
    let previous = job.attempts.iter().filter(|it| it.start.attempt + 1 == start.attempt);
    let failures = previous.filter(|it| it.ended_as(Ending::Failed));
    let mut bound = match failures.map(Attempt::last_seen).min() {
        Some(failure) => failure + BACKOFF,
        None => start.not_before,
    };
    for moved in job.moves.iter().filter(|moved| moved.asked < start.at) {
        let surely_moved = moved.confirmed.is_some_and(|at| at < start.at) && !attempt.in_doubt;
        bound = if surely_moved { moved.not_before } else { bound.min(moved.not_before) };
    }
    bound.max(start.due)
}

fn could_die_of(job: &Job, reason: &str) -> bool {
    let mut attempts = job.attempts.iter();
    match reason {
        "failed" => attempts.any(|it| it.ended_as(Ending::Failed) && it.start.attempt == ATTEMPTS),
        "gave up" => attempts.any(|it| it.ended_as(Ending::GaveUp)),
        "expired" => job.accepted.is_none_or(|accepted| accepted.expires),
        // A lease can lapse before its handler has begun, which leaves no trace in the history.
        _ => reason.contains("lease lapsed"),
    }
}
