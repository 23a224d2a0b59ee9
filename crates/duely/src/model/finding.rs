//! What `doctor` reports.

use serde::Serialize;
use std::fmt::{self, Display};

/// One thing that [`Duely::doctor`](crate::Duely::doctor) looked at.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// What was looked at, such as `persistence` or `queue mail`.
    pub subject: String,
    /// What was found.
    pub found: String,
    /// What to do, unless all is well.
    pub advice: Option<String>,
}

/// How much a [`Finding`] matters, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// All is well.
    Ok,
    /// A risk, or something that may be meant.
    Warning,
    /// Jobs are being refused or left waiting, or may be lost at any moment.
    Problem,
}

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "problem",
        })
    }
}

impl Finding {
    pub(crate) fn ok(subject: &str, found: impl Display) -> Self {
        Self { level: Level::Ok, subject: subject.into(), found: found.to_string(), advice: None }
    }

    pub(crate) fn warning(subject: &str, found: impl Display, advice: &str) -> Self {
        Self { level: Level::Warning, advice: Some(advice.into()), ..Self::ok(subject, found) }
    }

    pub(crate) fn problem(subject: &str, found: impl Display, advice: &str) -> Self {
        Self { level: Level::Problem, ..Self::warning(subject, found, advice) }
    }
}

/// A number of bytes, for people.
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "redis"))]
pub(crate) fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
