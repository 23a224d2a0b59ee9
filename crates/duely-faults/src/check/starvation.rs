//! The promise that a job which is due is not passed over again and again.
//!
//! Nothing bounds how late a job may be, so this counts the jobs that overtook it. It looks only at
//! queues with no keys, chosen ids or limits, where nothing else can hold a job back.

use super::by_job::{Attempt, History, Job};
use super::report::{Broken, Report};
use crate::time::Micros;
use crate::workload::{LEASE, QueueKind};
use std::ops::Range;

/// A job is starved once more than this many have overtaken it.
const MOST_OVERTAKERS: usize = 100;
/// A job can be claimed and handed back without a trace, by a worker that a fault has slowed down.
/// So the beginning of its wait is not counted.
const ALLOWANCE: Micros = 3 * LEASE;

pub(super) fn check(history: &History, report: &mut Report) {
    let all = history.jobs.values().flat_map(|job| &job.attempts);
    let suspects: Vec<_> = all.filter(|attempt| attempt.start.suspect).collect();
    for kind in [QueueKind::Plain, QueueKind::Busy] {
        let mut attempts: Vec<_> =
            history.sure_attempts().filter(|it| it.start.kind == kind).collect();
        attempts.sort_by_key(|attempt| attempt.start.at);
        for attempt in &attempts {
            if attempt.start.suspect {
                report.count("attempts of suspects");
            }
            let wait = wait_of(attempt, &history.jobs[&attempt.start.job], &suspects);
            // A listener that waits for a lost node can keep its worker's one place for a suspect.
            if wait.is_empty() || history.any_failed_over(&wait) {
                continue;
            }
            let from = attempts.partition_point(|it| it.start.at < wait.start);
            let meanwhile = attempts[from..].iter().take_while(|it| it.start.at < wait.end);
            let count = meanwhile.filter(|other| overtook(other, attempt, &suspects)).count();
            if count > MOST_OVERTAKERS {
                let case = format!("{kind:?}: {attempt} was overtaken by {count} jobs in {wait:?}");
                report.add(Broken::Starved, case);
            }
        }
    }
}

/// The span in which the job surely waited for this attempt, and any worker could have taken it.
fn wait_of(attempt: &Attempt, job: &Job, suspects: &[&Attempt]) -> Range<Micros> {
    let start = &attempt.start;
    let mut since = start.due.max(start.last_error_at);
    for earlier in job.attempts.iter().filter(|it| it.start.at < start.at) {
        since = since.max(earlier.last_seen());
    }
    if start.suspect {
        // Suspects run one at a time, so it may have been waiting for those before it.
        let before =
            suspects.iter().filter(|it| it.start.kind == start.kind && it.start.at < start.at);
        since = before.map(|it| it.start.at).fold(since, Micros::max);
    }
    // It may have been claimed up to a lease before its handler began.
    since + ALLOWANCE..start.at.saturating_sub(LEASE)
}

/// Whether the worker that started `other` should have started `waiting` instead.
fn overtook(other: &Attempt, waiting: &Attempt, suspects: &[&Attempt]) -> bool {
    let rank = |attempt: &Attempt| (attempt.start.priority, attempt.start.due);
    let has_a_suspect = suspects.iter().any(|suspect| {
        let runs = suspect.start.at..=suspect.last_seen();
        suspect.process == other.process && runs.contains(&other.start.at)
    });
    rank(other) > rank(waiting) && !(waiting.start.suspect && has_a_suspect)
}
