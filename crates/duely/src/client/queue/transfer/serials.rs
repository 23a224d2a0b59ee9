//! A set of serials that stays small for millions of jobs.

use std::collections::HashMap;

/// Jobs that were sent together have consecutive serials, so each takes one bit of a shared word.
#[derive(Default)]
pub(super) struct Serials(HashMap<u64, u64>);

impl Serials {
    pub(super) fn contains(&self, serial: u64) -> bool {
        self.0.get(&(serial / 64)).is_some_and(|word| word & bit(serial) != 0)
    }

    pub(super) fn insert(&mut self, serial: u64) {
        *self.0.entry(serial / 64).or_default() |= bit(serial);
    }
}

fn bit(serial: u64) -> u64 {
    1 << (serial % 64)
}
