//! A queue's own row, which every call reads first.

use super::rows::{Band, NEVER, Place};
use crate::model::time::Millis;
use crate::store::{Freeze, HORIZONS, Rules};

#[derive(Clone, PartialEq)]
pub(crate) struct QueueRow {
    pub last_serial: u64,
    /// The version of the queue's document.
    pub version: u64,
    pub rules: Rules,
    /// The stored rules hold a field that this release does not know.
    pub has_unknown_rule: bool,
    pub counts: BandCounts,
    /// No later than the first lease, expiry, gate or retention to run out.
    pub tidy_at: Millis,
    /// The first tick of its schedules.
    pub tick_at: Millis,
    /// When a job last became its lane's head. A time still to come shows that the clock went back.
    pub promoted_at: Millis,
    /// While every lane is being looked at again: the last key that has been.
    pub review_after: Option<String>,
    pub freezes: Vec<Freeze>,
}

impl QueueRow {
    pub(crate) fn new(now: Millis) -> Self {
        Self {
            last_serial: 0,
            version: 0,
            rules: Rules::default(),
            has_unknown_rule: false,
            counts: BandCounts::new(now),
            tidy_at: NEVER,
            tick_at: NEVER,
            promoted_at: 0,
            review_after: None,
            freezes: Vec::new(),
        }
    }
}

/// They are kept, because counting rows takes as long as there are rows.
#[derive(Clone, PartialEq)]
pub(crate) struct BandCounts {
    pub bands: [u64; Band::Running as usize + 1],
    /// For each horizon, a time and the waiting jobs that are due by it. A tally moves the time,
    /// and need only count the jobs that it passes.
    pub due_by: [[u64; 2]; HORIZONS.len()],
}

impl BandCounts {
    pub(super) fn new(now: Millis) -> Self {
        Self { bands: Default::default(), due_by: HORIZONS.map(|horizon| [now + horizon, 0]) }
    }

    pub(super) fn arrived(&mut self, place: Place) {
        self.add(place, 1);
    }

    pub(super) fn left(&mut self, place: Place) {
        self.add(place, -1);
    }

    fn add(&mut self, place: Place, change: i64) {
        let in_band = &mut self.bands[place.band as usize];
        *in_band = in_band.saturating_add_signed(change);
        if place.band > Band::Successor {
            return;
        }
        for [time, count] in &mut self.due_by {
            if place.at <= *time {
                *count = count.saturating_add_signed(change);
            }
        }
    }

    pub(crate) fn of(&self, band: Band) -> u64 {
        self.bands[band as usize]
    }

    pub(crate) fn waiting(&self) -> u64 {
        Band::WAITING.into_iter().map(|band| self.of(band)).sum()
    }

    /// The jobs that take up capacity. A successor shares its forerunner's.
    pub(super) fn unfinished(&self) -> u64 {
        self.waiting() - self.of(Band::Successor) + self.of(Band::Running)
    }

    /// Those of `bands` that hold any job, and so are worth a query.
    pub(crate) fn occupied(&self, bands: &[Band]) -> Vec<Band> {
        bands.iter().copied().filter(|&band| self.of(band) > 0).collect()
    }
}
