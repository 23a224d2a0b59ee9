//! Which jobs ran, how often and when.

use crate::{Due, Figures, Plan, figures, now};
use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use tokio::sync::Notify;

static LEDGER: OnceLock<Ledger> = OnceLock::new();

/// Kept to a byte a job, because it counts towards the worker's memory.
pub(crate) struct Ledger {
    runs: Vec<AtomicU8>,
    left: AtomicUsize,
    early: AtomicUsize,
    /// The last job of each key. Empty if jobs have none, or run in other processes.
    lanes: Vec<AtomicU64>,
    late_ms: Option<Mutex<Vec<f64>>>,
    pub(crate) all_ran: Notify,
}

/// The whole job handler.
pub fn handle(i: u64, due: u64) {
    let late = now() - due as f64;
    let ledger = LEDGER.get().expect("no job runs before the ledger is open");
    if late < 0.0 {
        ledger.early.fetch_add(1, Relaxed);
    }
    if let Some(late_ms) = &ledger.late_ms {
        late_ms.lock().unwrap().push(late);
    }
    if let Some(key) = (i as usize).checked_rem(ledger.lanes.len()) {
        assert!(ledger.lanes[key].swap(i, Relaxed) <= i, "a key's jobs ran out of order");
    }
    let first = ledger.runs[i as usize].fetch_add(1, Relaxed) == 0;
    if first && ledger.left.fetch_sub(1, Relaxed) == 1 {
        ledger.all_ran.notify_one();
    }
}

impl Ledger {
    pub(crate) fn open(plan: &Plan) -> &'static Self {
        LEDGER.get_or_init(|| Self {
            runs: (0..plan.jobs).map(|_| AtomicU8::new(0)).collect(),
            left: AtomicUsize::new(plan.jobs as usize),
            early: AtomicUsize::new(0),
            lanes: (0..plan.keys).filter(|_| plan.processes == 0).map(|_| 0.into()).collect(),
            late_ms: (plan.due == Due::Paced).then(Mutex::default),
            all_ran: Notify::new(),
        })
    }

    /// Fails unless each job ran exactly once.
    pub(crate) fn audit(&self) -> Result<Figures> {
        let wrong = self.runs.iter().filter(|runs| runs.load(Relaxed) != 1).count();
        ensure!(wrong == 0, "{wrong} jobs did not run exactly once");
        let mut found = figures([("early", self.early.load(Relaxed) as f64)]);
        if let Some(late_ms) = &self.late_ms {
            // The first sixth warms up the peers that compile as they run.
            let late_ms = &mut *late_ms.lock().unwrap();
            let warm = late_ms.len() / 6;
            found.extend(lateness(&mut late_ms[warm..]));
        }
        Ok(found)
    }
}

pub fn lateness(ms: &mut [f64]) -> Figures {
    ms.sort_by(f64::total_cmp);
    let at = |percent: usize| ms[ms.len() * percent / 100];
    figures([("late_min", at(0)), ("late_p50", at(50)), ("late_p99", at(99))])
}
