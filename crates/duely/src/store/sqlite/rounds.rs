//! Counts what the engine asks of its driver, as a remote database would pay for it.

use super::driver::Tables;
use super::txn::Txn;
use crate::Result;
use crate::model::id::Handle;
use crate::model::time::Moment;
use crate::store::engine::{Change, Driver, Engine, Loaded, Needs, QueueRow};
use crate::store::engine::{needs_to_admit, needs_to_exchange};
use crate::store::{
    Claim, Exchange, Outgoing, Rules, Signal, Stored, Swap, Token, Verdict, Window,
};
use std::cell::Cell;

#[derive(Default)]
struct Costs {
    /// Each waits for the server: the lock, every load, and the commit.
    rounds: Cell<usize>,
    /// Inserts, deletes and moves of single jobs.
    job_writes: Cell<usize>,
}

struct Counting<'a>(Tables<'a>, &'a Costs);

impl Driver for Counting<'_> {
    fn lock(&mut self, needs: &Needs) -> Result<(QueueRow, Moment, Loaded)> {
        self.1.rounds.set(1);
        self.0.lock(needs)
    }

    fn load(&mut self, needs: &Needs) -> Result<Loaded> {
        self.1.rounds.update(|rounds| rounds + 1);
        self.0.load(needs)
    }

    fn apply(&mut self, changes: Vec<Change>) -> Result<()> {
        use Change::{Delete, Insert, InsertPlain, Move};
        let writes_job =
            |it: &&Change| matches!(it, InsertPlain { .. } | Insert(_) | Delete(_) | Move { .. });
        self.1.job_writes.update(|writes| writes + changes.iter().filter(writes_job).count());
        self.0.apply(changes)
    }

    fn commit(self, queue: Option<&QueueRow>, signal: Signal) -> Result<()> {
        self.1.rounds.update(|rounds| rounds + 1);
        self.0.commit(queue, signal)
    }
}

const JOBS: usize = 300;

/// Sends the jobs and runs them all, a third at a time. Each fails once if `fails`. Returns the most
/// rounds of any call, and the writes for each job.
fn costs_of(
    rules: Rules,
    job: fn(usize) -> Outgoing,
    followers: usize,
    fails: bool,
) -> (usize, usize) {
    let db = super::file::open(None).unwrap();
    let txn = Txn { db: &db, now: 1_800_000_000_000_000, notices: Default::default() };
    let costs = Costs::default();
    let most_rounds = Cell::new(0);
    let open = |needs| Engine::open(Counting(Tables::new(&txn, "q", true), &costs), needs).unwrap();
    let commit = |engine: Engine<Counting>| {
        engine.commit().unwrap();
        most_rounds.update(|most| most.max(costs.rounds.get()));
    };

    let mut engine = open(Needs::default());
    let new = Stored { version: 1, document: "{}".into() };
    engine
        .swap_config(Swap { expected: 0, new, rules, key_limits_changed: false, schedule: None })
        .unwrap();
    engine.tidy().unwrap();
    engine.commit().unwrap();

    let jobs: Vec<_> = (0..JOBS).map(job).collect();
    let mut engine = open(needs_to_admit(&jobs));
    engine.send(jobs, true).unwrap();
    commit(engine);

    let mut settle = Vec::new();
    let mut done = 0;
    loop {
        let claim = Claim { max: JOBS / 3, followers, suspect: true, lease_each: false };
        let request = Exchange { settle, claim, lease: 30_000, version: 1, ..Exchange::default() };
        let mut engine = open(needs_to_exchange(&request));
        let reply = engine.exchange(request).unwrap();
        commit(engine);
        let Some(lease) = reply.leases.first() else { break };
        settle = Vec::new();
        for (slot, job) in (0..).zip(&lease.jobs) {
            let mut verdict = Verdict::Retry { wait: 0, error: "it broke".into() };
            if !fails || job.attempts > 0 {
                verdict = Verdict::Done;
                done += 1;
            }
            settle.push((Token { lease: lease.serial, slot }, verdict));
        }
    }
    assert_eq!(done, JOBS);
    (most_rounds.get(), costs.job_writes.get() / JOBS)
}

fn plain(_: usize) -> Outgoing {
    Outgoing::new("a".into())
}

/// Plain jobs, and jobs with an id and one of a few keys.
fn mixed(number: usize) -> Outgoing {
    if number.is_multiple_of(2) {
        return plain(number);
    }
    let handle = Some(Handle::Chosen(number.to_string()));
    Outgoing { handle, key: Some((number % 20).to_string()), ..plain(number) }
}

#[test]
fn a_plain_job_is_inserted_once_and_deleted_once_in_calls_of_three_rounds() {
    assert_eq!(costs_of(Rules::default(), plain, 0, false), (3, 2));
}

#[test]
fn keys_batches_retries_and_a_rate_take_four_rounds_however_many_jobs_there_are() {
    let rules =
        Rules { rate: vec![Window(10_000, 60_000)], dedupe_for: 60_000, ..Rules::default() };
    for followers in [0, 5] {
        assert_eq!(costs_of(rules.clone(), mixed, followers, true).0, 4);
    }
}
