//! Taking in what another queue's limits remembered, so that a move does not reset them.

use super::Engine;
use super::driver::{Driver, LaneQuery, Needs};
use crate::Result;
use crate::store::{KeyPace, Paces};

impl<D: Driver> Engine<D> {
    /// What is no newer than the queue's own is left out, so a second import adds nothing.
    pub(crate) fn restore_paces(&mut self, paces: Paces) -> Result<()> {
        let lanes = paces.keys.iter().map(|pace| LaneQuery::Key(pace.key.clone())).collect();
        self.load(Needs { lanes, ..Needs::default() })?;
        for KeyPace { key, hold, ends } in paces.keys {
            let lane = self.lane(&key)?;
            lane.row.hold = lane.row.hold.max(hold);
            if ends.last() > lane.row.ends.last() {
                lane.row.ends = ends;
            }
            lane.must_advance = true;
        }
        let mut usage = self.load_usage()?;
        // Several claims can share a millisecond, so they are not compared with each other.
        let own_last = usage.last;
        for (at, count) in paces.starts {
            if own_last.is_none_or(|last| at > last.at) {
                self.note_starts(&mut usage, at, count);
            }
        }
        Ok(())
    }
}
