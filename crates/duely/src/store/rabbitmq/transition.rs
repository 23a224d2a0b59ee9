//! A message's transitions. They are its record's, with the time of death beside it.

use super::message::Message;
use crate::model::error::unsupported;
use crate::model::time::{Moment, system_micros};
use crate::store::{Fate, MAX_LAPSES, Verdict};

fn now() -> Moment {
    Moment::from_micros(system_micros())
}

impl Message {
    pub(super) fn settle(&mut self, verdict: &Verdict) {
        if let Verdict::Assign { .. } = verdict {
            return self.bury(unsupported("keys"));
        }
        let fate = self.record.settle(verdict, now());
        self.meet(fate);
    }

    /// Its lease has lapsed this many more times.
    pub(super) fn lapse(&mut self, times: u32) {
        for _ in 0..times.min(MAX_LAPSES) {
            let fate = self.record.lapse(now());
            self.meet(fate);
        }
    }

    /// Makes it dead, at the cost of no attempt.
    pub(super) fn bury(&mut self, reason: impl ToString) {
        let now = now().millis();
        self.record.note_error(now, &reason.to_string(), false);
        self.died = Some(now);
    }

    pub(super) fn revive(&mut self) {
        self.record.revive(now());
        self.died = None;
    }

    fn meet(&mut self, fate: Fate) {
        if let Fate::Dead(at) = fate {
            self.died = Some(at);
        }
    }
}
