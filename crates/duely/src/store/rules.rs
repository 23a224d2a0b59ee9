//! A queue's settings as a store sees them.

use super::Outgoing;
use crate::model::rules::Rules;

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
