//! The promises between jobs: one holder, order and limits.

use super::ledger::{Accepted, Job, Ledger, Run};
use super::{Broken, Report};
use crate::history::{Ending, Micros, SECOND};
use crate::workload::{KEY_GAP, KEY_RATE, LEASE, Line, RATE};
use std::collections::BTreeMap;

/// How much of its own running time a worker may take to stop a handler whose lease has lapsed.
const TIME_TO_STOP: Micros = SECOND / 2;

pub(super) fn check(ledger: &Ledger, report: &mut Report) {
    let (mut lanes, mut rated) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for run in ledger.jobs.values().flat_map(|job| &job.runs).filter(|run| !run.in_doubt) {
        let start = &run.start;
        // Without a key, the jobs that have had one id take turns too.
        lanes.entry((start.line, start.key.as_ref().ok_or(start.first))).or_default().push(run);
        if matches!(start.line, Line::Rated | Line::Polled) {
            rated.entry(start.line).or_default().push(run);
        }
    }
    for ((line, key), mut runs) in lanes {
        runs.sort_by_key(|run| run.start.at);
        for (index, later) in runs.iter().enumerate() {
            for (back, earlier) in (1..).zip(runs[..index].iter().rev()) {
                let mut blame = |broken| {
                    let [a, b] = [earlier, later].map(|run| (run.start.job, run.start.at));
                    report.add(broken, format!("{line:?}: (job, start) {a:?} and then {b:?}"));
                };
                if overlaps(ledger, earlier, later) {
                    blame(Broken::TwoHolders);
                } else if line == Line::Paced && is_too_soon(earlier, back, later) {
                    blame(Broken::OverLimit);
                }
                if key.is_ok() && goes_first(ledger, later.start.job, earlier.start.job) {
                    blame(Broken::OutOfOrder);
                }
            }
        }
    }
    rated.into_iter().for_each(|(line, runs)| check_rate(line, &runs, report));
}

/// Whether `later` began while `earlier` had its lease, or long before that handler was stopped.
fn overlaps(ledger: &Ledger, earlier: &Run, later: &Run) -> bool {
    let (from, to) = (later.start.at, earlier.last_seen());
    let stalls = ledger.stalls[earlier.process].iter();
    let stalled = stalls.map(|stall| stall.end.min(to).saturating_sub(stall.start.max(from)));
    from < earlier.held_until() || (from < to && to - from > stalled.sum::<Micros>() + TIME_TO_STOP)
}

/// Whether a key's limits forbade `later`, given the attempt that came `back` attempts before it.
fn is_too_soon(earlier: &Run, back: usize, later: &Run) -> bool {
    let (limit, span) = KEY_RATE;
    later.start.at < earlier.held_until() + if back >= limit { span } else { KEY_GAP }
}

/// Whether job `a` was surely in its lane, and ahead of `b`, before `b` could be claimed.
fn goes_first(ledger: &Ledger, a: u64, b: u64) -> bool {
    let in_place = |job: &Job| -> Option<Accepted> {
        let snoozed = job.runs.iter().any(|run| run.ended_as(Ending::Snoozed));
        job.accepted.filter(|_| job.moves.is_empty() && !snoozed)
    };
    match [a, b].map(|number| in_place(&ledger.jobs[&number])) {
        [Some(one), Some(other)] if one.call == other.call => (one.due, a) < (other.due, b),
        [Some(one), Some(other)] => one.due.max(one.at) < other.due,
        _ => false,
    }
}

/// A `rate` counts claims. Unless the store said when, each lies between two known times.
fn check_rate(line: Line, runs: &[&Run], report: &mut Report) {
    let claim = |run: &&Run| match (run.start.claimed, run.start.at) {
        (Some(claimed), _) => (claimed, claimed),
        (None, at) => (run.start.due.max(at.saturating_sub(LEASE)), at),
    };
    let mut claims: Vec<_> = runs.iter().map(claim).collect();
    claims.sort_unstable();
    for (limit, span) in RATE {
        for (index, &(from, _)) in claims.iter().enumerate() {
            let candidates = claims[index..].iter().take_while(|claim| claim.0 < from + span);
            let count = candidates.filter(|claim| claim.1 < from + span).count();
            if count > limit {
                let case = format!("{line:?}: {count} starts in the {span} µs from {from}");
                report.add(Broken::OverLimit, case);
            } else if count == limit {
                report.count("windows filled to their limit");
            }
        }
    }
}
