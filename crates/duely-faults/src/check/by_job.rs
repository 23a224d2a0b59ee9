//! The history, sorted by job.

use super::report::{Broken, Report};
use crate::history::{Action, Bulk, Ending, Event, Fate, Start};
use crate::time::Micros;
use crate::workload::{LEASE, QueueKind};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

#[derive(Default)]
pub(super) struct History {
    pub jobs: BTreeMap<u64, Job>,
    /// For each process, the spans in which it got no processor time.
    pub stalls: Vec<Vec<Range<Micros>>>,
    /// The spans in which a failover may have undone a queue's claims and settlements.
    failovers: Vec<(QueueKind, Range<Micros>)>,
    pub pauses: Vec<(QueueKind, Range<Micros>)>,
    pub bulk_actions: Vec<Bulk>,
}

#[derive(Default)]
pub(super) struct Job {
    pub accepted: Option<Accepted>,
    pub refused: bool,
    /// A cancel or a replace had no certain answer.
    pub maybe_withdrawn: bool,
    /// The first news that it was withdrawn or over.
    pub fate: Option<(Fate, Micros)>,
    /// Reschedules that took effect, or may have.
    pub moves: Vec<Move>,
    pub attempts: Vec<Attempt>,
    /// The reason of each dead record that was listed at the end.
    pub dead: Vec<String>,
    /// How long each unfinished record that was listed at the end still had to wait.
    pub waiting: Vec<Micros>,
}

#[derive(Clone, Copy)]
pub(super) struct Accepted {
    pub call: u64,
    pub due: Micros,
    pub expires: bool,
    pub at: Micros,
}

pub(super) struct Move {
    pub not_before: Micros,
    pub asked: Micros,
    pub confirmed: Option<Micros>,
}

pub(super) struct Attempt {
    pub start: Start,
    pub process: usize,
    /// `None` if the handler was killed.
    pub end: Option<(Ending, Micros)>,
    /// It began in a stall or around a failover, where its lease may have been gone unseen.
    pub in_doubt: bool,
}

impl Attempt {
    pub(super) fn ended_as(&self, ending: Ending) -> bool {
        self.end.is_some_and(|(how, _)| how == ending)
    }

    /// The last time that its handler is known to have lived.
    pub(super) fn last_seen(&self) -> Micros {
        self.end.map_or(self.start.at, |(_, at)| at)
    }

    /// Until when it surely had its lease. The lease began no earlier than the job fell due, and
    /// may never have been renewed.
    pub(super) fn held_until(&self) -> Micros {
        let first_term_ends = self.start.at.max(self.start.due + LEASE);
        self.last_seen().min(first_term_ends)
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {} at {}", self.start.job, self.start.at)
    }
}

impl History {
    /// Sorts the events of each process. Those that are faults in themselves go to the report.
    pub(super) fn sort(processes: Vec<Vec<Event>>, report: &mut Report) -> Self {
        let mut history = Self::default();
        for (process, events) in processes.into_iter().enumerate() {
            history.stalls.push(Vec::new());
            for event in events {
                history.enter(process, event, report);
            }
        }
        for bulk in history.bulk_actions.clone() {
            history.apply(&bulk);
        }
        for job in history.jobs.values_mut() {
            job.attempts.sort_by_key(|attempt| attempt.start.at);
            for attempt in &mut job.attempts {
                let start = &attempt.start;
                let mut failovers = history.failovers.iter();
                if failovers.any(|(kind, span)| *kind == start.kind && span.contains(&start.at)) {
                    attempt.in_doubt = true;
                }
                report.count(if attempt.in_doubt {
                    "attempts, lease in doubt"
                } else {
                    "attempts"
                });
            }
        }
        history
    }

