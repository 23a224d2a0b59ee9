//! Every change that this store makes to a job's record.

use super::message::Message;
use super::time::now;
use crate::model::error::unsupported;
use crate::model::time::{Millis, system_micros};
use crate::store::{Due, LAPSED, MAX_LAPSES, Verdict};

impl Message {
    pub(super) fn settle(&mut self, verdict: Verdict) {
        if let Verdict::Retry { .. } | Verdict::Dead { .. } = verdict {
            self.record.attempts = self.record.attempts.saturating_add(1);
        }
        match verdict {
            Verdict::Done | Verdict::Release { .. } => {}
            Verdict::Retry { wait, error } => {
                self.note(error);
                self.put_off(wait);
            }
            Verdict::Snooze { wait, reason } | Verdict::Hold { wait, reason } => {
                if !reason.is_empty() {
                    self.note(reason);
                }
                self.put_off(wait);
            }
            Verdict::Dead { error } => self.bury(error),
            Verdict::Expired => self.bury("expired"),
            Verdict::Assign { .. } => self.bury(unsupported("keys")),
        }
    }

    /// Its lease has lapsed this many more times.
    pub(super) fn lapse(&mut self, times: u32) {
        for _ in 0..times.min(MAX_LAPSES) {
            self.record.lapses = self.record.lapses.saturating_add(1);
            self.note(LAPSED);
        }
        if self.record.lapses >= MAX_LAPSES {
            self.died = Some(now());
        }
    }

    /// Makes it dead, at the cost of no attempt.
    pub(super) fn bury(&mut self, reason: impl ToString) {
        self.note(reason);
        self.died = Some(now());
    }

    /// Makes a dead job ready, with all its attempts and no expiry.
    pub(super) fn revive(&mut self) {
        self.died = None;
        self.record.expires = None;
        self.record.attempts = 0;
        self.put_off(0);
    }

    fn put_off(&mut self, wait: Millis) {
        self.record.due = Due::After(wait).resolve(system_micros(), 0);
        self.record.lapses = 0;
    }

    fn note(&mut self, error: impl ToString) {
        self.record.note_error(now(), &error.to_string());
    }
}
