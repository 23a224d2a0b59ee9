//! What went wrong with a job, and how that is stored.

use crate::model::id::number;
use crate::model::time::{self, from_millis, to_millis};
use serde::Serialize;
use std::time::SystemTime;

/// How many of a job's failures are stored.
const KEPT: usize = 10;
/// How many bytes of an error's text are stored.
const LONGEST: usize = 1000;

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
            bytes.extend((error.len() as u16).to_be_bytes());
            bytes.extend(error.as_bytes());
        }
        bytes
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Vec<Self> {
        std::iter::from_fn(|| {
            let head = bytes.split_off(..12)?;
            let text = bytes.split_off(..number(&head[10..]) as usize)?;
            Some(Self {
                at: from_millis(number(&head[..6])),
                attempt: number(&head[6..10]) as u32,
                error: String::from_utf8_lossy(text).into_owned(),
            })
        })
        .collect()
    }
}
