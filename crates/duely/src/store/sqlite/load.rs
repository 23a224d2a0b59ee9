//! Answering the engine's needs.

use super::columns::{read_job, read_lane, read_lease, read_schedule, read_start};
use super::columns::{select_jobs, select_lanes};
use super::driver::Tables;
use super::sql::sql;
use crate::Result;
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::store::engine::{Band, DueJobs, DueQuery, JobQuery, JobRow, LaneQuery, LaneRow};
use crate::store::engine::{Budget, Start, StartQuery, Timer};
use crate::store::engine::{LeaseQuery, LeaseRow, Leased, Loaded, Lookup, Mark, Needs, Place};
use crate::store::{Cursor, MAX_JOBS, START};
use bytes::Bytes;
use std::collections::BTreeMap;

impl Tables<'_> {
    pub(super) fn load_all(&self, needs: &Needs) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        for (handle, lookup) in &needs.lookups {
            loaded.lookups.push(self.look_up(handle, *lookup)?);
        }
        for query in &needs.jobs {
            loaded.jobs.push(self.jobs(query)?);
        }
        for query in &needs.due {
            loaded.due.push(self.due_jobs(query)?);
        }
        for query in &needs.leases {
            loaded.leases.extend(self.leases(query)?);
        }
        self.load_lanes(needs, &mut loaded)?;
        for &serial in &needs.payloads {
            loaded.payloads.push(self.payload(serial)?);
        }
        for &query in &needs.starts {
            loaded.starts.push(self.start(query)?);
        }
        for &timer in &needs.timers {
            loaded.timers.push(self.timer(timer)?);
        }
        for name in &needs.schedules {
            let select = "SELECT name, rule, job, next FROM schedules WHERE queue = ? AND name = ?";
            loaded.schedules.push(self.txn.first(select, sql![self.id; name], read_schedule)?);
        }
        if needs.document {
            let select = "SELECT document FROM documents WHERE queue = ?";
            loaded.document =
                self.txn.first(select, [self.id], |row| row.get(0))?.unwrap_or_default();
        }
        Ok(loaded)
    }

    fn look_up(&self, handle: &Handle, lookup: Lookup) -> Result<Vec<JobRow>> {
        let bytes = handle.to_bytes();
        match lookup {
            Lookup::Unfinished => {
                // Two seeks, on either side of the ended records, of which an id may have thousands.
                let select = concat!(
                    select_jobs!(
                        "INDEXED BY by_handle WHERE queue = ?1 AND handle = ?2 AND band <= 5"
                    ),
                    " UNION ALL ",
                    select_jobs!(
                        "INDEXED BY by_handle WHERE queue = ?1 AND handle = ?2 AND band = 9"
                    ),
                );
                let filed = self.txn.all(select, sql![self.id; bytes], read_job)?;
                match *handle {
                    Handle::Generated { due, serial } if filed.is_empty() => {
                        Ok(Vec::from_iter(self.plain_job(due, serial)?))
                    }
                    _ => Ok(filed),
                }
            }
            Lookup::LastEnded(end) => {
                let select = select_jobs!(
                    "INDEXED BY by_handle WHERE queue = ? AND band = ? AND handle = ? ",
                    "ORDER BY at DESC, rank DESC LIMIT 1"
                );
                self.txn.all(select, sql![self.id, end; bytes], read_job)
            }
            Lookup::EndedAt(at) => {
                let select = select_jobs!(
                    "INDEXED BY by_handle WHERE queue = ? AND at = ? AND handle = ? ",
                    "AND band IN (6, 7, 8)"
                );
                self.txn.all(select, sql![self.id, at; bytes], read_job)
            }
            Lookup::EndedWith(serial) => {
                let select = select_jobs!(
                    "INDEXED BY by_handle WHERE queue = ? AND coalesce(serial, rank) = ? ",
                    "AND handle = ? AND band IN (6, 7, 8)"
                );
                self.txn.all(select, sql![self.id, serial; bytes], read_job)
            }
            Lookup::At(place) => Ok(Vec::from_iter(self.job_at(place)?)),
        }
    }

    /// A plain job waits where its id says, or runs under a lease whose span holds its serial.
    fn plain_job(&self, due: Millis, serial: u64) -> Result<Option<JobRow>> {
        let waiting = select_jobs!(
            "WHERE queue = ? AND band IN (1, 2, 3) AND at = ? AND rank = ? AND handle IS NULL"
        );
        if let Some(job) = self.txn.first(waiting, sql![self.id, due, serial], read_job)? {
            return Ok(Some(job));
        }
        let leases = "SELECT leases.serial FROM leases INDEXED BY by_span CROSS JOIN jobs
                      WHERE leases.queue = ?1 AND highest >= ?3 AND lowest <= ?3
                      AND jobs.queue = ?1 AND band = 9 AND at = leases.serial AND rank = ?3
                      AND due = ?2 AND handle IS NULL LIMIT 1";
        match self.txn.value(leases, sql![self.id, due, serial])? {
            Some(lease) => self.job_at(Place::running(lease, serial)),
            None => Ok(None),
        }
    }

    fn job_at(&self, place: Place) -> Result<Option<JobRow>> {
        let select = select_jobs!("WHERE queue = ? AND band = ? AND at = ? AND rank = ?");
        self.txn.first(select, sql![self.id, place.band, place.at, place.rank], read_job)
    }

    fn jobs(&self, query: &JobQuery) -> Result<Vec<JobRow>> {
        match *query {
            JobQuery::At(place) => Ok(Vec::from_iter(self.job_at(place)?)),
            JobQuery::FirstInLane(ref key) => self.lane_jobs(key, START, 1),
            JobQuery::Expired { limit } => {
                let select = select_jobs!(
                    "INDEXED BY by_expiry WHERE queue = ? AND expires <= ? AND band <= 4 LIMIT +?"
                );
                self.txn.all(select, sql![self.id, self.now.millis(), limit], read_job)
            }
            JobQuery::Ended { end, by, limit } => {
                let select = select_jobs!("WHERE queue = ? AND band = ? AND at <= ? LIMIT +?");
                self.txn.all(select, sql![self.id, end, by, limit], read_job)
            }
        }
    }

    /// The jobs of a key in their order, from after this turn and rank.
    pub(super) fn lane_jobs(&self, key: &str, after: Cursor, limit: usize) -> Result<Vec<JobRow>> {
        let select = select_jobs!(
            "INDEXED BY by_lane WHERE queue = ?1 AND key = ?5 AND turn IS NOT NULL ",
            "AND (turn, rank) > (?2, ?3) ORDER BY turn, rank LIMIT +?4"
        );
        self.txn.all(select, sql![self.id, after.0, after.1, limit; key], read_job)
    }

    fn due_jobs(&self, query: &DueQuery) -> Result<DueJobs> {
        let mut due = DueJobs::default();
        let mut budget = Budget::of(query.limit);
        for &band in &query.bands {
            let select = select_jobs!("WHERE queue = ? AND band = ? ORDER BY at, rank");
            let mut select = self.txn.db.prepare_cached(select)?;
            for job in select.query_map(sql![self.id, band], read_job)? {
                let job = job?;
                if budget.is_spent() || job.place.at > self.now.millis() {
                    due.leave(&job);
                    break;
                }
                let job = self.with_payload(job)?;
                budget.spend(&job);
                due.jobs.push(job);
            }
        }
        if query.followers > 0 {
            let mut budget = Budget::of(MAX_JOBS);
            for key in due.jobs.iter().filter_map(JobRow::lane) {
                due.followers.push(self.followers(key, query.followers, &mut budget)?);
            }
        }
        Ok(due)
    }

    fn followers(&self, key: &str, limit: usize, budget: &mut Budget) -> Result<Vec<JobRow>> {
        let mut followers = Vec::new();
        for job in self.lane_jobs(key, START, limit.min(budget.jobs) + 1)?.into_iter().skip(1) {
            if budget.is_spent() || job.record.due > self.now.millis() {
                break;
            }
            let job = self.with_payload(job)?;
            budget.spend(&job);
            followers.push(job);
        }
        Ok(followers)
    }

    pub(super) fn with_payload(&self, mut job: JobRow) -> Result<JobRow> {
        if job.payload_is_apart {
            job.fill_payload(self.payload(job.record.serial)?);
        }
        Ok(job)
    }

    fn payload(&self, serial: u64) -> Result<Option<Bytes>> {
        let select = "SELECT payload FROM payloads WHERE queue = ? AND serial = ?";
        let read = |row: &rusqlite::Row| Ok(row.get::<_, Vec<u8>>(0).ok());
        Ok(self.txn.first(select, sql![self.id, serial], read)?.flatten().map(Bytes::from))
    }

    fn leases(&self, query: &LeaseQuery) -> Result<Vec<Leased>> {
        match *query {
            LeaseQuery::Slots { lease, ref done, ref others } => {
                let select = "SELECT serial, deadline, worker, slots FROM leases WHERE queue = ? AND serial = ?";
                let Some(lease) = self.txn.first(select, sql![self.id, lease], read_lease)? else {
                    return Ok(Vec::new());
                };
                let mut jobs = Vec::new();
                let slot_at = |&index: &u16| lease.slots.get(usize::from(index));
                let done = done.iter().filter_map(slot_at).filter(|slot| slot.mark != Mark::Plain);
                for slot in done.chain(others.iter().filter_map(slot_at)) {
                    if slot.mark != Mark::Closed {
                        jobs.extend(self.job_at(Place::running(lease.serial, slot.rank))?);
                    }
                }
                Ok(vec![self.with_successors(lease, jobs)?])
            }
            LeaseQuery::Lapsed { limit } => {
                let select = "SELECT serial, deadline, worker, slots FROM leases
                              WHERE queue = ? AND deadline <= ? ORDER BY deadline, serial LIMIT +?";
                let params = sql![self.id, self.now.millis(), limit];
                let mut lapsed = Vec::new();
                let mut count = 0;
                for lease in self.txn.all(select, params, read_lease)? {
                    let select = select_jobs!("WHERE queue = ? AND band = 9 AND at = ?");
                    let jobs = self.txn.all(select, sql![self.id, lease.serial], read_job)?;
                    count += jobs.len();
                    lapsed.push(self.with_successors(lease, jobs)?);
                    if count >= limit {
                        break;
                    }
                }
                Ok(lapsed)
            }
        }
    }

    fn with_successors(&self, lease: LeaseRow, jobs: Vec<JobRow>) -> Result<Leased> {
        let mut successors = Vec::new();
        // One look at the band, which is nearly always empty, saves one for each job.
        if !jobs.is_empty() && self.first_time(Band::Successor)?.is_some() {
            for job in &jobs {
                let select = select_jobs!(
                    "INDEXED BY by_handle WHERE queue = ? AND handle = ? AND band = 5"
                );
                let handle = job.record.handle.to_bytes();
                successors.extend(self.txn.first(select, sql![self.id; handle], read_job)?);
            }
        }
        Ok(Leased { lease, jobs, successors })
    }

    fn load_lanes(&self, needs: &Needs, loaded: &mut Loaded) -> Result<()> {
        let mut lanes = BTreeMap::new();
        for query in &needs.lanes {
            let found = match *query {
                LaneQuery::Key(ref key) if lanes.contains_key(key) => {
                    loaded.keys.push(vec![key.clone()]);
                    continue;
                }
                LaneQuery::Key(ref key) => vec![(key.clone(), self.lane(key)?)],
                LaneQuery::GateOpen { limit } => {
                    let select =
                        select_lanes!("INDEXED BY by_gate WHERE queue = ? AND gate <= ? LIMIT +?");
                    self.txn.all(select, sql![self.id, self.now.millis(), limit], read_lane)?
                }
                LaneQuery::After { ref key, limit } => {
                    let select = select_lanes!(
                        "WHERE queue = ?1 AND key > ?3 AND jobs > 0 ORDER BY key LIMIT +?2"
                    );
                    self.txn.all(select, sql![self.id, limit; key], read_lane)?
                }
            };
            loaded.keys.push(found.iter().map(|(key, _)| key.clone()).collect());
            lanes.extend(found);
        }

        let answers = needs.jobs.iter().zip(&loaded.jobs);
        let expired = answers.filter(|(query, _)| matches!(query, JobQuery::Expired { .. }));
        let jobs = (loaded.lookups.iter())
            .chain(expired.map(|(_, jobs)| jobs))
            .chain(loaded.due.iter().map(|due| &due.jobs))
            .chain(loaded.leases.iter().map(|leased| &leased.jobs));
        for key in jobs.flatten().filter_map(JobRow::lane) {
            if !lanes.contains_key(key) {
                lanes.insert(key.into(), self.lane(key)?);
            }
        }
        loaded.lanes = lanes.into_iter().collect();
        Ok(())
    }

    fn lane(&self, key: &str) -> Result<LaneRow> {
        let select = select_lanes!("WHERE queue = ? AND key = ?");
        let lane = self.txn.first(select, sql![self.id; key], read_lane)?;
        Ok(lane.map(|(_, lane)| lane).unwrap_or_default())
    }

    fn start(&self, query: StartQuery) -> Result<Option<Start>> {
        match query {
            StartQuery::FirstAfter(time) => {
                let select = "SELECT at, earlier, count FROM starts WHERE queue = ? AND at > ?
                              ORDER BY at, earlier LIMIT 1";
                self.txn.first(select, sql![self.id, time], read_start)
            }
            StartQuery::Last => {
                let select = "SELECT at, earlier, count FROM starts WHERE queue = ?
                              ORDER BY at DESC, earlier DESC LIMIT 1";
                self.txn.first(select, [self.id], read_start)
            }
        }
    }

    fn timer(&self, timer: Timer) -> Result<Option<Millis>> {
        let select = match timer {
            Timer::Ended(end) => return self.first_time(end.into()),
            Timer::Deadline => "SELECT min(deadline) FROM leases WHERE queue = ?",
            Timer::Expiry => {
                "SELECT min(expires) FROM jobs INDEXED BY by_expiry
                 WHERE queue = ? AND expires IS NOT NULL AND band <= 4"
            }
            Timer::Gate => {
                "SELECT min(gate) FROM lanes INDEXED BY by_gate WHERE queue = ? AND gate IS NOT NULL"
            }
            Timer::Tick => "SELECT min(next) FROM schedules WHERE queue = ?",
        };
        self.txn.value(select, [self.id])
    }

    pub(super) fn first_time(&self, band: Band) -> Result<Option<Millis>> {
        self.txn.value("SELECT min(at) FROM jobs WHERE queue = ? AND band = ?", sql![self.id, band])
    }
}
