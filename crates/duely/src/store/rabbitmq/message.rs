//! A job on a broker, and its life: each change is a new message in another place.

use super::layout::{Destination, Ladder};
use super::properties::Passthrough;
use super::{now, serial};
use crate::model::error::unsupported;
use crate::model::id::{Handle, Spelling};
use crate::model::time::{Millis, system_micros};
use crate::store::{Due, LAPSED, MAX_LAPSES, Outgoing, Record, Verdict};
use std::sync::Arc;

pub(super) struct Message {
    pub queue: Arc<str>,
    pub record: Record,
    pub died: Option<Millis>,
    pub passthrough: Passthrough,
}

impl Message {
    /// A job that is sent at `now`, which is in microseconds, to a queue with this `delay`.
    pub(super) fn new(
        queue: &Arc<str>,
        spelling: Spelling,
        job: Outgoing,
        now: u64,
        delay: Millis,
    ) -> Self {
        let died = job.past.as_ref().and_then(|past| past.ended).map(|(_, at)| at);
        let mut record = job.into_record(serial(), now, delay);
        record.handle = Handle::Chosen(spelling.id(&record.handle));
        Self { queue: queue.clone(), record, died, passthrough: Passthrough::default() }
    }

    /// When something must next be done with it.
    pub(super) fn wake(&self) -> Millis {
        let (due, expires) = (self.record.due, self.record.expires.unwrap_or(Millis::MAX));
        self.died.map_or(due.min(expires), |_| 0)
    }

    pub(super) fn ladder(&self) -> Ladder {
        Ladder::for_size(self.record.payload.len() + self.record.headers.len())
    }

    /// Where it belongs at this time. One that has expired dies here.
    pub(super) fn destination(&mut self, now: Millis) -> Destination {
        if self.died.is_none() && self.record.expires.is_some_and(|expires| expires <= now) {
            self.settle(Verdict::Expired);
        }
        match self.died {
            Some(_) => Destination::Dead(self.queue.clone()),
            None if self.wake() > now => self.ladder().destination(self.wake() - now),
            None if self.record.is_suspect() => Destination::Suspects(self.queue.clone()),
            None => Destination::Ready(self.queue.clone()),
        }
    }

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

    pub(super) fn lapse(&mut self, times: u32) {
        for _ in 0..times.min(MAX_LAPSES) {
            self.record.lapses = self.record.lapses.saturating_add(1);
            self.note(LAPSED);
        }
        if self.record.lapses >= MAX_LAPSES {
            self.died = Some(now());
        }
    }

    pub(super) fn bury(&mut self, reason: impl ToString) {
        self.note(reason);
        self.died = Some(now());
    }

    pub(super) fn revive(&mut self) {
        (self.died, self.record.expires, self.record.attempts) = (None, None, 0);
        self.put_off(0);
    }

    fn put_off(&mut self, wait: Millis) {
        (self.record.due, self.record.lapses) = (Due::After(wait).resolve(system_micros(), 0), 0);
    }

    fn note(&mut self, error: impl ToString) {
        self.record.note_error(now(), &error.to_string());
    }
}
