//! Taking due jobs and leasing them. The twin of `redis/lua/claim.lua`.

use super::books::{Books, sql, to_blob};
use super::jobs::{Job, LOW, Place, RUNNING, SUSPECT, select};
use crate::Result;
use crate::store::{Exchange, Lease, MAX_BYTES, MAX_JOBS, Record, START};

/// The jobs taken so far. Their rows have not moved yet.
struct Taken {
    places: Vec<Place>,
    jobs: Vec<Record>,
    bytes: usize,
    most: usize,
}

impl Taken {
    fn is_full(&self) -> bool {
        self.jobs.len() >= self.most || self.bytes >= MAX_BYTES
    }
}

impl Books<'_> {
    pub(super) fn claim(&mut self, request: &Exchange) -> Result<Vec<Lease>> {
        let claim = request.claim;
        let most = self.allowance()?.0.min(MAX_JOBS as u64) as usize;
        let mut taken = Taken { places: Vec::new(), jobs: Vec::new(), bytes: 0, most };
        let mut want = claim.max;
        for band in if claim.suspect { SUSPECT } else { 1 }..=LOW {
            if self.totals.counts.of(band) > 0 {
                let (limit, followers) =
                    if band == SUSPECT { (1, 0) } else { (want, claim.followers) };
                want -= self.take_from(band, limit, followers, &mut taken)?;
            }
        }
        if taken.jobs.is_empty() {
            return Ok(Vec::new());
        }
        if !self.rules.rate.is_empty() {
            self.note_starts(taken.jobs.len())?;
        }
        let mut jobs = taken.jobs.into_iter();
        let size = if claim.lease_each { 1 } else { taken.places.len() };
        let lease = |places: &[Place]| {
            let serial = self.add_lease(places, request)?;
            Ok(Lease { serial, jobs: jobs.by_ref().take(size).collect() })
        };
        taken.places.chunks(size).map(lease).collect()
    }

    /// Returns how many jobs it took, followers aside.
    fn take_from(
        &mut self,
        band: u64,
        limit: usize,
        followers: usize,
        taken: &mut Taken,
    ) -> Result<usize> {
        let due = select!("WHERE queue = ? AND band = ? AND at <= ? ORDER BY at, serial LIMIT +?");
        let (mut due, mut count) = (self.txn.db.prepare_cached(due)?, 0);
        for job in due.query_map(sql![self.id, band, self.now, limit], Job::read)? {
            if taken.is_full() {
                break;
            }
            let job = job?;
            let key = job.record.key.clone().filter(|_| followers > 0);
            self.take(job, taken)?;
            count += 1;
            let lane = key.map(|key| self.lane_front(&key, START, followers + 1)).transpose()?;
            for follower in lane.into_iter().flatten().skip(1) {
                if taken.is_full() || follower.record.due > self.now || follower.band() == SUSPECT {
                    break;
                }
                self.take(follower, taken)?;
            }
        }
        Ok(count)
    }

    fn take(&mut self, job: Job, taken: &mut Taken) -> Result<()> {
        if let Some(key) = &job.record.key {
            let lane = self.lane(key)?;
            (lane.running, lane.head) = (lane.running + 1, None);
        }
        taken.places.push(job.place);
        let record = self.whole(job)?;
        taken.bytes += record.payload.len() + record.headers.len() + record.errors.len();
        taken.jobs.push(record);
        Ok(())
    }

    fn add_lease(&mut self, places: &[Place], request: &Exchange) -> Result<u64> {
        let (lease, deadline) = (self.next_serial(), self.soon() + request.lease);
        let slots = to_blob(places.iter().map(|place| place.serial));
        let insert = "INSERT INTO leases VALUES (?, ?, ?, ?, ?)";
        self.execute(insert, sql![self.id, lease, deadline; &*request.worker, slots])?;
        self.tidy_by(deadline);
        // What is taken from a band that can be claimed is its front, so one statement moves it.
        for run in places.chunk_by(|a, b| a.band == b.band && a.band <= LOW) {
            let (first, last) = (run[0], run[run.len() - 1]);
            self.execute(
                "UPDATE jobs SET band = 9, at = ?7 WHERE queue = ?1 AND band = ?2
                 AND (at, serial) >= (?3, ?4) AND (at, serial) <= (?5, ?6)",
                sql![self.id, first.band, first.at, first.serial, last.at, last.serial, lease],
            )?;
        }
        for &place in places {
            self.totals.counts.add(place, -1);
            self.totals.counts.add(Place { band: RUNNING, ..place }, 1);
        }
        Ok(lease)
    }
}
