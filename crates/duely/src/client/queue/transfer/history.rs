//! What an export says beyond a job itself: its life so far, and what the limits remember.

use crate::model::error::unknown;
use crate::model::time::{LATEST, Millis, from_millis, system_millis};
use crate::store::{End, KeyPace, MAX_LAPSES, Past, Standing};
use crate::{Error, Failure, JobState, Result};
use serde::{Deserialize, Serialize};

#[derive(Default, PartialEq)]
pub(super) struct History {
    pub state: Option<JobState>,
    /// It is done and out of sight, and only keeps its id taken.
    pub is_remembered: bool,
    pub superseded: bool,
    pub sent_at: Option<Millis>,
    pub ended_at: Option<Millis>,
    pub attempt: u32,
    pub lapses: u32,
    pub standing: Option<Standing>,
    pub idempotency_key: Option<String>,
    pub last_error: Option<String>,
    pub errors: Vec<Failure>,
}

impl History {
    /// `None` for a job that is new.
    pub(super) fn into_past(mut self, has_key: bool) -> Option<Past> {
        if self == (Self { ended_at: self.ended_at, ..Self::default() }) {
            return None;
        }
        let sent_at = self.sent_at.unwrap_or_else(system_millis);
        let ended_at = self.ended_at.unwrap_or(sent_at);
        // A running job's attempt has not ended, and so is made again.
        let was_running = self.state == Some(JobState::Running);
        let attempts = self.attempt.saturating_sub(was_running.into());
        if let Some(error) = self.last_error.filter(|_| self.errors.is_empty()) {
            let at = from_millis(ended_at);
            self.errors.push(Failure { at, attempt: attempts, error, spent_attempt: attempts > 0 });
        }
        let end = match self.state {
            Some(JobState::Dead) => Some(End::Dead),
            Some(JobState::Done) if self.is_remembered => Some(End::Spent),
            Some(JobState::Done) => Some(End::Done),
            _ => None,
        };
        let standing = match self.standing {
            _ if !has_key || end.is_some() => Standing::ByDue,
            _ if was_running => Standing::Holding,
            standing => standing.unwrap_or(usual_standing(has_key, attempts)),
        };
        Some(Past {
            sent_at,
            attempts,
            lapses: self.lapses.min(MAX_LAPSES - 1),
            standing,
            idempotency_key: self.idempotency_key,
            errors: Failure::encode(&self.errors),
            ended: end.map(|end| (end, ended_at)),
            superseded: self.superseded && end == Some(End::Dead),
        })
    }
}

/// How a waiting job stands unless its line says otherwise.
pub(super) fn usual_standing(has_key: bool, attempts: u32) -> Standing {
    if has_key && attempts > 0 { Standing::Holding } else { Standing::ByDue }
}

pub(super) fn standing_word(standing: Standing) -> &'static str {
    match standing {
        Standing::ByDue => "by_due",
        Standing::Holding => "holding",
        Standing::Returned => "returned",
    }
}

pub(super) fn parse_standing(word: &str) -> Result<Standing> {
    let all = [Standing::ByDue, Standing::Holding, Standing::Returned];
    let found = all.into_iter().find(|&standing| standing_word(standing) == word);
    found.ok_or_else(|| unknown("standing", word, &all.map(standing_word)))
}

/// A line's `key_pace`. Its times are milliseconds since 1970, as there may be thousands.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PaceRow {
    held_until: Millis,
    ends: Vec<Millis>,
}

impl PaceRow {
    pub(super) fn new(pace: KeyPace) -> Self {
        Self { held_until: pace.hold, ends: pace.ends }
    }

    pub(super) fn checked(mut self, key: String) -> Result<KeyPace> {
        self.ends.sort_unstable();
        check_time(self.ends.last().map_or(0, |&last| last).max(self.held_until))?;
        Ok(KeyPace { key, hold: self.held_until, ends: self.ends })
    }
}

/// One of a line's `rate_starts`: when a claim was made, and how many jobs it started.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StartRow(Millis, u16);

impl StartRow {
    pub(super) fn new((at, count): (Millis, u64)) -> Self {
        Self(at, count.try_into().unwrap_or(u16::MAX))
    }

    pub(super) fn checked(self) -> Result<(Millis, u64)> {
        check_time(self.0)?;
        Ok((self.0, self.1.into()))
    }
}

fn check_time(time: Millis) -> Result<()> {
    if time > LATEST {
        return Err(Error::invalid("a time in it is past the year 9999"));
    }
    Ok(())
}
