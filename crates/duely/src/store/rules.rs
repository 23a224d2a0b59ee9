//! A queue's settings as a store sees them.

use super::Outgoing;
use crate::time::Millis;
use serde::{Deserialize, Serialize};

/// A queue's document, which stores do not read. Version 0 means that there is none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stored {
    pub version: u64,
    pub document: String,
}

/// A compare-and-set of the document, and all that must change in the same step.
#[derive(Debug)]
pub(crate) struct Swap {
    pub expected: u64,
    pub new: Stored,
    pub rules: Rules,
    /// The limits on keys changed, so those that wait must be looked at again.
    pub reopen_keys: bool,
    /// Ticks of schedules. No capacity refuses them.
    pub jobs: Vec<Outgoing>,
}

/// The settings that a store itself obeys. Zero means off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub delay: Millis,
    pub rate: Vec<Window>,
    pub capacity: u64,
    pub key_rate: Vec<Window>,
    pub key_gap: Millis,
    pub key_capacity: u64,
    pub keep_done: Millis,
    pub dedupe_for: Millis,
    pub paused: bool,
}

/// At most this many in any span of this length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window(pub u64, pub Millis);
