//! Keys. The twin of `redis/lua/lanes.lua`.
//!
//! Only a lane's head can be claimed. The others wait in the `BEHIND` band, as does a first job
//! that the key's limits hold back; the lane's gate then says when to look again.

use super::books::{Books, from_blob, number, optional, sql, to_blob};
use super::jobs::{BEHIND, Job, Place, select};
use crate::model::time::{LATEST, Millis};
use crate::store::{Rules, START, Window};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Lane {
    pub jobs: u64,
    pub running: u64,
    /// Until when a handler has held the key back.
    pub hold: Millis,
    pub gate: Option<Millis>,
    pub head: Option<Place>,
    /// When its latest attempts ended, oldest first.
    ends: Vec<Millis>,
    /// In this call: the head may have to change; an attempt ended.
    pub moved: bool,
    pub ran: bool,
}

impl Lane {
    /// When the key may next start a job, and when its past stops mattering.
    pub(super) fn times(&self, rules: &Rules) -> (Millis, Millis) {
        let Some(&last) = self.ends.last() else { return (self.hold, self.hold) };
        let mut allowed = self.hold.max(last + rules.key_gap);
        let mut forgotten = allowed;
        for &Window(limit, length) in &rules.key_rate {
            let oldest = self.ends.iter().rev().nth(limit as usize - 1);
            allowed = allowed.max(oldest.map_or(0, |oldest| oldest + length));
            forgotten = forgotten.max(last + length);
        }
        (allowed.min(LATEST), forgotten.min(LATEST))
    }

    /// Remembers that an attempt ended, and forgets the ends that no limit looks at.
    fn note_end(&mut self, now: Millis, at: Millis, rules: &Rules) {
        let keep =
            rules.key_rate.iter().map(|window| window.0).fold(rules.key_gap.min(1), u64::max);
        let longest = rules.key_rate.iter().map(|window| window.1).max().unwrap_or(0);
        self.ends.drain(..self.ends.iter().take_while(|&&end| end + longest < now).count());
        self.ends.push(at);
        self.ends.drain(..self.ends.len().saturating_sub(keep as usize));
    }
}

impl Books<'_> {
    pub(super) fn load_lane(&self, key: &str) -> Result<Lane> {
        let select = "SELECT jobs, running, hold, gate, head_band, head_at, head_serial, ends
                      FROM lanes WHERE queue = ? AND key = ?";
        let lane = self.first(select, sql![self.id; key], |row| {
            let head = |band| {
                Ok::<_, rusqlite::Error>(Place {
                    band,
                    at: number(row, 5)?,
                    serial: number(row, 6)?,
                })
            };
            Ok(Lane {
                jobs: number(row, 0)?,
                running: number(row, 1)?,
                hold: number(row, 2)?,
                gate: optional(row, 3)?,
                head: optional(row, 4)?.map(head).transpose()?,
                ends: from_blob(&row.get::<_, Vec<u8>>(7)?),
                ..Lane::default()
            })
        });
        Ok(lane?.unwrap_or_default())
    }

    pub(super) fn lane(&mut self, key: &str) -> Result<&mut Lane> {
        let lane =
            if self.lanes.contains_key(key) { Lane::default() } else { self.load_lane(key)? };
        Ok(self.lanes.entry(key.into()).or_insert(lane))
    }

    /// The jobs of a key in their order, from after this turn and serial.
    pub(super) fn lane_front(
        &self,
        key: &str,
        after: (u64, u64),
        limit: usize,
    ) -> Result<Vec<Job>> {
        let select = select!(
            "INDEXED BY by_lane WHERE queue = ?1 AND key = ?5 AND turn IS NOT NULL ",
            "AND (turn, serial) > (?2, ?3) ORDER BY turn, serial LIMIT +?4"
        );
        self.all(select, sql![self.id, after.0, after.1, limit; key], Job::read)
    }

    pub(super) fn save_lanes(&mut self) -> Result<()> {
        for (key, mut lane) in std::mem::take(&mut self.lanes) {
            if lane.moved && lane.running == 0 {
                self.advance(&key, &mut lane)?;
            }
            if lane.jobs == 0 && lane.gate.is_none() {
                self.execute("DELETE FROM lanes WHERE queue = ? AND key = ?", sql![self.id; key])?;
                continue;
            }
            let [gate, band, at, serial] = [
                lane.gate,
                lane.head.map(|it| it.band),
                lane.head.map(|it| it.at),
                lane.head.map(|it| it.serial),
            ]
            .map(|number| number.map(|number| number as i64));
            self.execute(
                "REPLACE INTO lanes (queue, jobs, running, hold, key, gate, head_band, head_at, head_serial, ends)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                sql![self.id, lane.jobs, lane.running, lane.hold; key, gate, band, at, serial, to_blob(lane.ends)],
            )?;
        }
        Ok(())
    }

    /// Makes the right job the head, or none.
    fn advance(&mut self, key: &str, lane: &mut Lane) -> Result<()> {
        if lane.ran {
            lane.note_end(self.now, self.soon(), &self.rules);
        }
        let (allowed, forgotten) = lane.times(&self.rules);
        lane.gate =
            Some(if lane.jobs == 0 { forgotten } else { allowed }).filter(|&gate| gate > self.now);
        lane.gate.inspect(|&gate| self.tidy_by(gate));
        if lane.jobs == 0 {
            return Ok(());
        }
        let first = self.lane_front(key, START, 1)?.pop().ok_or_else(|| Error::damaged("key"))?;
        if let Some(head) = lane.head.take_if(|head| allowed > self.now || *head != first.place) {
            let old = self.job_at(head)?.ok_or_else(|| Error::damaged("key"))?;
            self.shift(head, BEHIND, old.record.due)?;
        }
        if allowed > self.now {
            self.wake(allowed);
        } else if lane.head.is_none() {
            // It joins the queue now, not at its due time, or a deep key would starve the others.
            let at = first.record.due.max(self.now);
            lane.head = Some(self.shift(first.place, first.band(), at)?);
            self.wake(at);
        }
        Ok(())
    }
}
