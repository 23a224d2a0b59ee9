//! Settling and renewing, and the order of an exchange. The twin of `redis/lua/exchange.lua`.

use super::books::{Books, NEVER, from_blob, number, sql};
use super::jobs::{LOW, Place, RUNNING, SUSPECT};
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Exchange, Exchanged, Stored, Token, Verdict};

impl Books<'_> {
    pub(super) fn exchange(&mut self, mut request: Exchange) -> Result<Exchanged> {
        let mut reply = Exchanged { now: self.txn.now, ..Exchanged::default() };
        request.settle.sort_by_key(|(token, _)| token.lease);
        for verdicts in request.settle.chunk_by(|a, b| a.0.lease == b.0.lease) {
            self.settle_lease(verdicts, &mut reply.stale)?;
        }
        for &lease in &request.renew {
            reply.renewed.push(self.renew(lease, request.lease)?);
        }
        self.tidy()?;
        if request.version != self.version {
            reply.config = Some(self.document()?);
            return Ok(reply);
        }
        let mut next = NEVER;
        if request.claim.max > 0 && !self.rules.paused {
            let wake_at = self.wake_at;
            reply.leases = self.claim(&request)?;
            let [due, suspect] = [self.first_time(1..=LOW)?, self.first_time(SUSPECT..=SUSPECT)?]
                .map(|it| it.unwrap_or(NEVER));
            let next_start = self.allowance()?.1;
            reply.throttled = next_start.is_some() && due <= self.now;
            reply.suspects = next_start.is_none() && suspect <= self.now;
            next = if reply.suspects { due } else { due.min(suspect) }.max(next_start.unwrap_or(0));
            // What was claimed in this very call is no reason to wake anyone.
            self.wake_at = wake_at.max(due.min(suspect).min(self.totals.tidy_at));
            if !reply.leases.is_empty() {
                self.wake(self.soon() + request.lease);
            }
        }
        reply.next = Some(next.min(self.totals.tidy_at)).filter(|&next| next < NEVER);
        Ok(reply)
    }

    pub(super) fn document(&self) -> Result<Stored> {
        let document =
            self.first("SELECT document FROM documents WHERE queue = ?", [self.id], |row| {
                row.get(0)
            })?;
        Ok(Stored { version: self.version, document: document.unwrap_or_default() })
    }

    fn slots(&self, lease: u64) -> Result<Option<Vec<u64>>> {
        let select = "SELECT slots FROM leases WHERE queue = ? AND serial = ?";
        self.first(select, sql![self.id, lease], |row| Ok(from_blob(&row.get::<_, Vec<u8>>(0)?)))
    }

    fn settle_lease(
        &mut self,
        verdicts: &[(Token, Verdict)],
        stale: &mut Vec<Token>,
    ) -> Result<()> {
        let lease = verdicts[0].0.lease;
        let slots = self.slots(lease)?.unwrap_or_default();
        let mut delete_plain = self.txn.db.prepare_cached(
            "DELETE FROM jobs WHERE queue = ? AND band = 9 AND at = ? AND serial = ? AND handle IS NULL",
        )?;
        for (token, verdict) in verdicts {
            let serial = slots.get(usize::from(token.slot)).copied().unwrap_or(0);
            let place = Place { band: RUNNING, at: lease, serial };
            let quick = *verdict == Verdict::Done && self.rules.keep_done == 0;
            if quick && delete_plain.execute(sql![self.id, lease, serial])? == 1 {
                self.totals.counts.add(place, -1);
            } else if let Some(job) = self.job_at(place)? {
                self.settle(job, Some(verdict))?;
            } else {
                stale.push(*token);
            }
        }
        self.drop_lease_if_empty(lease)
    }

    pub(super) fn drop_lease_if_empty(&self, lease: u64) -> Result<()> {
        let delete = "DELETE FROM leases WHERE queue = ?1 AND serial = ?2
                      AND NOT EXISTS (SELECT 1 FROM jobs WHERE queue = ?1 AND band = 9 AND at = ?2)";
        self.execute(delete, sql![self.id, lease]).map(drop)
    }

    /// Returns the cancelled slots, or `None` if the lease is gone.
    fn renew(&mut self, lease: u64, length: Millis) -> Result<Option<Vec<u16>>> {
        let Some(slots) = self.slots(lease)? else { return Ok(None) };
        let update = "UPDATE leases SET deadline = ? WHERE queue = ? AND serial = ?";
        self.execute(update, sql![self.soon() + length, self.id, lease])?;
        self.tidy_by(self.soon() + length);
        let select =
            "SELECT serial FROM jobs WHERE queue = ? AND band = 9 AND at = ? AND cancelled";
        let cancelled = self.all(select, sql![self.id, lease], |row| number(row, 0))?;
        let slots = (0..).zip(slots).filter(|(_, serial)| cancelled.contains(serial));
        Ok(Some(slots.map(|(slot, _)| slot).collect()))
    }
}
