//! A queue's counts, kept in its row because counting rows takes as long as there are rows.

use super::books::{Books, from_blob, sql, to_blob};
use super::jobs::{Place, RUNNING, SUCCESSOR, SUSPECT};
use crate::model::time::Millis;
use crate::store::{End, HORIZONS, Tally};
use crate::{Error, Result};

#[derive(Clone, PartialEq)]
pub(super) struct Counts {
    bands: [u64; RUNNING as usize + 1],
    /// For each horizon, a time and the waiting jobs that are due by it. A tally moves the time,
    /// and need only count the jobs that it passes.
    marks: [[u64; 2]; HORIZONS.len()],
}

impl Counts {
    pub(super) fn new(now: Millis) -> Self {
        Self { bands: Default::default(), marks: HORIZONS.map(|horizon| [now + horizon, 0]) }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        to_blob(self.bands.into_iter().chain(self.marks.into_iter().flatten()))
    }

    pub(super) fn decode(blob: &[u8]) -> Result<Self> {
        let numbers = from_blob(blob);
        let counts = numbers.split_first_chunk().and_then(|(bands, marks)| {
            Some(Self { bands: *bands, marks: marks.as_chunks().0.try_into().ok()? })
        });
        counts.ok_or_else(|| Error::damaged("count"))
    }

    /// Counts a job that has come to this place (1), or left it (-1).
    pub(super) fn add(&mut self, place: Place, change: i64) {
        let add = |count: &mut u64| *count = count.saturating_add_signed(change);
        self.bands.get_mut(place.band as usize).map(add);
        if place.band <= SUCCESSOR {
            self.marks
                .iter_mut()
                .filter(|[time, _]| place.at <= *time)
                .for_each(|[_, count]| add(count));
        }
    }

    pub(super) fn of(&self, band: u64) -> u64 {
        self.bands[band as usize]
    }

    /// The jobs that take up capacity.
    pub(super) fn unfinished(&self) -> u64 {
        self.bands[..SUCCESSOR as usize].iter().sum::<u64>() + self.of(RUNNING)
    }
}

impl Books<'_> {
    pub(super) fn tally(&mut self, horizons: usize) -> Result<Tally> {
        let mut due_by = Vec::new();
        for (index, horizon) in HORIZONS.into_iter().enumerate().take(horizons) {
            let ([old, count], new) = (self.totals.counts.marks[index], self.now + horizon);
            let between = "SELECT count(*) FROM jobs
                           WHERE queue = ? AND band IN (0, 1, 2, 3, 4, 5) AND at > ? AND at <= ?";
            let passed =
                self.value(between, sql![self.id, old.min(new), old.max(new)])?.unwrap_or(0);
            let count = if new > old { count + passed } else { count.saturating_sub(passed) };
            // With none passed the old mark serves as well, and a look need write nothing.
            if passed > 0 {
                self.totals.counts.marks[index] = [new, count];
            }
            due_by.push(count);
        }
        let counts = &self.totals.counts;
        Ok(Tally {
            now: self.now,
            waiting: (SUSPECT..=SUCCESSOR).map(|band| counts.of(band)).sum(),
            due_by,
            running: counts.of(RUNNING),
            dead: counts.of(End::Dead as u64),
            done: counts.of(End::Done as u64),
            first_due: self.first_time(SUSPECT..=SUCCESSOR)?,
            throttled_until: self.allowance()?.1,
            paused: self.rules.paused,
            untidy: self.totals.tidy_at <= self.now,
        })
    }
}
