//! Keys. ARCHITECTURE.md gives a lane's invariants, which `advance` restores.

use super::Engine;
use super::driver::{Change, Driver, JobQuery, LaneQuery, Needs};
use super::rows::{Band, JobRow, LaneRow};
use crate::model::time::{LATEST, Millis, Moment};
use crate::store::{Rules, Window};
use crate::{Error, Result};

/// A lane, with what this call has done to it.
pub(super) struct OpenLane {
    pub row: LaneRow,
    as_loaded: LaneRow,
    /// Its head may no longer be the right job.
    pub must_advance: bool,
    /// However many jobs of a batch end in one call, they count once against the key's limits.
    pub attempt_ended: bool,
    /// An operator moved the job of this rank to this time, which ends a hold if that job is first.
    pub moved: Vec<(u64, Millis)>,
}

impl LaneRow {
    /// When the key's hold and limits next let it start a job.
    pub(crate) fn allowed_at(&self, rules: &Rules) -> Millis {
        let Some(&last_end) = self.ends.last() else { return self.hold };
        let mut allowed = self.hold.max(last_end + rules.key_gap);
        for &Window(limit, length) in &rules.key_rate {
            // The window is full until the attempt `limit` back has left it.
            if let Some(oldest) = self.ends.iter().rev().nth(limit as usize - 1) {
                allowed = allowed.max(oldest + length);
            }
        }
        allowed.min(LATEST)
    }

    /// When its past stops mattering, so that an empty lane can be deleted.
    pub(crate) fn forgotten_at(&self, rules: &Rules) -> Millis {
        let out_of_windows = self.ends.last().map_or(0, |last| last + longest(&rules.key_rate));
        self.allowed_at(rules).max(out_of_windows).min(LATEST)
    }

    /// Remembers that an attempt ended, and forgets the ends that no limit looks at.
    fn note_end(&mut self, now: Moment, rules: &Rules) {
        let longest = longest(&rules.key_rate);
        let too_old = self.ends.iter().take_while(|&&end| end + longest < now.millis()).count();
        self.ends.drain(..too_old);
        self.ends.push(now.soon());
        let largest_limit = rules.key_rate.iter().map(|&Window(limit, _)| limit).max();
        let needed = largest_limit.unwrap_or(u64::from(rules.key_gap > 0));
        self.ends.drain(..self.ends.len().saturating_sub(needed as usize));
    }
}

pub(super) fn longest(windows: &[Window]) -> Millis {
    windows.iter().map(|&Window(_, length)| length).max().unwrap_or(0)
}

impl<D: Driver> Engine<D> {
    /// A lane that is already open is newer than its row.
    pub(super) fn remember_lanes(&mut self, loaded: Vec<(String, LaneRow)>) {
        for (key, row) in loaded {
            self.lanes.entry(key).or_insert_with(|| OpenLane {
                as_loaded: row.clone(),
                row,
                must_advance: false,
                attempt_ended: false,
                moved: Vec::new(),
            });
        }
    }

    pub(super) fn lane(&mut self, key: &str) -> Result<&mut OpenLane> {
        if !self.lanes.contains_key(key) {
            self.load(Needs { lanes: vec![LaneQuery::Key(key.into())], ..Needs::default() })?;
        }
        self.lanes.get_mut(key).ok_or_else(|| Error::damaged("key"))
    }

    /// Gives each lane that has changed its right head, in one round for all.
    pub(super) fn advance_lanes(&mut self) -> Result<()> {
        let is_due = |lane: &OpenLane| lane.must_advance && lane.row.running == 0;
        let mut queries = Vec::new();
        for (key, lane) in self.lanes.iter().filter(|(_, lane)| is_due(lane)) {
            if lane.row.jobs > 0 {
                queries.push(JobQuery::FirstInLane(key.clone()));
                queries.extend(lane.row.head.map(JobQuery::At));
            }
        }
        let mut answers = self.load_jobs(queries)?.into_iter();
        let mut next_job =
            || answers.next().and_then(|mut jobs| jobs.pop()).ok_or_else(|| Error::damaged("key"));

        let mut lanes = std::mem::take(&mut self.lanes);
        for (key, lane) in lanes.iter_mut().filter(|(_, lane)| is_due(lane)) {
            if lane.attempt_ended {
                lane.row.note_end(self.now, self.rules());
            }
            if lane.row.jobs == 0 {
                let forgotten_at = lane.row.forgotten_at(self.rules());
                self.set_gate(&mut lane.row, forgotten_at);
            } else {
                let first = next_job()?;
                let head = lane.row.head.map(|_| next_job()).transpose()?;
                self.advance(key, lane, first, head);
            }
            lane.must_advance = false;
            lane.attempt_ended = false;
            lane.moved.clear();
        }
        self.lanes = lanes;
        Ok(())
    }

    /// Makes the lane's first job its head, unless the key must wait.
    fn advance(&mut self, key: &str, lane: &mut OpenLane, mut first: JobRow, head: Option<JobRow>) {
        let now = self.now.millis();
        if let Some(&(_, due)) = lane.moved.iter().find(|&&(rank, _)| rank == first.place.rank) {
            lane.row.hold = lane.row.hold.min(due);
        }
        let opens_at = lane.row.allowed_at(self.rules()).max(self.frozen_until(Some(key)));
        let is_open = opens_at <= now;
        self.set_gate(&mut lane.row, opens_at);
        // It joins the queue now, not at its due time, or a deep key would starve the others.
        let joins_at = first.record.due.max(now);

        if let Some(head) = head {
            let is_first = head.place == first.place;
            // A head is filed later than `joins_at` only if the clock has since gone back.
            if is_open && is_first && head.place.at <= joins_at {
                return;
            }
            let behind = self.move_row(&head, Band::Behind, head.record.due);
            lane.row.head = None;
            if is_first {
                first.place = behind;
            }
        }
        if !is_open {
            self.wake_by(opens_at);
        } else if self.is_frozen() {
            // A bulk action walks the jobs by their places, and would miss one that changed place.
            // Gates stay shut until it ends, and then this one opens.
            lane.row.gate = Some(now);
            self.tidy_by(self.frozen_until(None));
        } else {
            lane.row.head = Some(self.move_row(&first, first.claim_band(), joins_at));
            self.queue.promoted_at = self.queue.promoted_at.max(now);
            self.wake_by(joins_at);
        }
    }

    /// Has the lane looked at again at this time, if that is still to come.
    fn set_gate(&mut self, lane: &mut LaneRow, time: Millis) {
        lane.gate = None;
        if time > self.now.millis() {
            lane.gate = Some(time);
            self.tidy_by(time);
        }
    }

    pub(super) fn save_lanes(&mut self) -> Result<()> {
        self.advance_lanes()?;
        for (key, lane) in std::mem::take(&mut self.lanes) {
            if lane.row == lane.as_loaded {
                continue;
            }
            if lane.row.jobs == 0 && lane.row.gate.is_none() {
                self.changes.push(Change::DeleteLane(key));
            } else {
                self.changes.push(Change::PutLane(key, lane.row));
            }
        }
        Ok(())
    }
}
