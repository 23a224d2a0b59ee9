//! Loading leases and their jobs. A plain job lies in its lease's pack, and any other in `jobs`.

use super::columns::{AFTER_JOB, JOB, LANE_OF_JOB, read_job, read_lease, read_packed_job};
use super::jobs::{Lanes, read_job_and_lane};
use super::statement::{Answers, Round, Statement, Ticket, number};
use super::tables::Tables;
use crate::Result;
use crate::store::engine::{JobRow, LeaseQuery, LeaseRow, Leased, Mark, Place};
use std::collections::HashMap;

/// The slots of a lease from one to another. Jobs end roughly in order, so the span of those that
/// are asked for holds few others.
pub(super) struct Span {
    lease: u64,
    first: u64,
    last: u64,
}

impl Span {
    fn around<'a>(lease: u64, slots: impl Iterator<Item = &'a u16> + Clone) -> Option<Self> {
        Some(Self { lease, first: (*slots.clone().min()?).into(), last: (*slots.max()?).into() })
    }

    /// The whole of each lease, until they hold `limit` jobs.
    pub(super) fn of_leases(leases: &[LeaseRow], limit: usize) -> Vec<Self> {
        let mut spans = Vec::new();
        let mut count = 0;
        for lease in leases {
            spans.push(Self { lease: lease.serial, first: 0, last: lease.slots.len() as u64 });
            count += lease.slots.iter().filter(|slot| slot.mark != Mark::Closed).count();
            if count >= limit {
                break;
            }
        }
        spans
    }
}

/// Binds `$2` to `$4`, for [`SPANS`]. PostgreSQL counts slots from one.
fn with_spans(statement: Statement, spans: &[Span]) -> Statement {
    statement
        .numbers(spans.iter().map(|span| span.lease))
        .numbers(spans.iter().map(|span| span.first + 1))
        .numbers(spans.iter().map(|span| span.last + 1))
}

const SPANS: &str = "unnest($2, $3, $4) span (lease, first, last)";
const SLOTS_OF_SPAN: &str =
    "(SELECT slots[span.first : span.last] FROM leases WHERE queue = $1 AND serial = span.lease)";

/// The jobs of `pack`, for `read_packed_job`. A plain job's mark is 0, so its slot is its rank.
const UNPACK: &str = "
    unnest(pack.ranks, pack.dues, pack.sent_ats, pack.priorities, pack.headers, pack.payloads)
    job (rank, due, sent_at, priority, headers, payload) WHERE job.rank = ANY (pack.slots)";

pub(super) struct AskedLeases {
    rows: Ticket,
    jobs: AskedSpans,
    /// Each with its limit.
    lapsed: Vec<(Ticket, usize)>,
}

struct AskedSpans {
    filed: Ticket,
    successors: Ticket,
    packed: Ticket,
}

