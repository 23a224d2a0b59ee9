//! Changing a queue's settings and schedules, and making the jobs of ticks.

use super::Engine;
use super::driver::{Change, Driver, LaneQuery, Needs, Timer};
use super::rows::NEVER;
use crate::Result;
use crate::model::time::Millis;
use crate::store::{ScheduleChange, Swap, Tick, unknown_field};

impl<D: Driver> Engine<D> {
    /// Returns whether the stored version was the expected one.
    pub(crate) fn swap_config(&mut self, swap: Swap) -> Result<bool> {
        if self.queue.version != swap.expected {
            return Ok(false);
        }
        if self.queue.has_unknown_rule {
            return Err(unknown_field("a rule"));
        }
        self.queue.version = swap.new.version;
        self.changes.push(Change::PutDocument(swap.new.document));
        if swap.key_limits_changed {
            self.review_lanes();
        }
        if self.queue.rules != swap.rules {
            self.queue.rules = swap.rules;
            // There may be less to keep.
            self.tidy_by(0);
        }
        if let Some(change) = swap.schedule {
            self.change_schedule(change)?;
        }
        self.wake_by(self.now.millis());
        self.check = true;
        Ok(true)
    }

    /// Returns the next tick of the schedule that was put, or that was removed.
    pub(crate) fn change_schedule(&mut self, change: ScheduleChange) -> Result<Option<Millis>> {
        let needs = Needs { schedules: vec![change.name().into()], ..Needs::default() };
        let old = self.load(needs)?.schedules.pop().flatten();
        let next = match change {
            ScheduleChange::Put(mut new) => {
                // With the same rule it keeps its cursor, so a restart skips and repeats no tick.
                if let Some(old) = old.filter(|old| old.rule == new.rule) {
                    new.next = old.next;
                }
                let next = new.next;
                self.changes.push(Change::PutSchedule(new));
                Some(next)
            }
            ScheduleChange::Remove(name) => {
                self.changes.push(Change::DeleteSchedule(name));
                old.map(|old| old.next)
            }
        };
        let first_tick = self.queue.tick_at;
        self.find_first_tick()?;
        self.check |= self.queue.tick_at < first_tick;
        Ok(next)
    }

    /// Makes the job of each tick that nobody else has, and moves its schedule on. Returns the
    /// first tick that is left.
    pub(crate) fn tick(&mut self, ticks: Vec<Tick>) -> Result<Option<Millis>> {
        let needs = Needs {
            schedules: ticks.iter().map(|tick| tick.name.clone()).collect(),
            lanes: ticks
                .iter()
                .filter_map(|tick| tick.job.key.clone())
                .map(LaneQuery::Key)
                .collect(),
            ..Needs::default()
        };
        let schedules = self.load(needs)?.schedules;
        for (tick, stored) in ticks.into_iter().zip(schedules) {
            if stored.is_some_and(|stored| stored.next == tick.due && stored.rule == tick.rule) {
                self.changes.push(Change::MoveSchedule { name: tick.name, next: tick.next });
                self.admit(tick.job, false)?;
            }
        }
        self.find_first_tick()?;
        Ok(Some(self.queue.tick_at).filter(|&tick| tick < NEVER))
    }

    fn find_first_tick(&mut self) -> Result<()> {
        let needs = Needs { timers: vec![Timer::Tick], ..Needs::default() };
        self.queue.tick_at = self.load(needs)?.timers.pop().flatten().unwrap_or(NEVER);
        Ok(())
    }
}
