//! A queue's settings as a store sees them.

use super::ScheduleChange;
use crate::model::rules::Rules;
use crate::{Error, ErrorKind};

/// A queue's document, which stores do not read. Version 0 means that there is none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stored {
    pub version: u64,
    pub document: String,
}

/// The low bits of a version, which move on with each of the document's changes.
const CHANGE_BITS: u32 = 26;

/// The high bits of a version. They are drawn when the document is first written, so a process
/// that remembers them can tell when the store has lost its data.
pub(crate) fn epoch_of(version: u64) -> u64 {
    version >> CHANGE_BITS
}

pub(crate) fn version_after(version: u64) -> u64 {
    let epoch = match epoch_of(version) {
        0 => fastrand::u64(1..1 << CHANGE_BITS),
        epoch => epoch,
    };
    // The step is random. A failover can lose a change that a worker has already read, and if the
    // next change got the same version, that worker would never notice it.
    let step = fastrand::u64(1..1 << (CHANGE_BITS - 1));
    epoch << CHANGE_BITS | ((version + step) % (1 << CHANGE_BITS))
}

/// A compare-and-set of the document, and all that must change in the same step.
#[derive(Debug)]
pub(crate) struct Swap {
    pub expected: u64,
    pub new: Stored,
    pub rules: Rules,
    /// Every lane must then be looked at again.
    pub key_limits_changed: bool,
    /// For the listeners' own schedule, which follows their declarations.
    pub schedule: Option<ScheduleChange>,
}

/// Refuses to rewrite what a later release wrote, as that would erase `what`.
pub(crate) fn unknown_field(what: &str) -> Error {
    let message = format!(
        "the queue's settings hold {what} that this release of Duely does not know, and changing \
         them would erase it; upgrade Duely"
    );
    Error::new(ErrorKind::Store, message)
}
