//! What went wrong with a job, and how that is stored.

use crate::model::id::number;
use crate::model::time::{self, from_millis, to_millis};
use serde::Serialize;
use std::time::SystemTime;

/// How many of a job's failures are stored.
const KEPT: usize = 10;
/// How many bytes of an error's text are stored.
const LONGEST: usize = 1000;
/// The top bits of a stored length say whether the failure spent an attempt. Format 1 set neither.
const SPENT: u16 = 1 << 14;
const FREE: u16 = 2 << 14;

/// One thing that went wrong with a job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// When it happened.
    #[serde(serialize_with = "time::serialize")]
    pub at: SystemTime,
    /// How many attempts had been made by then.
    pub attempt: u32,
    /// What happened.
    pub error: String,
    /// Whether it used up an attempt. A hold, a snooze, an expiry and a lapsed lease do not.
    pub spent_attempt: bool,
}

impl Failure {
    /// Cuts an error's text to the size that is stored.
    pub(crate) fn shorten(mut error: String) -> String {
        error.truncate(error.floor_char_boundary(LONGEST));
        error
    }

    /// The stored form of the latest failures: for each, time (6 bytes), attempt (4), length (2)
    /// and text.
    pub(crate) fn encode(failures: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for failure in &failures[failures.len().saturating_sub(KEPT)..] {
            let error = Self::shorten(failure.error.clone());
            bytes.extend(&to_millis(failure.at).to_be_bytes()[2..]);
            bytes.extend(failure.attempt.to_be_bytes());
            let cost = if failure.spent_attempt { SPENT } else { FREE };
            bytes.extend((error.len() as u16 | cost).to_be_bytes());
            bytes.extend(error.as_bytes());
        }
        bytes
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Vec<Self> {
        let mut failures: Vec<Self> = Vec::new();
        while let Some(head) = bytes.split_off(..12) {
            let length = number(&head[10..]) as u16;
            let Some(text) = bytes.split_off(..usize::from(length % SPENT)) else { break };
            let attempt = number(&head[6..10]) as u32;
            let spent_attempt = match length & (SPENT | FREE) {
                0 => Self::seems_spent(attempt, &failures),
                cost => cost == SPENT,
            };
            failures.push(Self {
                at: from_millis(number(&head[..6])),
                attempt,
                error: String::from_utf8_lossy(text).into_owned(),
                spent_attempt,
            });
        }
        failures
    }

    /// For a failure that does not say: one that spent no attempt repeats the number before it.
    pub(crate) fn seems_spent(attempt: u32, earlier: &[Self]) -> bool {
        attempt > 0 && earlier.last().is_none_or(|last| last.attempt != attempt)
    }
}
