//! The kinds of value that a setting takes.

use std::fmt::Display;
use std::time::Duration;

use crate::{Backoff, Error, Rate, format_duration, parse_duration};

/// A kind of value, with its bounds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// A whole number from 1.
    Count {
        /// The largest.
        most: u32,
    },
    /// A duration.
    Duration {
        /// The shortest.
        least: Duration,
    },
    /// A [`Rate`].
    Rate {
        /// The largest count of one window.
        most: u32,
    },
    /// A [`Backoff`].
    Backoff,
    /// `true` or `false`.
    Switch,
}

/// Why some text is not a value of a [`Kind`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It cannot be read.
    Unreadable(Error),
    /// It breaks this rule, which is worded to follow the setting's name: `is at least 100ms`.
    Breaks(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

impl Kind {
    /// Refuses text that cannot be read, or that is out of bounds.
    pub fn check(self, text: &str) -> Result<(), Refusal> {
        match self {
            Self::Count { most } => {
                let fits = text.parse().is_ok_and(|count| (1..=most).contains(&count));
                require(fits, format_args!("is a whole number from 1 to {most}"))
            }
            Self::Duration { least } => {
                let fits = millis(parse_duration(text)?) >= millis(least);
                require(fits, format_args!("is at least {}", format_duration(least)))
            }
            Self::Rate { most } => {
                let fits = text.parse::<Rate>()?.windows().iter().all(|&(count, _)| count <= most);
                require(fits, format_args!("allows at most {most} in one window"))
            }
            Self::Backoff => text.parse::<Backoff>().map(drop).map_err(Refusal::Unreadable),
            Self::Switch => require(text.parse::<bool>().is_ok(), "is `true` or `false`"),
        }
    }

    /// The word that stands for a value in a line of usage.
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Count { .. } => "N",
            Self::Duration { .. } => "DURATION",
            Self::Rate { .. } => "RATE",
            Self::Backoff => "WAITS",
            Self::Switch => "BOOLEAN",
        }
    }
}

/// The stores count in milliseconds, and round up.
fn millis(length: Duration) -> u128 {
    length.as_nanos().div_ceil(1_000_000)
}

fn require(fits: bool, rule: impl Display) -> Result<(), Refusal> {
    if fits { Ok(()) } else { Err(Refusal::Breaks(rule.to_string())) }
}
