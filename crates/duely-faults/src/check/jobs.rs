//! The promises about one job.

use super::ledger::{Job, Run};
use super::{Broken, Report};
use crate::history::{Ending, Fate, Micros, SECOND};
use crate::workload::{ATTEMPTS, BACKOFF, LEASE};

pub(super) fn check(number: u64, job: &Job, report: &mut Report) {
    let outcome = outcome(job);
    let mut blame = |broken, what: &str| report.add(broken, format!("job {number} {what}"));
    if job.accepted.is_some() && outcome.is_none() {
        blame(Broken::Lost, if job.waiting.is_empty() { "vanished" } else { "is stuck" });
    }
    if job.refused && job.runs.len() + job.dead.len() + job.waiting.len() > 0 {
        blame(Broken::Undead, "was refused, and yet stored");
    }
    if let Some((fate, at)) = job.fate {
        // One that was already claimed may still start, within its lease.
        let last_start = at + if fate == Fate::Overtaken { LEASE } else { 0 };
        let ran = job.runs.iter().any(|run| !run.in_doubt && run.start.at > last_start);
        if ran || !job.waiting.is_empty() {
            blame(Broken::Undead, &format!("lived on after {at}, when it was {fate:?}"));
        }
    }
    for run in &job.runs {
        if let Some(early @ 1..) = earliest(job, run).checked_sub(run.start.at) {
            blame(Broken::Early, &format!("started {early} µs early, at {}", run.start.at));
        }
        if run.start.attempt > ATTEMPTS {
            blame(Broken::Misjudged, &format!("had an attempt {}", run.start.attempt));
        }
    }
    for reason in job.dead.iter().filter(|reason| !explains(job, reason)) {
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
    if job.runs.iter().filter(|run| run.ended_as(Ending::Done)).count() > 1 {
        report.count("succeeded more than once");
    }
}

/// What became of it, if anything that the promises allow.
fn outcome(job: &Job) -> Option<&'static str> {
    let asked_for_tomorrow = job.accepted.is_none_or(|it| it.due > it.at + 3600 * SECOND)
        || job.moves.iter().any(|it| it.not_before > it.asked + 3600 * SECOND);
    if job.waiting.iter().any(|&wait| !asked_for_tomorrow || wait < 3600 * SECOND) {
        None
    } else if job.runs.iter().any(|run| run.ended_as(Ending::Done)) {
        Some("accepted: succeeded")
    } else if !job.dead.is_empty() {
        Some("accepted: dead")
    } else if !job.waiting.is_empty() {
        Some("accepted: waits for tomorrow")
    } else if job.fate.is_some_and(|(fate, _)| fate != Fate::Over) {
        Some("accepted: cancelled or replaced")
    } else {
        job.maybe_withdrawn.then_some("accepted: cancelled or replaced with no answer")
    }
}

/// The time before which this run must not start, by what its sender and earlier handlers asked.
fn earliest(job: &Job, run: &Run) -> Micros {
    let start = &run.start;
    let failed = job.runs.iter().filter(|it| it.start.attempt + 1 == start.attempt);
    let failures = failed.filter(|it| it.ended_as(Ending::Failed)).map(Run::last_seen);
    let mut bound = failures.min().map_or(start.not_before, |failure| failure + BACKOFF);
    for moved in job.moves.iter().filter(|moved| moved.asked < start.at) {
        bound = match moved.confirmed {
            Some(confirmed) if confirmed < start.at && !run.in_doubt => moved.not_before,
            _ => bound.min(moved.not_before),
        };
    }
    bound.max(start.due)
}

fn explains(job: &Job, reason: &str) -> bool {
    let mut runs = job.runs.iter();
    match reason {
        "failed" => runs.any(|run| run.ended_as(Ending::Failed) && run.start.attempt == ATTEMPTS),
        "gave up" => runs.any(|run| run.ended_as(Ending::GaveUp)),
        "expired" => job.accepted.is_none_or(|accepted| accepted.expires),
        // A lease can lapse before its handler has begun, which leaves no trace here.
        _ => reason.contains("lease lapsed"),
    }
}
