//! The leases that a listener holds.

use super::job::Held;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Holdings {
    leases: BTreeMap<u64, Lease>,
    /// Jobs that have not left the floor, and the size of their payloads.
    pub jobs: usize,
    pub bytes: usize,
}

struct Lease {
    /// By slot; `None` once finished.
    jobs: Vec<Option<Arc<Held>>>,
    open: usize,
    /// When it was last asked for or renewed, and for how long. `None` once it has lapsed.
    term: Option<(Instant, Duration)>,
}

impl Holdings {
    pub(super) fn add(&mut self, serial: u64, jobs: &[Arc<Held>], term: (Instant, Duration)) {
        self.jobs += jobs.len();
        self.bytes += jobs.iter().map(|job| job.record.payload.len()).sum::<usize>();
        let lease = Lease {
            jobs: jobs.iter().cloned().map(Some).collect(),
            open: jobs.len(),
            term: Some(term),
        };
        self.leases.insert(serial, lease);
    }

    pub(super) fn remove(&mut self, job: &Held) {
        let Some(lease) = self.leases.get_mut(&job.token.lease) else { return };
        lease.jobs[usize::from(job.token.slot)] = None;
        lease.open -= 1;
        self.jobs -= 1;
        self.bytes -= job.record.payload.len();
        if lease.open == 0 {
            self.leases.remove(&job.token.lease);
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Held>> {
        self.leases.values().flat_map(|lease| lease.jobs.iter().flatten())
    }

    pub(super) fn serials(&self) -> Vec<u64> {
        self.leases.keys().copied().collect()
    }

    /// When the first lease will be `thirds` thirds through its term.
    pub(super) fn through(&self, thirds: u32) -> Option<Instant> {
        let terms = self.leases.values().filter_map(|lease| lease.term);
        terms.map(|(start, length)| start + length / 3 * thirds).min()
    }

    /// Takes in the store's answer to a renewal: the cancelled slots, or `None` if it is lost.
    pub(super) fn renewed(
        &mut self,
        serial: u64,
        answer: Option<Vec<u16>>,
        term: (Instant, Duration),
    ) {
        let Some(lease) = self.leases.get_mut(&serial) else { return };
        let Some(cancelled) = answer else { return lease.lapse() };
        lease.term = Some(term);
        let jobs = cancelled.into_iter().filter_map(|slot| lease.jobs.get(usize::from(slot)));
        jobs.flatten().for_each(|job| job.stop());
    }

    /// Tells the handlers whose lease could not be renewed in time to stop.
    pub(super) fn stop_lapsed(&mut self, now: Instant) {
        for lease in self.leases.values_mut() {
            if lease.term.is_some_and(|(start, length)| start + length / 3 * 3 <= now) {
                lease.lapse();
            }
        }
    }
}

impl Lease {
    fn lapse(&mut self) {
        self.term = None;
        self.jobs.iter().flatten().for_each(|job| job.stop());
    }
}
