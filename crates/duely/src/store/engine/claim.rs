//! Taking due jobs and leasing them.

use super::Engine;
use super::driver::{Change, Driver, DueJobs, DueQuery, Needs};
use super::rate::Usage;
use super::rows::{Band, JobRow, LeaseRow, Mark, NEVER, Place, Slot};
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Claim, Exchange, Exchanged, Lease, MAX_BYTES, MAX_JOBS, Standing, Window};

/// The jobs of a claim so far. Their rows have not moved yet.
struct Taken {
    jobs: Vec<JobRow>,
    bytes: usize,
    most: usize,
}

impl Taken {
    fn is_full(&self) -> bool {
        self.jobs.len() >= self.most || self.bytes >= MAX_BYTES
    }
}

impl<D: Driver> Engine<D> {
    /// Fills in the reply, and returns when a claim is next worth making.
    pub(super) fn claim(&mut self, request: &Exchange, reply: &mut Exchanged) -> Result<Millis> {
        let now = self.now.millis();
        let (mut usage, suspects, others) = self.load_due(request.claim)?;
        let most = usage.allowance().min(MAX_JOBS as u64) as usize;
        let want = request.claim.max.min(most);

        let mut taken = Taken { jobs: Vec::with_capacity(others.jobs.len()), bytes: 0, most };
        let next_suspect = self.take_due(suspects, want, &mut taken)?;
        let next_other = self.take_due(others, want - taken.jobs.len(), &mut taken)?;
        self.note_starts(&mut usage, self.now.soon(), taken.jobs.len() as u64);

        // What was claimed in this very call is no reason to wake anyone.
        self.wake_at = self.wake_at.max(next_other.min(next_suspect).min(self.queue.tidy_at));
        reply.leases = self.lease(taken.jobs, request);

        let next_start = usage.next_start();
        reply.throttled = next_start.is_some() && next_other <= now;
        reply.suspects = next_suspect <= now;
        // A caller that may not take a suspect now will ask when it may.
        let will_ask_later = reply.suspects && !request.claim.suspect;
        let next_due = if will_ask_later { next_other } else { next_other.min(next_suspect) };
        Ok(next_due.max(next_start.unwrap_or(0)))
    }

    /// In one round: what the `rate` has counted, a due suspect, and the other due jobs.
    fn load_due(&mut self, claim: Claim) -> Result<(Usage, DueJobs, DueJobs)> {
        let limits = self.rules().rate.iter().map(|&Window(limit, _)| limit as usize);
        let limit = limits.fold(claim.max.min(MAX_JOBS), usize::min);
        let counts = &self.queue.counts;
        let suspects = DueQuery {
            bands: counts.occupied(&[Band::Suspect]),
            limit: claim.suspect.into(),
            followers: 0,
        };
        let others = DueQuery {
            bands: counts.occupied(&Band::PRIORITIES),
            limit,
            followers: claim.followers,
        };
        let needs = Needs { due: vec![suspects, others], ..self.needs_for_usage() };
        let mut loaded = self.load(needs)?;
        let others = loaded.due.pop().unwrap_or_default();
        let suspects = loaded.due.pop().unwrap_or_default();
        Ok((self.usage(loaded.starts), suspects, others))
    }

    /// Takes up to `want` of the jobs, each with its followers. Returns the time of the first one left.
    fn take_due(&mut self, due: DueJobs, want: usize, taken: &mut Taken) -> Result<Millis> {
        let mut followers_of_each = due.followers.into_iter();
        let mut next = due.next.unwrap_or(NEVER);
        for (index, job) in due.jobs.into_iter().enumerate() {
            if index >= want || taken.is_full() {
                next = next.min(job.place.at);
                continue;
            }
            let has_key = job.record.key.is_some();
            let head = taken.jobs.len();
            self.take(job, taken)?;
            if has_key && let Some(followers) = followers_of_each.next() {
                self.take_followers(followers, taken)?;
                self.keep_in_order(&mut taken.jobs[head..]);
            }
        }
        Ok(next)
    }

    fn take_followers(&mut self, followers: Vec<JobRow>, taken: &mut Taken) -> Result<()> {
        for job in followers {
            if taken.is_full() || job.record.is_suspect() {
                break;
            }
            self.take(job, taken)?;
        }
        Ok(())
    }

    fn take(&mut self, job: JobRow, taken: &mut Taken) -> Result<()> {
        if let Some(key) = &job.record.key {
            let lane = self.lane(key)?;
            lane.row.running += 1;
            lane.row.head = None;
        }
        taken.bytes += job.record.size();
        taken.jobs.push(job);
        Ok(())
    }

    /// Jobs that fail or lapse come back in the order of their ranks. A batch is in due order, which
    /// may be another; its jobs are then ranked anew, so that it would come back as it left.
    fn keep_in_order(&mut self, batch: &mut [JobRow]) {
        if batch.is_sorted_by_key(|job| job.record.rank) {
            return;
        }
        for job in batch.iter_mut().filter(|job| job.record.standing == Standing::ByDue) {
            job.record.keep_front();
            job.record.rank = self.next_serial();
        }
    }

    fn lease(&mut self, jobs: Vec<JobRow>, request: &Exchange) -> Vec<Lease> {
        if jobs.is_empty() {
            return Vec::new();
        }
        let deadline = self.now.soon() + request.lease;
        self.tidy_by(deadline);
        // If this worker dies, another must be awake to see the lease lapse.
        self.wake_by(deadline);
        let mut add_lease = |jobs| self.add_lease(jobs, &request.worker, deadline);
        match request.claim.lease_each {
            true => jobs.into_iter().map(|job| add_lease(vec![job])).collect(),
            false => vec![add_lease(jobs)],
        }
    }

    fn add_lease(&mut self, jobs: Vec<JobRow>, worker: &str, deadline: Millis) -> Lease {
        let serial = self.next_serial();
        let mut places = Vec::with_capacity(jobs.len());
        let mut slots = Vec::with_capacity(jobs.len());
        for job in &jobs {
            let rank = job.record.rank;
            slots.push(Slot { rank, mark: if job.is_plain { Mark::Plain } else { Mark::Filed } });
            if rank == job.place.rank {
                self.queue.counts.left(job.place);
                self.queue.counts.arrived(Place::running(serial, rank));
                places.push(job.place);
            } else {
                // It was ranked anew, so its row must be rewritten.
                self.delete(job);
                self.insert(job.clone(), Band::Running, serial);
            }
        }
        let lease = LeaseRow { serial, deadline, worker: worker.into(), slots };
        self.changes.push(Change::Claim { lease, places });
        Lease { serial, jobs: jobs.into_iter().map(|job| job.record).collect() }
    }
}
