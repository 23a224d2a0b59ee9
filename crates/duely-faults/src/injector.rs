//! Injects faults until the plan is fulfilled. Several threads share one injector.

use crate::history::{Event, Log, Progress};
use crate::plan::{Plan, Store};
use crate::time::now;
use fastrand::Rng;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

pub(crate) struct Injector<'a> {
    plan: &'a Plan,
    log: &'a Log,
    progress: Progress,
    faults: AtomicU64,
    /// Even the shortest run goes on until each of the operator's scenarios has been played.
    awaits_operator: AtomicBool,
    began: Instant,
}

impl<'a> Injector<'a> {
    pub(crate) fn new(plan: &'a Plan, log: &'a Log, progress: Progress) -> Self {
        let awaits_operator = AtomicBool::new(plan.store != Store::Rabbitmq);
        Self { plan, log, progress, faults: 0.into(), awaits_operator, began: Instant::now() }
    }

    pub(crate) fn is_fulfilled(&self) -> bool {
        self.faults.load(Relaxed) >= self.plan.faults
            && self.progress.jobs() >= self.plan.jobs
            && !self.awaits_operator.load(Relaxed)
    }

    pub(crate) fn stop_awaiting_operator(&self) {
        self.awaits_operator.store(false, Relaxed);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_fulfilled() || self.began.elapsed().as_secs() >= 60 * self.plan.minutes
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
