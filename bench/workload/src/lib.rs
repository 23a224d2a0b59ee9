//! The workloads, written once for every Rust driver.
//!
//! A driver is a program that takes a [`Setup`] as one JSON argument, prints its [`Figures`] as one
//! JSON line, and lives on until its input closes, so that the runner can look at it.

mod drive;
mod ledger;
mod pages;
mod plan;

pub use drive::{Driver, drive, for_later, load, serve};
pub use ledger::{handle, lateness};
pub use pages::PAGES;
pub use plan::{Due, Feature, Plan, Setup, Task};

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// What one run measured, by name.
pub type Figures = BTreeMap<String, f64>;

pub fn figures<const N: usize>(pairs: [(&str, f64); N]) -> Figures {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// A job's payload.
#[derive(Serialize, Deserialize, Clone, Debug)]
pub struct Message {
    pub i: u64,
    /// Unix milliseconds, or 0 for an undelayed job.
    pub due: u64,
    pad: String,
}

impl Message {
    /// The size of the JSON with no digits and no padding.
    const FRAME: usize = r#"{"i":,"due":,"pad":""}"#.len();

    /// A message that is `size` bytes long as JSON, if that leaves room for its numbers.
    pub fn new(i: u64, due: u64, size: usize) -> Self {
        let digits = |n: u64| n.checked_ilog10().unwrap_or(0) as usize + 1;
        let pad = "x".repeat(size.saturating_sub(Self::FRAME + digits(i) + digits(due)));
        Self { i, due, pad }
    }

    pub fn due_time(&self) -> Option<SystemTime> {
        (self.due > 0).then(|| UNIX_EPOCH + Duration::from_millis(self.due))
    }

    /// A caller's id. Real ones arrive in no order, so neither do these.
    pub fn id(&self) -> String {
        format!("order-{:016x}", self.i.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

/// Unix time in milliseconds, with its fraction.
pub fn now() -> f64 {
    UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_secs_f64() * 1e3
}
