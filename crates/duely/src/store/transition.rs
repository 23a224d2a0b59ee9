//! What the end of an attempt does to a job's record, in the engine and on RabbitMQ.

use crate::model::time::{Due, Millis, Moment};
use crate::store::{LAPSED, MAX_LAPSES, Record, Standing, Verdict};

/// What a job is, once its attempt has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Done,
    /// Since this time.
    Dead(Millis),
    /// It runs again when it is due.
    Waits,
}

impl Record {
    pub(crate) fn settle(&mut self, verdict: &Verdict, now: Moment) -> Fate {
        match verdict {
            Verdict::Done => {
                self.spend_attempt();
                return Fate::Done;
            }
            Verdict::Dead { error } => {
                self.fail(error, now);
                return Fate::Dead(now.millis());
            }
            Verdict::Expired => return Fate::Dead(self.expire(now)),
            Verdict::Retry { wait, error } => {
                self.fail(error, now);
                self.put_off(*wait, now);
                self.stand(Standing::Holding);
            }
            Verdict::Hold { wait, reason } => {
                self.note_reason(reason, now);
                self.put_off(*wait, now);
                self.stand(Standing::Holding);
            }
            Verdict::Snooze { wait, reason } => {
                self.note_reason(reason, now);
                self.put_off(*wait, now);
                self.stand(Standing::ByDue);
            }
            Verdict::Release { .. } => self.keep_front(),
            Verdict::Assign { key } => {
                self.key = Some(key.clone());
                self.stand(Standing::ByDue);
            }
        }
        Fate::Waits
    }

    /// Its worker went silent. That costs no attempt, but a job that keeps doing so must end.
    pub(crate) fn lapse(&mut self, now: Moment) -> Fate {
        self.note_reason(LAPSED, now);
        self.lapses = self.lapses.saturating_add(1);
        self.stand(Standing::Holding);
        if self.lapses >= MAX_LAPSES { Fate::Dead(now.millis()) } else { Fate::Waits }
    }

    /// Notes that it has expired, and returns when it did.
    pub(crate) fn expire(&mut self, now: Moment) -> Millis {
        let at = self.expires.unwrap_or(now.millis());
        self.note_error(at, "expired", false);
        at
    }

    /// Makes a dead job ready, with all its attempts and no expiry.
    pub(crate) fn revive(&mut self, now: Moment) {
        self.put_off(0, now);
        self.expires = None;
        self.cancelled = false;
        self.attempts = 0;
        self.stand(Standing::ByDue);
    }

    /// A job that was claimed was at the front of its lane. It stays there, or the others of its
    /// batch would pass it by failing.
    pub(crate) fn keep_front(&mut self) {
        if self.standing == Standing::ByDue {
            self.stand(Standing::Returned);
        }
    }

    fn stand(&mut self, standing: Standing) {
        self.standing = if self.key.is_some() { standing } else { Standing::ByDue };
    }

    fn spend_attempt(&mut self) {
        self.attempts = self.attempts.saturating_add(1);
    }

    fn fail(&mut self, error: &str, now: Moment) {
        self.spend_attempt();
        self.note_error(now.millis(), error, true);
    }

    fn note_reason(&mut self, reason: &str, now: Moment) {
        if !reason.is_empty() {
            self.note_error(now.millis(), reason, false);
        }
    }

    /// A worker answered for the job, so it is no longer suspected of crashing them.
    fn put_off(&mut self, wait: Millis, now: Moment) {
        self.due = Due::After(wait).resolve(now.micros(), 0);
        self.lapses = 0;
    }
}
