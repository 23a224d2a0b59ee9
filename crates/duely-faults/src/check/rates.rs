//! The promise that no window holds more starts than a queue's `rate`.

use super::by_job::{Attempt, History};
use super::report::{Broken, Report};
use crate::time::Micros;
use crate::workload::{LEASE, QueueKind, RATE, Window};

/// When the store handed a job out, which is what a `rate` counts.
struct Claim {
    earliest: Micros,
    latest: Micros,
}

impl Claim {
    fn of(attempt: &Attempt) -> Self {
        let start = &attempt.start;
        match start.claimed {
            Some(claimed) => Self { earliest: claimed, latest: claimed },
            // A listener is not told. But the job was due by then, and began within its lease.
            None => {
                Self { earliest: start.due.max(start.at.saturating_sub(LEASE)), latest: start.at }
            }
        }
    }
}

pub(super) fn check(history: &History, report: &mut Report) {
    for kind in [QueueKind::Rated, QueueKind::Polled] {
        let attempts = history.sure_attempts().filter(|attempt| attempt.start.kind == kind);
        let mut claims: Vec<_> = attempts.map(Claim::of).collect();
        claims.sort_unstable_by_key(|claim| claim.earliest);
        for window in RATE {
            check_window(kind, &claims, window, report);
        }
    }
}

fn check_window(kind: QueueKind, claims: &[Claim], window: Window, report: &mut Report) {
    for (index, first) in claims.iter().enumerate() {
        let from = first.earliest;
        let end = from + window.length;
        let perhaps_inside = claims[index..].iter().take_while(|claim| claim.earliest < end);
        let count = perhaps_inside.filter(|claim| claim.latest < end).count();
        if count > window.limit {
            let case = format!("{kind:?}: {count} starts in the {} µs from {from}", window.length);
            report.add(Broken::OverLimit, case);
        } else if count == window.limit {
            report.count("windows filled to their limit");
        }
    }
}
