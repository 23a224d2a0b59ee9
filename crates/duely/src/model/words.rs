//! The small enums that people and JSON name by a word.

use crate::model::error::unknown;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};

/// Gives an enum its lower-case words, for `Display` and `FromStr`.
macro_rules! words {
    ($type:ident, $what:literal, $($variant:ident = $word:literal),+) => {
        impl $type {
            /// The word for this value in JSON and on the command line.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match word.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(unknown($what, word, &[$($word),+])),
                }
            }
        }
    };
}

/// Which of the jobs that are due goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Before all others.
    High = 1,
    /// The default.
    #[default]
    Normal = 2,
    /// When nothing else is due.
    Low = 3,
}

words!(Priority, "priority", High = "high", Normal = "normal", Low = "low");

impl Priority {
    pub(crate) fn from_rank(rank: u64) -> Self {
        match rank {
            1 => Self::High,
            3 => Self::Low,
            _ => Self::Normal,
        }
    }
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// Not yet due, or waiting for a retry.
    Scheduled,
    /// Due, and waiting for a worker or for its turn.
    Ready,
    /// Claimed by a worker.
    Running,
    /// Out of attempts, given up or expired. Stays until it is retried or removed.
    Dead,
    /// Finished, and kept for the queue's `keep_done`.
    Done,
}

words!(
    JobState,
    "state",
    Scheduled = "scheduled",
    Ready = "ready",
    Running = "running",
    Dead = "dead",
    Done = "done"
);

/// What became of a job that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It is a new job.
    Created,
    /// Its id was taken, and that job stays as it was.
    Kept,
    /// It took the place of the job with its id.
    Replaced,
}
