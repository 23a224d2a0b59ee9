//! The jobs that one consumer has claimed. A broker knows nothing of leases, so they are kept here.

use super::read_channel::Delivered;
use super::time::{now, serial};
use crate::model::time::Millis;
use crate::store::{Lease, Token};
use std::collections::HashMap;

/// By serial.
#[derive(Default)]
pub(super) struct Leases(HashMap<u64, LeasedJobs>);

struct LeasedJobs {
    /// By slot; `None` once settled.
    jobs: Vec<Option<Delivered>>,
    /// How many are not yet settled.
    open: usize,
    until: Millis,
}

impl Leases {
    pub(super) fn grant(&mut self, jobs: Vec<Delivered>, length: Millis) -> Lease {
        let records = jobs.iter().map(|job| job.message.record.clone()).collect();
        let serial = serial();
        let open = jobs.len();
        let jobs = jobs.into_iter().map(Some).collect();
        self.0.insert(serial, LeasedJobs { jobs, open, until: now() + length });
        Lease { serial, jobs: records }
    }

    /// Returns whether the lease was still there.
    pub(super) fn renew(&mut self, serial: u64, length: Millis) -> bool {
        let Some(lease) = self.0.get_mut(&serial) else { return false };
        lease.until = now() + length;
        true
    }

    /// The token's job, unless it has been settled or taken back.
    pub(super) fn release(&mut self, token: Token) -> Option<Delivered> {
        let lease = self.0.get_mut(&token.lease)?;
        let job = lease.jobs.get_mut(usize::from(token.slot))?.take()?;
        lease.open -= 1;
        if lease.open == 0 {
            self.0.remove(&token.lease);
        }
        Some(job)
    }

    /// Ends a lease, and gives its jobs.
    pub(super) fn revoke(&mut self, serial: u64) -> impl Iterator<Item = Delivered> {
        self.0.remove(&serial).into_iter().flat_map(|lease| lease.jobs).flatten()
    }

    /// Ends the leases that have lapsed, and gives their jobs.
    pub(super) fn lapsed(&mut self) -> impl Iterator<Item = Delivered> {
        let now = now();
        let lapsed = self.0.extract_if(move |_, lease| lease.until <= now);
        lapsed.flat_map(|(_, lease)| lease.jobs).flatten()
    }

    /// How many jobs are leased.
    pub(super) fn jobs(&self) -> usize {
        self.0.values().map(|lease| lease.open).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
