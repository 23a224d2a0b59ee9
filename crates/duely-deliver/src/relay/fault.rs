//! Why one half of the relay stopped.

use crate::error::Error;
use duely::ErrorKind;

pub(super) enum Fault {
    Broker(lapin::Error),
    Store(duely::Error),
    /// Trying again would not help.
    Mistake(Error),
}

impl From<lapin::Error> for Fault {
    fn from(error: lapin::Error) -> Self {
        Self::Broker(error)
    }
}

impl From<duely::Error> for Fault {
    fn from(error: duely::Error) -> Self {
        Self::Store(error)
    }
}

/// Whether the store would refuse this message however often it were sent.
pub(super) fn is_bad_input(error: &duely::Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::TooLarge)
}
