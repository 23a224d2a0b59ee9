//! Loading the jobs that a claim may take.

use super::columns::{JOB, LANE_OF_JOB, read_job};
use super::jobs::{Lanes, read_job_and_lane};
use super::statement::{Answers, Round, Statement, Ticket};
use super::tables::Tables;
use crate::Result;
use crate::store::engine::{Band, Budget, DueJobs, DueQuery, JobRow};
use crate::store::{MAX_BYTES, MAX_JOBS};
use std::collections::HashMap;

/// A ticket for each band.
pub(super) struct AskedDue(Vec<Ticket>);

impl Tables<'_> {
    pub(super) fn ask_due(&self, query: &DueQuery, round: &mut Round) -> AskedDue {
        AskedDue(query.bands.iter().map(|&band| round.add(self.front(band, query.limit))).collect())
    }

    /// The due jobs of a band, one more than `limit`, and the first that is not due.
    fn front(&self, band: Band, limit: usize) -> Statement {
        let (at, rank) = self.floors.get(band as usize).copied().unwrap_or_default();
        let select = self.sql(format!(
            "SELECT {JOB}, {LANE_OF_JOB} FROM (
               (SELECT * FROM jobs WHERE queue = $1 AND band = $2 AND (at, rank) >= ($3, $4)
                AND at <= $5 ORDER BY at, rank LIMIT $6)
               UNION ALL
               (SELECT * FROM jobs WHERE queue = $1 AND band = $2 AND at > $5
                ORDER BY at, rank LIMIT 1)) job"
        ));
        select
            .number(band as u64)
            .number(at)
            .number(rank)
            .number(self.now.millis())
            .limit(limit + 1)
    }

    pub(super) fn read_due(
        &mut self,
        query: &DueQuery,
        asked: AskedDue,
        answers: &Answers,
        lanes: &mut Lanes,
    ) -> Result<DueJobs> {
        let mut due = DueJobs::default();
        let mut candidates = Vec::new();
        for ticket in asked.0 {
            let mut jobs = answers.all(ticket, |row| read_job_and_lane(row, lanes))?;
            jobs.sort_by_key(|job| job.place);
            for job in jobs {
                if candidates.len() < query.limit && job.place.at <= self.now.millis() {
                    candidates.push(job);
                } else {
                    due.leave(&job);
                }
            }
        }
        for job in self.keep_within_budget(&mut candidates)? {
            due.leave(&job);
        }
        due.jobs = candidates;
        if query.followers > 0 {
            due.followers = self.followers(&due.jobs, query.followers)?;
        }
        Ok(due)
    }

    fn followers(&mut self, heads: &[JobRow], limit: usize) -> Result<Vec<Vec<JobRow>>> {
        let keys: Vec<_> = heads.iter().filter_map(JobRow::lane).collect();
        let (answers, ticket) = self
            .fetch(|tables, round| round.add_for(&keys, |keys| tables.behind_heads(keys, limit)))?;
        let now = self.now.millis();
        let mut jobs = Vec::new();
        for lane in answers.all(ticket, read_job)?.chunk_by(|a, b| a.lane() == b.lane()) {
            jobs.extend(lane.iter().take_while(|job| job.record.due <= now).cloned());
        }
        self.keep_within_budget(&mut jobs)?;

        let mut by_key = HashMap::<_, Vec<_>>::new();
        for job in jobs {
            by_key.entry(job.record.key.clone().unwrap_or_default()).or_default().push(job);
        }
        Ok(keys.into_iter().map(|key| by_key.remove(key).unwrap_or_default()).collect())
    }

    fn behind_heads(&self, keys: &[&str], limit: usize) -> Statement {
        let select = self.sql(format!(
            "SELECT {JOB} FROM unnest($2) wanted, LATERAL (
               SELECT * FROM jobs WHERE queue = $1 AND key = wanted AND turn <= $3
               ORDER BY turn, rank OFFSET 1 LIMIT $4) job
             LIMIT $5"
        ));
        select.blobs(keys).number(self.now.millis()).limit(limit).limit(MAX_JOBS)
    }

    /// Keeps the jobs that fit in one reply, with their payloads, and returns the rest.
    fn keep_within_budget(&mut self, jobs: &mut Vec<JobRow>) -> Result<Vec<JobRow>> {
        let whole = self.fill_payloads(jobs)?;
        let mut budget = Budget::of(whole);
        let mut kept = 0;
        while !budget.is_spent() {
            budget.spend(&jobs[kept]);
            kept += 1;
        }
        Ok(jobs.split_off(kept))
    }

    /// Fills in the payloads that lie apart, up to `MAX_BYTES`. Returns how many jobs it reached.
    pub(super) fn fill_payloads(&mut self, jobs: &mut [JobRow]) -> Result<usize> {
        let apart = jobs.iter().filter(|job| job.payload_is_apart);
        let serials: Vec<_> = apart.map(|job| job.record.serial).collect();
        let (answers, ticket) = self
            .fetch(|tables, round| round.add_for(&serials, |it| tables.payloads(it, MAX_BYTES)))?;
        let mut payloads = Self::read_payloads(ticket, &answers)?;
        let mut bytes = 0;
        for (index, job) in jobs.iter_mut().enumerate() {
            if bytes >= MAX_BYTES {
                return Ok(index);
            }
            if job.payload_is_apart {
                job.fill_payload(payloads.remove(&job.record.serial));
            }
            bytes += job.record.payload.len();
        }
        Ok(jobs.len())
    }
}
