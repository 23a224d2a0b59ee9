//! Answering the engine's needs: all are asked in one round, and then read.
//!
//! Only large payloads, the followers of a batch, lapsed leases and a running job that is looked up
//! by its generated id need a further round.

use super::columns::{read_keyed_lane, read_schedule, read_start};
use super::due::AskedDue;
use super::jobs::{AskedJobs, Lanes};
use super::leases::AskedLeases;
use super::statement::{Answers, Round, Statement, Ticket, get, number};
use super::tables::Tables;
use crate::Result;
use crate::store::engine::{Band, LaneQuery, Loaded, Needs, StartQuery, Timer};
use bytes::Bytes;
use std::collections::HashMap;

/// Where the answers to some [`Needs`] will be.
pub(super) struct Asked {
    jobs: AskedJobs,
    due: Vec<AskedDue>,
    leases: AskedLeases,
    named_lanes: Ticket,
    /// For each lane query that names no key.
    lane_ranges: Vec<Ticket>,
    payloads: Ticket,
    starts: Vec<Ticket>,
    timers: Vec<Ticket>,
    schedules: Ticket,
    document: Ticket,
}

impl Tables<'_> {
    pub(super) fn ask(&self, needs: &Needs, round: &mut Round) -> Asked {
        let mut keys = Vec::new();
        let mut lane_ranges = Vec::new();
        for query in &needs.lanes {
            match *query {
                LaneQuery::Key(ref key) => keys.push(key),
                LaneQuery::GateOpen { limit } => {
                    lane_ranges.push(round.add(self.open_gates(limit)))
                }
                LaneQuery::After { ref key, limit } => {
                    lane_ranges.push(round.add(self.busy_lanes_from(">", key, limit)));
                }
            }
        }
        keys.sort_unstable();
        keys.dedup();
        let document = "SELECT document FROM documents WHERE queue = $1";
        Asked {
            jobs: self.ask_jobs(needs, round),
            due: needs.due.iter().map(|query| self.ask_due(query, round)).collect(),
            leases: self.ask_leases(&needs.leases, round),
            named_lanes: round.add_for(&keys, |keys| self.lanes_of(keys)),
            lane_ranges,
            payloads: round.add_for(&needs.payloads, |it| self.payloads(it, usize::MAX)),
            starts: needs.starts.iter().map(|&query| round.add(self.start(query))).collect(),
            timers: needs.timers.iter().map(|&timer| round.add(self.timer(timer))).collect(),
            schedules: round.add_for(&needs.schedules, |names| self.schedules_named(names)),
            document: if needs.document {
                round.add(self.sql(document))
            } else {
                Ticket::default()
            },
        }
    }

    pub(super) fn read(
        &mut self,
        needs: &Needs,
        asked: Asked,
        answers: &Answers,
    ) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let mut lanes = Lanes::from_iter(answers.all(asked.named_lanes, read_keyed_lane)?);
        let mut lane_ranges = asked.lane_ranges.into_iter();
        for query in &needs.lanes {
            if let LaneQuery::Key(key) = query {
                loaded.keys.push(vec![key.clone()]);
                continue;
            }
            let found = answers.all(lane_ranges.next().unwrap_or_default(), read_keyed_lane)?;
            loaded.keys.push(found.iter().map(|(key, _)| key.clone()).collect());
            lanes.extend(found);
        }

        self.read_jobs(needs, asked.jobs, answers, &mut lanes, &mut loaded)?;
        for (query, asked) in needs.due.iter().zip(asked.due) {
            loaded.due.push(self.read_due(query, asked, answers, &mut lanes)?);
        }
        loaded.leases = self.read_leases(asked.leases, answers, &mut lanes)?;
        loaded.lanes = Vec::from_iter(lanes);

        let payloads = Self::read_payloads(asked.payloads, answers)?;
        loaded.payloads = needs.payloads.iter().map(|it| payloads.get(it).cloned()).collect();
        for ticket in asked.starts {
            loaded.starts.push(answers.first(ticket, read_start)?);
        }
        for ticket in asked.timers {
            loaded.timers.push(answers.first(ticket, |row| number(row, 0))?);
        }
        let schedules = answers.all(asked.schedules, read_schedule)?;
        let schedules: HashMap<_, _> = schedules.iter().map(|it| (&it.name, it)).collect();
        for name in &needs.schedules {
            loaded.schedules.push(schedules.get(name).copied().cloned());
        }
        loaded.document = answers.first(asked.document, |row| get(row, 0))?.unwrap_or_default();
        Ok(loaded)
    }

    fn lanes_of(&self, keys: &[&String]) -> Statement {
        let select = "SELECT wanted, (SELECT lane FROM lanes WHERE queue = $1 AND key = wanted)
                      FROM unnest($2) wanted";
        self.sql(select).blobs(keys)
    }

    fn open_gates(&self, limit: usize) -> Statement {
        let select = "SELECT key, lane FROM lanes WHERE queue = $1 AND gate <= $2 ORDER BY gate, key LIMIT $3";
        self.sql(select).number(self.now.millis()).limit(limit)
    }

    /// `comparison` is `>` or `>=`.
    pub(super) fn busy_lanes_from(&self, comparison: &str, key: &str, limit: usize) -> Statement {
        let select = format!(
            "SELECT key, lane FROM lanes WHERE queue = $1 AND key {comparison} $2 AND jobs > 0
             ORDER BY key LIMIT $3"
        );
        self.sql(select).bytes(key).limit(limit)
    }

    /// The payloads of these jobs, in their order, until they add up to `bytes`.
    pub(super) fn payloads(&self, serials: &[u64], bytes: usize) -> Statement {
        let select = self.sql(
            "SELECT serial, payload FROM (
               SELECT serial, payload, sum(length(payload)) OVER (ORDER BY number) AS total
               FROM unnest($2) WITH ORDINALITY wanted (serial, number), LATERAL (
                 SELECT payload FROM payloads WHERE queue = $1 AND serial = wanted.serial
                 OFFSET 0) found
             ) counted WHERE total - length(payload) < $3",
        );
        select.numbers(serials.iter().copied()).limit(bytes)
    }

    pub(super) fn read_payloads(ticket: Ticket, answers: &Answers) -> Result<HashMap<u64, Bytes>> {
        let payloads = answers
            .all(ticket, |row| Ok((number(row, 0)?, Bytes::copy_from_slice(get(row, 1)?))))?;
        Ok(payloads.into_iter().collect())
    }

    fn start(&self, query: StartQuery) -> Statement {
        match query {
            StartQuery::FirstAfter(time) => {
                let select = "SELECT at, earlier, count FROM starts WHERE queue = $1 AND at > $2
                              ORDER BY at, earlier LIMIT 1";
                self.sql(select).number(time)
            }
            StartQuery::Last => self.sql(
                "SELECT at, earlier, count FROM starts WHERE queue = $1
                 ORDER BY at DESC, earlier DESC LIMIT 1",
            ),
        }
    }

    fn timer(&self, timer: Timer) -> Statement {
        let (time, rows) = match timer {
            Timer::Ended(end) => return self.first_time(end.into()),
            Timer::Deadline => ("deadline", "leases WHERE"),
            Timer::Expiry => ("expires", "jobs WHERE expires IS NOT NULL AND band <= 4 AND"),
            Timer::Gate => ("gate", "lanes WHERE gate IS NOT NULL AND"),
            Timer::Tick => ("next", "schedules WHERE next >= 0 AND"),
        };
        self.sql(format!("SELECT {time} FROM {rows} queue = $1 ORDER BY {time} LIMIT 1"))
    }

    pub(super) fn first_time(&self, band: Band) -> Statement {
        let (floor, _) = self.floors.get(band as usize).copied().unwrap_or_default();
        let select =
            "SELECT at FROM jobs WHERE queue = $1 AND band = $2 AND at >= $3 ORDER BY at LIMIT 1";
        self.sql(select).number(band as u64).number(floor)
    }

    fn schedules_named(&self, names: &[String]) -> Statement {
        let select = "SELECT found.* FROM unnest($2) wanted, LATERAL (
                        SELECT name, rule, job, next FROM schedules
                        WHERE queue = $1 AND name = wanted OFFSET 0) found";
        self.sql(select).blobs(names)
    }
}
