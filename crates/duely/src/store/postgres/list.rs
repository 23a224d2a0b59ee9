//! Listing and counting, and the consumers' reports.

use super::columns::{JOB, read_job, read_keyed_lane, read_lease, read_schedule, read_start};
use super::leases::Span;
use super::statement::{get, number};
use super::tables::Tables;
use crate::Result;
use crate::model::time::Millis;
use crate::store::engine::{Band, JobRow, LaneRow, Lists, Mark, Start};
use crate::store::{Cursor, End, MAX_BYTES, StoredSchedule, WhichSchedules};

impl Tables<'_> {
    /// The running plain jobs after a cursor, of as many leases as hold `limit` jobs of any kind.
    fn packed_after(&mut self, after: Cursor, limit: usize) -> Result<Vec<JobRow>> {
        let select = "SELECT serial, deadline, worker, slots FROM leases
                      WHERE queue = $1 AND serial >= $2 ORDER BY serial LIMIT $3";
        let mut leases = self.all(self.sql(select).number(after.0).limit(limit + 1), read_lease)?;
        // The jobs up to the cursor have been listed, and do not count.
        for lease in leases.iter_mut().filter(|lease| lease.serial == after.0) {
            for slot in lease.slots.iter_mut().filter(|slot| slot.rank <= after.1) {
                slot.mark = Mark::Closed;
            }
        }
        let spans = Span::of_leases(&leases, limit);
        let (answers, ticket) =
            self.fetch(|tables, round| round.add_for(&spans, |it| tables.packed_in_spans(it)))?;
        let mut jobs = self.read_packed(ticket, &answers)?;
        jobs.retain(|job| (job.place.at, job.place.rank) > after);
        Ok(jobs)
    }
}

impl Lists for Tables<'_> {
    fn jobs_in_bands(
        &mut self,
        bands: &[Band],
        after: Cursor,
        to: Millis,
        limit: usize,
    ) -> Result<Vec<JobRow>> {
        let (answers, tickets) = self.fetch(|tables, round| {
            let ask = |&band| round.add(tables.in_band(band, after, to, limit));
            bands.iter().map(ask).collect::<Vec<_>>()
        })?;
        let mut jobs = Vec::new();
        for ticket in tickets {
            jobs.extend(answers.all(ticket, read_job)?);
        }
        if bands.contains(&Band::Running) {
            jobs.extend(self.packed_after(after, limit)?);
        }
        Ok(jobs)
    }

    fn jobs_in_lane(&mut self, key: &str, after: Cursor, limit: usize) -> Result<Vec<JobRow>> {
        let select = self.sql(format!(
            "SELECT {JOB} FROM jobs job WHERE queue = $1 AND key = $2 AND turn IS NOT NULL
             AND (turn, rank) > ($3, $4) ORDER BY turn, rank LIMIT $5"
        ));
        self.all(select.bytes(key).number(after.0).number(after.1).limit(limit), read_job)
    }

    fn ended_jobs_of(
        &mut self,
        key: &str,
        end: End,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<JobRow>> {
        // The sum keeps the search on the index of keys.
        let select = self.sql(format!(
            "SELECT {JOB} FROM jobs job WHERE queue = $1 AND key = $2 AND turn IS NULL
             AND band + 0 = $3 AND (at, rank) > ($4, $5) ORDER BY at, rank LIMIT $6"
        ));
        let select = select.bytes(key).number(end as u64);
        self.all(select.number(after.0).number(after.1).limit(limit), read_job)
    }

    fn with_payloads(&mut self, mut jobs: Vec<JobRow>) -> Result<Vec<JobRow>> {
        let whole = self.fill_payloads(&mut jobs)?;
        jobs.truncate(whole);
        Ok(jobs)
    }

    fn busy_lanes(&mut self, from: &str, limit: usize) -> Result<Vec<(String, LaneRow)>> {
        self.all(self.busy_lanes_from(">=", from, limit), read_keyed_lane)
    }

    fn lanes_after(&mut self, after: &str, limit: usize) -> Result<Vec<(String, LaneRow)>> {
        let select = self.sql(
            "SELECT key, lane FROM (
               SELECT key, lane, sum(length(lane)) OVER (ORDER BY key) AS total FROM lanes
               WHERE queue = $1 AND key > $2 ORDER BY key LIMIT $3
             ) counted WHERE total - length(lane) < $4 ORDER BY key",
        );
        self.all(select.bytes(after).limit(limit).limit(MAX_BYTES), read_keyed_lane)
    }

    fn starts(&mut self) -> Result<Vec<Start>> {
        let select = "SELECT at, earlier, count FROM starts WHERE queue = $1 ORDER BY at, earlier";
        self.all(self.sql(select), read_start)
    }

    fn schedules(&mut self, which: &WhichSchedules, limit: usize) -> Result<Vec<StoredSchedule>> {
        let all = "SELECT name, rule, job, next FROM schedules WHERE queue = $1";
        let select = match which {
            WhichSchedules::Due => self
                .sql(format!("{all} AND next BETWEEN 0 AND $2 ORDER BY next, name LIMIT $3"))
                .number(self.now.millis()),
            WhichSchedules::After(name) => {
                self.sql(format!("{all} AND name > $2 ORDER BY name LIMIT $3")).bytes(&**name)
            }
        };
        self.all(select.limit(limit), read_schedule)
    }

    fn count_waiting(&mut self, spans: &[[Millis; 2]]) -> Result<Vec<u64>> {
        let select = self.sql(
            "SELECT (SELECT sum((SELECT count(*) FROM jobs WHERE queue = $1 AND band = waiting
                                 AND at > span.after AND at <= span.last))::bigint
                     FROM generate_series(0, 5) waiting)
             FROM unnest($2, $3) WITH ORDINALITY span (after, last, number) ORDER BY number",
        );
        let afters = spans.iter().map(|&[after, _]| after);
        let lasts = spans.iter().map(|&[_, last]| last);
        self.all(select.numbers(afters).numbers(lasts), |row| number(row, 0))
    }

    fn first_time_in(&mut self, bands: &[Band]) -> Result<Option<Millis>> {
        let (answers, tickets) = self.fetch(|tables, round| {
            bands.iter().map(|&band| round.add(tables.first_time(band))).collect::<Vec<_>>()
        })?;
        let mut times = Vec::new();
        for ticket in tickets {
            times.extend(answers.first(ticket, |row| number(row, 0))?);
        }
        Ok(times.into_iter().min())
    }

    fn put_report(&mut self, worker: &str, report: String, stale: Millis) -> Result<()> {
        let put = self.sql(
            "WITH dropped AS (DELETE FROM reports WHERE queue = $1 AND at <= $5 AND worker <> $3)
             INSERT INTO reports (queue, at, worker, report) VALUES ($1, $2, $3, $4)
             ON CONFLICT (queue, worker) DO UPDATE SET at = $2, report = $4",
        );
        let put = put.number(self.now.millis()).bytes(worker).text(&*report).number(stale);
        self.all(put, |_| Ok(())).map(drop)
    }

    fn reports(&mut self, limit: usize) -> Result<Vec<String>> {
        let select = "SELECT report FROM reports WHERE queue = $1 ORDER BY at DESC LIMIT $2";
        self.all(self.sql(select).limit(limit), |row| get(row, 0))
    }
}
