//! How many jobs to claim ahead of free handlers.
//!
//! As many as the handlers finish in a few round trips. That keeps quick handlers busy, and is
//! none for slow ones, whose jobs are better left to other workers.

use std::time::{Duration, Instant};

const MOST: f64 = 2000.0;
const LEAST_HORIZON: Duration = Duration::from_millis(4);
const MOST_HORIZON: Duration = Duration::from_millis(200);

pub(super) struct Prefetch {
    horizon: Duration,
    /// The quick jobs that have finished, each fading over the horizon.
    recent: f64,
    faded_at: Instant,
}

impl Prefetch {
    pub(super) fn new(now: Instant) -> Self {
        Self { horizon: LEAST_HORIZON, recent: 0.0, faded_at: now }
    }

    pub(super) fn round_trip(&mut self, took: Duration) {
        self.horizon = ((self.horizon * 3 + took * 3) / 4).clamp(LEAST_HORIZON, MOST_HORIZON);
    }

    pub(super) fn saw(&mut self, handler_took: Duration) {
        if handler_took < LEAST_HORIZON {
            self.recent += 1.0;
        }
    }

    pub(super) fn fade(&mut self, now: Instant) {
        self.recent *= (-(now - self.faded_at).div_duration_f64(self.horizon)).exp();
        self.faded_at = now;
    }

    pub(super) fn jobs(&self) -> usize {
        self.recent.min(MOST) as usize
    }

    /// How long a claimed job may wait for a handler before it is handed back.
    pub(super) fn patience(&self) -> Duration {
        self.horizon * 12
    }
}
