//! The statements that make the held changes. Each takes its rows as arrays.
//!
//! Rows to change are found one by one in a lateral subquery, which `OFFSET 0` keeps the planner
//! from turning into a scan of the queue. The queue is locked, so their `ctid`s stay good.

use super::columns::lane_to_blob;
use super::held::{Held, PlainJob, Run};
use super::statement::{Round, Statement};
use crate::model::time::Millis;
use crate::store::engine::{JobRow, LaneRow, LeaseRow, Place, Start};
use crate::store::{Standing, StoredSchedule};
use bytes::Bytes;
use std::collections::BTreeMap;

/// `queue` is the queue's id.
pub(super) fn round_for(held: Held, queue: u64, now: Millis) -> Round {
    let writer = Writer { queue };
    let mut round = Round::default();
    round.add_for(&held.deleted, |places| writer.delete_jobs(places));
    round.add_for(&Vec::from_iter(held.moved), |moves| writer.move_jobs(moves));
    round.add_for(&held.to_pack, |runs| writer.pack(runs));
    round.add_for(&held.plain, |jobs| writer.insert_plain(jobs, now));
    let jobs: Vec<_> = held.inserted.into_values().map(|job| *job).collect();
    round.add_for(&jobs, |jobs| writer.insert_jobs(jobs));

    let (leases, ended) = puts_and_deletes(held.leases);
    round.add_for(&ended, |serials| writer.delete("leases", "serial").numbers(serials.to_vec()));
    round.add_for(&ended, |serials| writer.delete("packs", "lease").numbers(serials.to_vec()));
    round.add_for(&leases, |leases| writer.put_leases(leases));

    let (payloads, gone) = puts_and_deletes(held.payloads);
    round.add_for(&gone, |serials| writer.delete("payloads", "serial").numbers(serials.to_vec()));
    round.add_for(&payloads, |payloads| writer.insert_payloads(payloads));

    let (lanes, gone) = puts_and_deletes(held.lanes);
    round.add_for(&gone, |keys| writer.delete("lanes", "key").blobs(keys));
    round.add_for(&lanes, |lanes| writer.put_lanes(lanes));

    if let Some(by) = held.starts_deleted_by {
        round.add(writer.sql("DELETE FROM starts WHERE queue = $1 AND at <= $2").number(by));
    }
    round.add_for(&held.starts, |starts| writer.insert_starts(starts));

    if let Some(document) = held.document {
        let put = "INSERT INTO documents VALUES ($1, $2)
                   ON CONFLICT (queue) DO UPDATE SET document = $2";
        round.add(writer.sql(put).text(&*document));
    }
    let (schedules, gone) = puts_and_deletes(held.schedules);
    round.add_for(&gone, |names| writer.delete("schedules", "name").blobs(names));
    for (_, schedule) in schedules {
        round.add(writer.put_schedule(&schedule));
    }
    round.add_for(&Vec::from_iter(held.next_ticks), |ticks| writer.move_schedules(ticks));
    round
}

fn puts_and_deletes<K, V>(rows: BTreeMap<K, Option<V>>) -> (Vec<(K, V)>, Vec<K>) {
    let mut puts = Vec::new();
    let mut deletes = Vec::new();
    for (key, row) in rows {
        match row {
            Some(row) => puts.push((key, row)),
            None => deletes.push(key),
        }
    }
    (puts, deletes)
}

/// Binds three arrays: the bands, the times and the ranks.
pub(super) fn with_places(
    statement: Statement,
    places: impl Iterator<Item = Place> + Clone,
) -> Statement {
    statement
        .numbers(places.clone().map(|place| place.band as u64))
        .numbers(places.clone().map(|place| place.at))
        .numbers(places.map(|place| place.rank))
}

struct Writer {
    queue: u64,
}

impl Writer {
    fn sql(&self, sql: impl Into<String>) -> Statement {
        Statement::new(sql).number(self.queue)
    }

