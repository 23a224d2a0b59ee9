//! Injects faults until the plan is fulfilled. Several threads share one injector.

use crate::history::{Event, Log, Progress};
use crate::plan::Plan;
use crate::time::now;
use fastrand::Rng;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

pub(crate) struct Injector<'a> {
    plan: &'a Plan,
    log: &'a Log,
    progress: Progress,
    faults: AtomicU64,
    began: Instant,
}

impl<'a> Injector<'a> {
    pub(crate) fn new(plan: &'a Plan, log: &'a Log, progress: Progress) -> Self {
        Self { plan, log, progress, faults: 0.into(), began: Instant::now() }
    }

    pub(crate) fn is_fulfilled(&self) -> bool {
        self.faults.load(Relaxed) >= self.plan.faults && self.progress.jobs() >= self.plan.jobs
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.began.elapsed().as_secs() >= 60 * self.plan.minutes
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_fulfilled() || self.is_out_of_time()
    }

    /// Injects the faults in shuffled rounds, so that even a short run meets most kinds. The pause
    /// between two is `rarity` times the plan's.
    pub(crate) fn inject<F>(
        &self,
        mut rng: Rng,
        rarity: u64,
        mut faults: Vec<(&str, F)>,
        mut apply: impl FnMut(&F, &mut Rng),
    ) {
        let pause = self.plan.pause * rarity;
        while !faults.is_empty() {
            rng.shuffle(&mut faults);
            for (name, fault) in &faults {
                self.sleep_unless_over(Duration::from_millis(pause / 2 + rng.u64(..=pause)));
                if self.is_over() {
                    return;
                }
                self.log.write([Event::Fault { name: name.to_string(), at: now() }]);
                apply(fault, &mut rng);
                self.faults.fetch_add(1, Relaxed);
            }
        }
    }

    fn sleep_unless_over(&self, length: Duration) {
        let end = Instant::now() + length;
        while Instant::now() < end && !self.is_over() {
            sleep(Duration::from_millis(20));
        }
    }
}
