//! The settings that a store itself obeys.

use crate::model::time::Millis;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The settings that a store itself obeys. Zero means off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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

impl Rules {
    /// Reads stored rules, and says whether they hold a field that this release does not know.
    pub(crate) fn parse(json: &str) -> Result<(Self, bool)> {
        if let Ok(rules) = serde_json::from_str(json) {
            return Ok((rules, false));
        }
        let known_part = || {
            let known = serde_json::to_value(Self::default())?;
            let mut fields: Map<String, Value> = serde_json::from_str(json)?;
            fields.retain(|name, _| known.get(name).is_some());
            serde_json::from_value(fields.into())
        };
        Ok((known_part().map_err(|_| Error::damaged("setting"))?, true))
    }
}

/// At most this many in any span of this length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window(pub u64, pub Millis);
