//! The history, sorted by job.

use super::{Broken, Report};
use crate::history::{Ending, Event, Fate, Micros, Start};
use crate::workload::{LEASE, Line};
use std::collections::BTreeMap;
use std::ops::Range;

type Failover = (Line, Range<Micros>);

#[derive(Default)]
pub(super) struct Ledger {
    pub jobs: BTreeMap<u64, Job>,
    /// For each process.
    pub stalls: Vec<Vec<Range<Micros>>>,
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
    pub runs: Vec<Run>,
    /// At the end: the reason of each dead record, and how long each unfinished one has to wait.
    pub dead: Vec<String>,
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

pub(super) struct Run {
    pub start: Start,
    pub process: usize,
    /// `None` if the handler was killed.
    pub end: Option<(Ending, Micros)>,
    /// It began in a stall or around a failover, where its lease may have been gone unseen.
    pub in_doubt: bool,
}

impl Run {
    pub(super) fn ended_as(&self, ending: Ending) -> bool {
        self.end.is_some_and(|end| end.0 == ending)
    }

    /// The last time that its handler is known to have lived.
    pub(super) fn last_seen(&self) -> Micros {
        self.end.map_or(self.start.at, |end| end.1)
    }

    /// Until when it surely had its lease, which began no earlier than the job fell due.
    pub(super) fn held_until(&self) -> Micros {
        self.last_seen().min(self.start.at.max(self.start.due + LEASE))
    }
}

impl Ledger {
    pub(super) fn new(history: Vec<Vec<Event>>, report: &mut Report) -> Self {
        let (mut ledger, mut failovers) = (Self::default(), Vec::new());
        for events in history {
            ledger.stalls.push(Vec::new());
            events.into_iter().for_each(|event| ledger.enter(event, &mut failovers, report));
        }
        for job in ledger.jobs.values_mut() {
            job.runs.sort_by_key(|run| run.start.at);
            for run in &mut job.runs {
                let Start { line, at, .. } = run.start;
                run.in_doubt |= failovers.iter().any(|it| it.0 == line && it.1.contains(&at));
                report.count(if run.in_doubt { "attempts, lease in doubt" } else { "attempts" });
            }
        }
        ledger
    }

    fn job(&mut self, number: u64) -> &mut Job {
        self.jobs.entry(number).or_default()
    }

    fn enter(&mut self, event: Event, failovers: &mut Vec<Failover>, report: &mut Report) {
        let process = self.stalls.len() - 1;
        match event {
            Event::Accepted { job, call, due, expires, at } => {
                self.job(job).accepted = Some(Accepted { call, due, expires, at });
            }
            Event::Refused { job } => self.job(job).refused = true,
            Event::Withdrawing { job } => self.job(job).maybe_withdrawn = true,
            Event::Learned { job, fate, at } => {
                let job = self.job(job);
                job.maybe_withdrawn = false;
                job.fate = job.fate.or((fate != Fate::Spared).then_some((fate, at)));
            }
            Event::Moving { job, not_before, at } => {
                self.job(job).moves.push(Move { not_before, asked: at, confirmed: None });
            }
            Event::Moved { job, done, at } => {
                let moves = &mut self.job(job).moves;
                if let Some(asked) = moves.pop().filter(|_| done) {
                    moves.push(Move { confirmed: Some(at), ..asked });
                    report.count("reschedules");
                }
            }
            Event::Started(start) => {
                let runs = &mut self.job(start.job).runs;
                runs.reserve_exact(1);
                runs.push(Run { in_doubt: start.stalled, start, process, end: None });
            }
            Event::Ended { job, started, ending, at } => {
                let mut runs = self.job(job).runs.iter_mut();
                if let Some(run) = runs.rfind(|run| run.start.at == started) {
                    run.end = Some((ending, at));
                }
            }
            Event::Stalled { from, to } => self.stalls[process].push(from..to),
            Event::Failover { line, from, to } => {
                failovers.push((line, from..to + LEASE));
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
