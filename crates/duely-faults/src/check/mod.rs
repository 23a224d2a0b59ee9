//! Reads a history against the promises.

mod by_job;
mod jobs;
mod lanes;
mod operator;
mod rates;
mod report;
mod starvation;

pub use report::{Broken, Report};

use crate::history::Event;
use by_job::History;

/// Checks the events of each process.
pub fn check(processes: Vec<Vec<Event>>, on_broker: bool) -> Report {
    let mut report = Report::default();
    let history = History::sort(processes, &mut report);
    for (&number, job) in &history.jobs {
        jobs::check(number, job, &mut report);
    }
    // A broker has no keys, limits or exact order, and may hand out a job twice at once.
    if !on_broker {
        lanes::check(&history, &mut report);
        rates::check(&history, &mut report);
        operator::check(&history, &mut report);
        starvation::check(&history, &mut report);
    }
    report
}