    /// Deletes the rows whose `column` is in the array that is bound next.
    fn delete(&self, table: &str, column: &str) -> Statement {
        self.sql(format!(
            "DELETE FROM {table} WHERE ctid = ANY (ARRAY(
               SELECT found.ctid FROM unnest($2) wanted, LATERAL (
                 SELECT ctid FROM {table} WHERE queue = $1 AND {column} = wanted OFFSET 0) found))"
        ))
    }

    fn delete_jobs(&self, places: &[Place]) -> Statement {
        let delete = self.sql(
            "DELETE FROM jobs WHERE ctid = ANY (ARRAY(
               SELECT found.ctid FROM unnest($2, $3, $4) place (band, at, rank), LATERAL (
                 SELECT ctid FROM jobs WHERE queue = $1 AND band = place.band AND at = place.at
                 AND rank = place.rank OFFSET 0) found))",
        );
        with_places(delete, places.iter().copied())
    }

    fn move_jobs(&self, moves: &[(Place, Place)]) -> Statement {
        let update = self.sql(
            "UPDATE jobs SET band = place.new_band, at = place.new_at
             FROM unnest($2, $3, $4, $5, $6) place (band, at, rank, new_band, new_at), LATERAL (
               SELECT ctid FROM jobs WHERE queue = $1 AND band = place.band AND at = place.at
               AND rank = place.rank OFFSET 0) found
             WHERE jobs.ctid = found.ctid",
        );
        with_places(update, moves.iter().map(|(_, from)| *from))
            .numbers(moves.iter().map(|(to, _)| to.band as u64))
            .numbers(moves.iter().map(|(to, _)| to.at))
    }

    fn pack(&self, runs: &[Run]) -> Statement {
        let pack = self.sql(
            "WITH claimed AS (
               SELECT run.lease, found.* FROM unnest($2, $3, $4, $5, $6)
                 run (band, at, first_rank, last_rank, lease), LATERAL (
                 SELECT ctid AS tid, rank, due, sent_at, priority, headers, payload FROM jobs
                 WHERE queue = $1 AND band = run.band AND at = run.at AND handle IS NULL
                 AND rank BETWEEN run.first_rank AND run.last_rank OFFSET 0) found
             ), deleted AS (
               DELETE FROM jobs WHERE ctid = ANY (ARRAY(SELECT tid FROM claimed))
             )
             INSERT INTO packs
             SELECT $1, lease, min(rank), max(rank), array_agg(rank), array_agg(due),
                    array_agg(sent_at), array_agg(priority), array_agg(headers), array_agg(payload)
             FROM claimed GROUP BY lease",
        );
        with_places(pack, runs.iter().map(|run| run.first))
            .numbers(runs.iter().map(|run| run.last_rank))
            .numbers(runs.iter().map(|run| run.lease))
    }

    fn insert_plain(&self, jobs: &[PlainJob], now: Millis) -> Statement {
        let insert = self.sql(
            "INSERT INTO jobs (queue, band, at, rank, due, sent_at, priority, headers, payload)
             SELECT $1, band, at, rank, at, $7, band, headers, payload
             FROM unnest($2, $3, $4, $5, $6) job (band, at, rank, headers, payload)",
        );
        with_places(insert, jobs.iter().map(|job| job.place))
            .blobs(jobs.iter().map(|job| &job.headers))
            .blobs(jobs.iter().map(|job| &job.payload))
            .number(now)
    }

    fn insert_jobs(&self, jobs: &[JobRow]) -> Statement {
        let insert = self.sql(
            "INSERT INTO jobs (queue, band, at, rank, due, sent_at, priority, attempts, lapses,
                               serial, expires, turn, cancelled, returned, handle, key,
                               idempotency_key, errors, headers, payload)
             SELECT $1, * FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
                                      $16, $17, $18, $19, $20)",
        );
        let records = || jobs.iter().map(|job| &job.record);
        with_places(insert, jobs.iter().map(|job| job.place))
            .numbers(records().map(|it| it.due))
            .numbers(records().map(|it| it.sent_at))
            .numbers(records().map(|it| it.priority as u64))
            .numbers(records().map(|it| u64::from(it.attempts)))
            .numbers(records().map(|it| u64::from(it.lapses)))
            .numbers(records().map(|it| Some(it.serial).filter(|&serial| serial != it.rank)))
            .numbers(records().map(|it| it.expires))
            .numbers(jobs.iter().map(JobRow::stored_turn))
            .flags(records().map(|it| it.cancelled))
            .flags(records().map(|it| it.standing == Standing::Returned))
            .blobs(records().map(|it| it.handle.to_bytes()))
            .nullable_blobs(records().map(|it| it.key.as_ref()))
            .nullable_blobs(records().map(|it| it.idempotency_key.as_ref()))
            .blobs(records().map(|it| &it.errors))
            .blobs(records().map(|it| &it.headers))
            .nullable_blobs(jobs.iter().map(JobRow::inline_payload))
    }

    /// An array cannot hold arrays of several lengths, so each lease takes a slice of all the slots.
    fn put_leases(&self, leases: &[(u64, LeaseRow)]) -> Statement {
        let leases = || leases.iter().map(|(_, lease)| lease);
        let mut bounds = vec![0];
        for lease in leases() {
            bounds.push(bounds[bounds.len() - 1] + lease.slots.len() as u64);
        }
        self.sql(
            "INSERT INTO leases
             SELECT $1, serial, deadline, worker, $7[before + 1 : last]
             FROM unnest($2, $3, $4, $5, $6) lease (serial, deadline, worker, before, last)
             ON CONFLICT (queue, serial)
             DO UPDATE SET deadline = excluded.deadline, slots = excluded.slots",
        )
        .numbers(leases().map(|lease| lease.serial))
        .numbers(leases().map(|lease| lease.deadline))
        .blobs(leases().map(|lease| &lease.worker))
        .numbers(bounds.windows(2).map(|bounds| bounds[0]))
        .numbers(bounds.windows(2).map(|bounds| bounds[1]))
        .numbers(leases().flat_map(|lease| &lease.slots).map(|slot| slot.to_number()))
    }

    fn insert_payloads(&self, payloads: &[(u64, Bytes)]) -> Statement {
        self.sql("INSERT INTO payloads SELECT $1, * FROM unnest($2, $3)")
            .numbers(payloads.iter().map(|(serial, _)| *serial))
            .blobs(payloads.iter().map(|(_, payload)| payload))
    }

    fn put_lanes(&self, lanes: &[(String, LaneRow)]) -> Statement {
        self.sql(
            "INSERT INTO lanes (queue, key, jobs, gate, lane)
             SELECT $1, * FROM unnest($2, $3, $4, $5) ON CONFLICT (queue, key)
             DO UPDATE SET jobs = excluded.jobs, gate = excluded.gate, lane = excluded.lane",
        )
        .blobs(lanes.iter().map(|(key, _)| key))
        .numbers(lanes.iter().map(|(_, lane)| lane.jobs))
        .numbers(lanes.iter().map(|(_, lane)| lane.gate))
        .blobs(lanes.iter().map(|(_, lane)| lane_to_blob(lane)))
    }

    fn insert_starts(&self, starts: &[Start]) -> Statement {
        self.sql("INSERT INTO starts SELECT $1, * FROM unnest($2, $3, $4)")
            .numbers(starts.iter().map(|start| start.at))
            .numbers(starts.iter().map(|start| start.earlier))
            .numbers(starts.iter().map(|start| start.count))
    }

    fn put_schedule(&self, schedule: &StoredSchedule) -> Statement {
        self.sql(
            "INSERT INTO schedules (queue, name, next, rule, job) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (queue, name) DO UPDATE SET next = $3, rule = $4, job = $5",
        )
        .bytes(&*schedule.name)
        .number(schedule.next)
        .text(&*schedule.rule)
        .text(&*schedule.job)
    }

    fn move_schedules(&self, ticks: &[(String, Millis)]) -> Statement {
        self.sql(
            "UPDATE schedules SET next = tick.next FROM unnest($2, $3) tick (name, next), LATERAL (
               SELECT ctid FROM schedules WHERE queue = $1 AND name = tick.name OFFSET 0) found
             WHERE schedules.ctid = found.ctid",
        )
        .blobs(ticks.iter().map(|(name, _)| name))
        .numbers(ticks.iter().map(|(_, next)| *next))
    }
}
