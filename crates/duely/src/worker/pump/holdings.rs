//! The leases that a listener holds.

use crate::worker::job::ClaimedJob;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Holdings {
    leases: BTreeMap<u64, HeldLease>,
    /// Jobs that have not left the executor, and the size of their payloads.
    pub jobs: usize,
    pub bytes: usize,
}

struct HeldLease {
    /// By slot; `None` once finished.
    jobs: Vec<Option<Arc<ClaimedJob>>>,
    open: usize,
    /// `None` once the store has said that it is gone.
    term: Option<Term>,
    /// A term ran out before its renewal was confirmed, and the handlers were told to stop. Until
    /// they do, it is still renewed if the store allows.
    lapsed: bool,
}

/// When a lease was asked for or renewed, and for how long. The store's term began no earlier.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub start: Instant,
    pub length: Duration,
}

impl Holdings {
    pub(super) fn add(&mut self, serial: u64, jobs: &[Arc<ClaimedJob>], term: Term) {
        self.jobs += jobs.len();
        self.bytes += jobs.iter().map(|job| job.record.payload.len()).sum::<usize>();
        let lease = HeldLease {
            jobs: jobs.iter().cloned().map(Some).collect(),
            open: jobs.len(),
            term: Some(term),
            lapsed: false,
        };
        self.leases.insert(serial, lease);
    }

    pub(super) fn remove(&mut self, job: &ClaimedJob) {
        let Some(lease) = self.leases.get_mut(&job.token.lease) else { return };
        lease.jobs[usize::from(job.token.slot)] = None;
        lease.open -= 1;
        self.jobs -= 1;
        self.bytes -= job.record.payload.len();
        if lease.open == 0 {
            self.leases.remove(&job.token.lease);
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<ClaimedJob>> {
        self.leases.values().flat_map(|lease| lease.jobs.iter().flatten())
    }

    pub(super) fn serials(&self) -> Vec<u64> {
        self.leases.keys().copied().collect()
    }

    /// When the first lease will be a third through its term.
    pub(super) fn renew_at(&self) -> Option<Instant> {
        let terms = self.leases.values().filter_map(|lease| lease.term);
        terms.map(|term| term.start + term.length / 3).min()
    }

    pub(super) fn lapse_at(&self) -> Option<Instant> {
        self.leases.values().filter_map(HeldLease::lapse_at).min()
    }

    /// Takes in the store's answer to a renewal: the cancelled slots, or `None` if it is lost.
    pub(super) fn renewed(&mut self, serial: u64, answer: Option<Vec<u16>>, term: Term) {
        let Some(lease) = self.leases.get_mut(&serial) else { return };
        lease.term = answer.is_some().then_some(term);
        let Some(cancelled) = answer else { return lease.lapse() };
        let jobs = cancelled.into_iter().filter_map(|slot| lease.jobs.get(usize::from(slot)));
        for job in jobs.flatten() {
            job.stop();
        }
    }

    /// Tells the handlers whose lease could not be renewed in time to stop.
    pub(super) fn stop_lapsed(&mut self, now: Instant) {
        for lease in self.leases.values_mut() {
            if lease.lapse_at().is_some_and(|at| at <= now) {
                lease.lapse();
            }
        }
    }
}

impl Drop for Holdings {
    /// A blocking handler outlives a worker that is dropped, and nothing renews its lease.
    fn drop(&mut self) {
        for job in self.all() {
            job.stop();
        }
    }
}

impl HeldLease {
    fn lapse_at(&self) -> Option<Instant> {
        self.term.filter(|_| !self.lapsed).map(|term| term.start + term.length)
    }

    fn lapse(&mut self) {
        self.lapsed = true;
        for job in self.jobs.iter().flatten() {
            job.stop();
        }
    }
}
