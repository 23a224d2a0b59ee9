//! The settings that a store itself obeys.

use crate::model::time::Millis;
use serde::{Deserialize, Serialize};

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
