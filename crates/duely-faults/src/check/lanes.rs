//! The promises about jobs that take turns: one holder, order, and a key's limits.

use super::by_job::{Accepted, Attempt, History, Job};
use super::report::{Broken, Report};
use crate::history::Ending;
use crate::time::{Micros, SECOND};
use crate::workload::{KEY_GAP, KEY_RATE, QueueKind};
use std::collections::BTreeMap;

/// How much of its own running time a worker may take to stop a handler whose lease has lapsed.
const TIME_TO_STOP: Micros = SECOND / 2;

/// What makes jobs run one at a time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shared<'a> {
    Key(&'a str),
    /// An id, named by the first job that had it.
    Id(u64),
}

pub(super) fn check(history: &History, report: &mut Report) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for attempt in history.sure_attempts() {
        let start = &attempt.start;
        let shared = start.key.as_deref().map_or(Shared::Id(start.first), Shared::Key);
        groups.entry((start.kind, shared)).or_default().push(attempt);
    }
    for mut attempts in groups.into_values() {
        attempts.sort_by_key(|attempt| attempt.start.at);
        for (index, later) in attempts.iter().enumerate() {
            // Comparing every pair of the operator's deep lanes would take too long. Their order is
            // checked with the action on them.
            let reach = if later.start.kind == QueueKind::Operated { 10 } else { index };
            for (distance, earlier) in (1..=reach).zip(attempts[..index].iter().rev()) {
                check_pair(history, earlier, distance, later, report);
            }
        }
    }
}

/// `distance` is 1 if `later` was the very next attempt after `earlier`.
fn check_pair(
    history: &History,
    earlier: &Attempt,
    distance: usize,
    later: &Attempt,
    report: &mut Report,
) {
    let kind = later.start.kind;
    let mut blame = |broken| report.add(broken, format!("{kind:?}: {earlier}, and then {later}"));
    if overlaps(history, earlier, later) {
        blame(Broken::TwoHolders);
    } else if kind == QueueKind::Paced && is_too_soon(earlier, distance, later) {
        blame(Broken::OverLimit);
    }
    if later.start.key.is_some() && goes_first(history, later.start.job, earlier.start.job) {
        blame(Broken::OutOfOrder);
    }
}

/// Whether `later` began while `earlier` had its lease, or long before that handler was stopped.
fn overlaps(history: &History, earlier: &Attempt, later: &Attempt) -> bool {
    if later.start.at < earlier.held_until() {
        return true;
    }
    let from = later.start.at;
    let to = earlier.last_seen();
    if to <= from {
        return false;
    }
    // A worker that gets no processor time cannot stop its handler.
    let stalls = history.stalls[earlier.process].iter();
    let stalled = stalls.map(|stall| stall.end.min(to).saturating_sub(stall.start.max(from)));
    to - from > stalled.sum::<Micros>() + TIME_TO_STOP
}

/// Whether the key's gap or its rate forbade `later` to start when it did.
fn is_too_soon(earlier: &Attempt, distance: usize, later: &Attempt) -> bool {
    let wait = if distance >= KEY_RATE.limit { KEY_RATE.length } else { KEY_GAP };
    later.start.at < earlier.held_until() + wait
}

/// Whether job `a` was surely in its lane, and ahead of `b`, before `b` could be claimed.
fn goes_first(history: &History, a: u64, b: u64) -> bool {
    let Some(sent_a) = still_as_sent(&history.jobs[&a]) else { return false };
    let Some(sent_b) = still_as_sent(&history.jobs[&b]) else { return false };
    if sent_a.call == sent_b.call {
        (sent_a.due, a) < (sent_b.due, b)
    } else {
        sent_a.due.max(sent_a.at) < sent_b.due
    }
}

/// How a job was accepted, unless it may have changed places in its lane since.
fn still_as_sent(job: &Job) -> Option<Accepted> {
    let snoozed = job.attempts.iter().any(|attempt| attempt.ended_as(Ending::Snoozed));
    job.accepted.filter(|_| job.moves.is_empty() && !snoozed)
}