    /// The attempts that surely began under a lease.
    pub(super) fn sure_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.jobs.values().flat_map(|job| &job.attempts).filter(|attempt| !attempt.in_doubt)
    }

    pub(super) fn failed_over(&self, queue: QueueKind, during: &Range<Micros>) -> bool {
        self.failovers.iter().any(|(kind, span)| *kind == queue && overlap(span, during))
    }

    pub(super) fn any_failed_over(&self, during: &Range<Micros>) -> bool {
        self.failovers.iter().any(|(_, span)| overlap(span, during))
    }

    /// What a bulk action counted, unless a fault or a failover may have disturbed it.
    pub(super) fn sure_count(&self, bulk: &Bulk) -> Option<u64> {
        bulk.counted.filter(|_| !self.failed_over(QueueKind::Operated, &(bulk.from..bulk.to)))
    }

    /// Enters a bulk action with each of its jobs. It holds from the moment that the call began.
    fn apply(&mut self, bulk: &Bulk) {
        let is_sure = self.sure_count(bulk).is_some();
        for &number in &bulk.jobs {
            let job = self.job(number);
            match bulk.action {
                Action::Cancel if is_sure => job.fate = Some((Fate::Cancelled, bulk.from)),
                Action::Cancel => job.maybe_withdrawn = true,
                Action::Reschedule { delay } => job.moves.push(Move {
                    not_before: bulk.from + delay,
                    asked: bulk.from,
                    confirmed: is_sure.then_some(bulk.from),
                }),
                Action::Retry => {}
            }
        }
    }

    fn job(&mut self, number: u64) -> &mut Job {
        self.jobs.entry(number).or_default()
    }

    fn enter(&mut self, process: usize, event: Event, report: &mut Report) {
        match event {
            Event::Accepted { job, call, due, expires, at } => {
                self.job(job).accepted = Some(Accepted { call, due, expires, at });
            }
            Event::Refused { job } => self.job(job).refused = true,
            Event::Withdrawing { job } => self.job(job).maybe_withdrawn = true,
            Event::Learned { job, fate, at } => {
                let job = self.job(job);
                job.maybe_withdrawn = false;
                if job.fate.is_none() && fate != Fate::Spared {
                    job.fate = Some((fate, at));
                }
            }
            Event::Moving { job, not_before, at } => {
                self.job(job).moves.push(Move { not_before, asked: at, confirmed: None });
            }
            Event::Moved { job, done, at } => {
                let moves = &mut self.job(job).moves;
                // A reschedule that was refused leaves no trace.
                let asked = moves.pop();
                if done && let Some(asked) = asked {
                    moves.push(Move { confirmed: Some(at), ..asked });
                    report.count("reschedules");
                }
            }
            Event::Bulk(bulk) => self.bulk_actions.push(bulk),
            Event::Paused { kind, from, to } => self.pauses.push((kind, from..to)),
            Event::Started(start) => {
                let attempts = &mut self.job(start.job).attempts;
                // Most of a million jobs have one attempt, and need no room for four.
                attempts.reserve_exact(1);
                attempts.push(Attempt { in_doubt: start.stalled, start, process, end: None });
            }
            Event::Ended { job, started, ending, at } => {
                let mut attempts = self.job(job).attempts.iter_mut();
                if let Some(attempt) = attempts.rfind(|attempt| attempt.start.at == started) {
                    attempt.end = Some((ending, at));
                }
            }
            Event::Stalled { from, to } => self.stalls[process].push(from..to),
            Event::Failover { kind, from, to } => {
                self.failovers.push((kind, from..to + LEASE));
                report.count("failovers of a queue");
            }
            Event::Fault { name, .. } => {
                report.count("faults");
                report.count(&format!("faults: {name}"));
            }
            Event::Trouble(text) => report.add(Broken::Trouble, text),
            Event::Dead { job, reason } => self.job(job).dead.push(reason),
            Event::Waiting { job, due, at } => self.job(job).waiting.push(due.saturating_sub(at)),
            Event::Counted { what, counted, listed } if counted != listed => {
                report.add(Broken::Miscounted, format!("{what}: {counted}, but {listed} listed"));
            }
            Event::Counted { .. } => {}
            Event::Left(what) => report.add(Broken::Leaked, what),
        }
    }
}

fn overlap(a: &Range<Micros>, b: &Range<Micros>) -> bool {
    a.start < b.end && b.start < a.end
}
