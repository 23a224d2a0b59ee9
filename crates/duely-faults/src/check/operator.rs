//! The promises to an operator: a bulk action counts truly and keeps order, and a pause holds.
//!
//! That no cancelled job starts, and no moved job starts early, is checked with each job.

use super::by_job::History;
use super::report::{Broken, Report};
use crate::history::{Action, Bulk};

pub(super) fn check(history: &History, report: &mut Report) {
    for bulk in &history.bulk_actions {
        let Some(counted) = history.sure_count(bulk) else {
            report.count("bulk actions, cut short by a fault");
            continue;
        };
        report.count("bulk actions");
        if counted != bulk.jobs.len() as u64 {
            let case = format!("{bulk} counted {counted}");
            report.add(Broken::Miscounted, case);
        }
        if bulk.action != Action::Cancel {
            check_order(history, bulk, report);
        }
    }
    check_pauses(history, report);
}

fn check_order(history: &History, bulk: &Bulk, report: &mut Report) {
    let mut starts = Vec::new();
    for (position, number) in bulk.jobs.iter().enumerate() {
        let attempts = history.jobs[number].attempts.iter();
        let afterwards = attempts.filter(|it| !it.in_doubt && it.start.at > bulk.from);
        starts.extend(afterwards.map(|attempt| (position, attempt)));
    }
    starts.sort_by_key(|(_, attempt)| attempt.start.at);
    for [(earlier_position, earlier), (later_position, later)] in starts.array_windows() {
        if later_position < earlier_position {
            report.add(Broken::OutOfOrder, format!("after {bulk}: {earlier}, and then {later}"));
        }
    }
}

/// A job that was claimed before a pause may still start. One that fell due during it may not.
fn check_pauses(history: &History, report: &mut Report) {
    for (kind, span) in &history.pauses {
        report.count("pauses");
        if history.failed_over(*kind, span) {
            continue;
        }
        for attempt in history.sure_attempts() {
            let start = &attempt.start;
            if start.kind == *kind && start.due > span.start && start.at < span.end {
                report.add(Broken::NotPaused, format!("{kind:?}: {attempt}, paused in {span:?}"));
            }
        }
    }
}