impl Tables<'_> {
    pub(super) fn ask_leases(&self, queries: &[LeaseQuery], round: &mut Round) -> AskedLeases {
        let mut serials = Vec::new();
        let mut filed = Vec::new();
        let mut packed = Vec::new();
        let mut lapsed = Vec::new();
        for query in queries {
            match *query {
                LeaseQuery::Slots { lease, ref done, ref others } => {
                    serials.push(lease);
                    filed.extend(Span::around(lease, done.iter().chain(others)));
                    packed.extend(Span::around(lease, others.iter()));
                }
                LeaseQuery::Lapsed { limit } => lapsed.push((round.add(self.lapsed(limit)), limit)),
            }
        }
        AskedLeases {
            rows: round.add_for(&serials, |serials| self.leases_with(serials)),
            jobs: self.ask_spans(&filed, &packed, round),
            lapsed,
        }
    }

    pub(super) fn read_leases(
        &mut self,
        asked: AskedLeases,
        answers: &Answers,
        lanes: &mut Lanes,
    ) -> Result<Vec<Leased>> {
        let leases = answers.all(asked.rows, read_lease)?;
        let mut leased = self.read_spans(leases, &asked.jobs, answers, lanes)?;
        for (ticket, limit) in asked.lapsed {
            let mut leases = answers.all(ticket, read_lease)?;
            let spans = Span::of_leases(&leases, limit);
            leases.truncate(spans.len());
            let (answers, asked) =
                self.fetch(|tables, round| tables.ask_spans(&spans, &spans, round))?;
            leased.extend(self.read_spans(leases, &asked, &answers, lanes)?);
        }
        Ok(leased)
    }

    fn ask_spans(&self, filed: &[Span], packed: &[Span], round: &mut Round) -> AskedSpans {
        // The marks 1 and 2 are those of jobs that have a row.
        let running = |name: &str| {
            format!(
                "{SPANS}, unnest({SLOTS_OF_SPAN}) slot, LATERAL (
                   SELECT * FROM jobs WHERE slot >> 56 IN (1, 2) AND queue = $1 AND band = 9
                   AND at = span.lease AND rank = slot % (1::bigint << 56) OFFSET 0) {name}"
            )
        };
        let jobs = format!("SELECT {JOB}, {LANE_OF_JOB} FROM {}", running("job"));
        // One look at the band, which is nearly always empty, saves one for each job. The sum
        // keeps the search on the index of handles.
        let successors = format!(
            "SELECT {JOB}, span.lease FROM {}, LATERAL (
               SELECT * FROM jobs WHERE queue = $1 AND handle = forerunner.handle AND band + 0 = 5
               ORDER BY at, rank LIMIT 1) job
             WHERE EXISTS (SELECT FROM jobs WHERE queue = $1 AND band = 5)",
            running("forerunner")
        );
        AskedSpans {
            filed: round.add_for(filed, |spans| with_spans(self.sql(jobs), spans)),
            successors: round.add_for(filed, |spans| with_spans(self.sql(successors), spans)),
            packed: round.add_for(packed, |spans| self.packed_in_spans(spans)),
        }
    }

    fn read_spans(
        &mut self,
        leases: Vec<LeaseRow>,
        asked: &AskedSpans,
        answers: &Answers,
        lanes: &mut Lanes,
    ) -> Result<Vec<Leased>> {
        let mut all = answers.all(asked.filed, |row| read_job_and_lane(row, lanes))?;
        all.extend(self.read_packed(asked.packed, answers)?);
        all.sort_by_key(|job| job.place);
        let mut jobs = HashMap::<_, Vec<_>>::new();
        for job in all {
            jobs.entry(job.place.at).or_default().push(job);
        }
        let mut successors = HashMap::<_, Vec<_>>::new();
        for (lease, job) in
            answers.all(asked.successors, |row| Ok((number(row, AFTER_JOB)?, read_job(row)?)))?
        {
            successors.entry(lease).or_default().push(job);
        }

        let mut leased = Vec::new();
        for lease in leases {
            let plain = lease.slots.iter().filter(|slot| slot.mark == Mark::Plain);
            self.packed.extend(plain.map(|slot| Place::running(lease.serial, slot.rank)));
            leased.push(Leased {
                jobs: jobs.remove(&lease.serial).unwrap_or_default(),
                successors: successors.remove(&lease.serial).unwrap_or_default(),
                lease,
            });
        }
        Ok(leased)
    }

    fn leases_with(&self, serials: &[u64]) -> Statement {
        let select = "SELECT found.* FROM unnest($2) wanted, LATERAL (
                        SELECT serial, deadline, worker, slots FROM leases
                        WHERE queue = $1 AND serial = wanted OFFSET 0) found";
        self.sql(select).numbers(serials.iter().copied())
    }

    fn lapsed(&self, limit: usize) -> Statement {
        let select = "SELECT serial, deadline, worker, slots FROM leases
                      WHERE queue = $1 AND deadline <= $2 ORDER BY deadline, serial LIMIT $3";
        self.sql(select).number(self.now.millis()).limit(limit)
    }

    pub(super) fn packed_in_spans(&self, spans: &[Span]) -> Statement {
        let select = format!(
            "SELECT pack.lease, job.* FROM {SPANS}, LATERAL (
               SELECT *, {SLOTS_OF_SPAN} AS slots FROM packs
               WHERE queue = $1 AND lease = span.lease OFFSET 0) pack, {UNPACK}"
        );
        with_spans(self.sql(select), spans)
    }

    pub(super) fn packed_with_ranks(&self, ranks: &[u64]) -> Statement {
        let select = self.sql(format!(
            "SELECT pack.lease, job.* FROM (
               SELECT *, (SELECT slots[:] FROM leases WHERE queue = $1 AND serial = lease) AS slots
               FROM packs WHERE queue = $1 AND highest >= $3 AND lowest <= $4
               AND EXISTS (SELECT FROM unnest(ranks) rank WHERE rank = ANY ($2)) OFFSET 0) pack,
             {UNPACK} AND job.rank = ANY ($2)"
        ));
        let ranks = || ranks.iter().copied();
        select.numbers(ranks()).number(ranks().min()).number(ranks().max())
    }

    pub(super) fn read_packed(&mut self, ticket: Ticket, answers: &Answers) -> Result<Vec<JobRow>> {
        let mut jobs = answers.all(ticket, read_packed_job)?;
        jobs.retain(|job| !self.unpacked.contains(&job.place));
        self.packed.extend(jobs.iter().map(|job| job.place));
        Ok(jobs)
    }
}
