//! What a consumer tells other processes of itself.

use crate::model::time::{self, Millis, from_millis};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

/// A consumer that has not reported for this long is gone.
pub(crate) const SILENCE: Millis = 20_000;

/// A consumer of a queue, as it last reported.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// Its name: by default its host, its process and a random part.
    pub name: String,
    /// How many handlers it runs at once, or 0 if it claims by hand.
    pub concurrency: usize,
    /// When it last reported, by the store's clock.
    #[serde(serialize_with = "time::serialize")]
    pub seen: SystemTime,
    /// Whether it has shut down.
    pub stopped: bool,
    /// Its last 60 minutes that had any work, oldest first.
    pub minutes: Vec<Minute>,
}

/// What one consumer did in one minute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Minute {
    /// Minutes since 1970.
    pub minute: u64,
    /// Jobs claimed.
    pub claimed: u64,
    /// Jobs done.
    pub done: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// The time from due to claimed, summed over the jobs, in milliseconds.
    pub late_sum: u64,
    /// The longest such time.
    pub late_max: u64,
}

/// The stored form of a [`WorkerInfo`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub name: String,
    pub concurrency: usize,
    pub seen: Millis,
    pub stopped: bool,
    pub minutes: Vec<Minute>,
    /// The id of what its listener declares.
    pub build: Option<String>,
}

impl Report {
    pub(crate) fn is_live(&self, now: Millis) -> bool {
        !self.stopped && self.seen + SILENCE > now
    }
}

impl WorkerInfo {
    /// Whether it was still there at `now`, a time of the store's such as [`Counts::at`].
    ///
    /// [`Counts::at`]: crate::Counts::at
    pub fn is_listening(&self, now: SystemTime) -> bool {
        !self.stopped && self.seen + Duration::from_millis(SILENCE) > now
    }

    pub(crate) fn parse(report: &str) -> Option<Self> {
        let Report { name, concurrency, seen, stopped, minutes, .. } =
            serde_json::from_str(report).ok()?;
        Some(Self { name, concurrency, seen: from_millis(seen), stopped, minutes })
    }
}

/// A name that tells people where a consumer runs. Nothing depends on its being unique.
pub(crate) fn default_name() -> String {
    let host = gethostname::gethostname();
    format!("{}:{}:{:04x}", host.to_string_lossy(), std::process::id(), fastrand::u16(..))
}
