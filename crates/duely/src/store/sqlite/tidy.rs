//! The queue's rate, and all that happens because time has passed. The twin of
//! `redis/lua/tidy.lua`.

use super::books::{Books, NEVER, number, sql};
use super::jobs::{Job, select};
use crate::Result;
use crate::model::time::{LATEST, Millis};
use crate::store::{End, Window};

/// The most of each kind that one call tidies, so that it never holds the lock for long.
const TIDY: usize = 500;

impl Books<'_> {
    /// How many jobs may start now, and if none, when one may.
    pub(super) fn allowance(&self) -> Result<(u64, Option<Millis>)> {
        let (mut left, mut next_start) = (u64::MAX, None);
        for &Window(limit, length) in &self.rules.rate {
            let first = "SELECT at, earlier FROM starts WHERE queue = ? AND at > ? ORDER BY at, earlier LIMIT 1";
            let from = self.now.saturating_sub(length);
            let first = self
                .first(first, sql![self.id, from], |row| Ok((number(row, 0)?, number(row, 1)?)))?;
            let total = self.last_start()?.1;
            let (at, earlier) = first.unwrap_or((0, total));
            left = left.min(limit.saturating_sub(total - earlier));
            if total - earlier >= limit {
                next_start = next_start.max(Some((at + length).min(LATEST)));
            }
        }
        Ok((left, next_start))
    }

    /// The time of the last claim under a rate, and all the starts up to its end.
    fn last_start(&self) -> Result<(Millis, u64)> {
        let last = "SELECT at, earlier + count FROM starts WHERE queue = ? ORDER BY at DESC, earlier DESC LIMIT 1";
        Ok(self
            .first(last, [self.id], |row| Ok((number(row, 0)?, number(row, 1)?)))?
            .unwrap_or_default())
    }

    pub(super) fn note_starts(&mut self, count: usize) -> Result<()> {
        let (last, total) = self.last_start()?;
        self.execute(
            "INSERT INTO starts VALUES (?, ?, ?, ?)",
            sql![self.id, self.soon().max(last), total, count],
        )?;
        self.trim_starts()
    }

    fn trim_starts(&mut self) -> Result<()> {
        let longest = self.rules.rate.iter().map(|window| window.1).max().unwrap_or(0);
        let delete = "DELETE FROM starts WHERE queue = ? AND at <= ?";
        self.execute(delete, sql![self.id, self.now.saturating_sub(longest)])?;
        if let (last @ 1.., _) = self.last_start()? {
            self.tidy_by(last + longest);
        }
        Ok(())
    }

    pub(super) fn tidy(&mut self) -> Result<()> {
        if self.totals.tidy_at <= self.now {
            self.totals.tidy_at = NEVER;
            self.recover()?;
            self.expire()?;
            self.open_gates()?;
            self.trim_history(End::Done)?;
            self.trim_history(End::Spent)?;
            self.trim_starts()?;
            self.save_lanes()?;
            for first in [
                "SELECT min(deadline) FROM leases WHERE queue = ?",
                "SELECT min(expires) FROM jobs INDEXED BY by_expiry
                 WHERE queue = ? AND expires IS NOT NULL AND band <= 4",
                "SELECT min(gate) FROM lanes INDEXED BY by_gate WHERE queue = ? AND gate IS NOT NULL",
            ] {
                self.tidy_by(self.value(first, [self.id])?.unwrap_or(NEVER));
            }
        }
        self.save_lanes()
    }

    fn recover(&mut self) -> Result<()> {
        let lapsed = "SELECT serial FROM leases WHERE queue = ? AND deadline <= ?";
        let mut count = 0;
        for lease in self.all(lapsed, sql![self.id, self.now], |row| number(row, 0))? {
            let held = select!("WHERE queue = ? AND band = 9 AND at = ?");
            for job in self.all(held, sql![self.id, lease], Job::read)? {
                self.settle(job, None)?;
                count += 1;
            }
            self.drop_lease_if_empty(lease)?;
            if count >= TIDY {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn expire(&mut self) -> Result<()> {
        let expired =
            select!("INDEXED BY by_expiry WHERE queue = ? AND expires <= ? AND band <= 4 LIMIT +?");
        for job in self.all(expired, sql![self.id, self.now, TIDY], Job::read)? {
            self.delist(&job)?;
            self.bury_expired(job)?;
        }
        Ok(())
    }

    fn open_gates(&mut self) -> Result<()> {
        let open =
            "SELECT key FROM lanes INDEXED BY by_gate WHERE queue = ? AND gate <= ? LIMIT +?";
        for key in self.all(open, sql![self.id, self.now, TIDY], |row| row.get::<_, String>(0))? {
            let lane = self.lane(&key)?;
            (lane.gate, lane.moved) = (None, true);
        }
        Ok(())
    }

    fn trim_history(&mut self, end: End) -> Result<()> {
        let (band, kept) = (end as u64, self.retention(end));
        let old = select!("WHERE queue = ? AND band = ? AND at <= ? LIMIT +?");
        for job in
            self.all(old, sql![self.id, band, self.now.saturating_sub(kept), TIDY], Job::read)?
        {
            self.delete(job.place)?;
            match (end, job.place.at) {
                (End::Done, at) => self.retire(job, at)?,
                _ => self.forget(&job)?,
            }
        }
        self.first_time(band..=band)?.inspect(|first| self.tidy_by(first + kept));
        Ok(())
    }
}
