//! One run, from an empty store to the verdict.

use crate::audit;
use crate::check::{Report, check};
use crate::failovers::Failovers;
use crate::history::{self, Event, Log, Progress};
use crate::injector::Injector;
use crate::operator::operate;
use crate::plan::{Plan, Store};
use crate::processes::{self, Processes};
use crate::role::{Role, SENDERS};
use crate::servers::Servers;
use anyhow::Result;
use fastrand::Rng;
use std::path::Path;
use std::time::Instant;

/// Carries out the plan. `program` is this crate's binary.
pub fn run(plan: &Plan, program: &Path) -> Result<Report> {
    let mut folder = tempfile::TempDir::with_prefix("duely-faults-")?;
    // The history is kept unless the run gets as far as a clean report.
    folder.disable_cleanup(true);
    let began = Instant::now();
    make_history(plan, program, folder.path())?;

    let mut report = check(history::read(folder.path())?, plan.store == Store::Rabbitmq);
    report.figures.insert("seconds".into(), began.elapsed().as_secs());
    if report.broken.is_empty() {
        folder.disable_cleanup(false);
    } else {
        report.history = Some(folder.path().into());
    }
    Ok(report)
}

fn make_history(plan: &Plan, program: &Path, folder: &Path) -> Result<()> {
    let mut rng = Rng::with_seed(plan.seed);
    let runtime = tokio::runtime::Runtime::new()?;
    let servers = Servers::start(plan.store, folder);
    let log = Log::create(folder, 0)?;
    let mut failovers = Failovers::watch(&servers);
    let roles = std::array::from_fn(|slot| Role {
        sends: slot < SENDERS,
        url: servers.url(slot),
        on_broker: servers.is_broker(),
        folder: folder.into(),
        number: 0,
        seed: rng.u64(..),
        pace: plan.pace / SENDERS as u32,
    });
    let mut processes = Processes::start(program, &log, roles);

    let injector = Injector::new(plan, &log, Progress::open(folder)?);
    let for_processes = rng.fork();
    let for_network = rng.fork();
    let for_store = rng.fork();
    let for_operator = rng.fork();
    std::thread::scope(|threads| {
        // A broker cannot find a job, which leaves an operator nothing to do.
        if !servers.is_broker() {
            threads.spawn(|| {
                let url = servers.url(0);
                if let Err(error) = runtime.block_on(operate(&url, &log, for_operator, &injector)) {
                    log.write([Event::Trouble(format!("the operator stopped: {error:#}"))]);
                }
            });
        }
        threads.spawn(|| {
            injector.inject(for_network, 1, servers.network_faults(), |fault, rng| fault(rng));
        });
        threads.spawn(|| {
            injector.inject(for_store, rarity(plan.store), servers.store_faults(), |fault, rng| {
                failovers.note(&log);
                fault(rng);
                failovers.note(&log);
            });
        });
        injector.inject(for_processes, 1, processes::FAULTS.into(), |fault, rng| {
            fault(&mut processes, rng);
        });
        // In a short run the operator is still at work, and a slow machine needs the room for that.
        processes.kill_senders();
    });
    if !injector.is_fulfilled() {
        log.write([Event::Trouble("time ran out before the plan was fulfilled".into())]);
    }

    servers.heal();
    runtime.block_on(audit::finish(&servers, processes, &log))?;
    failovers.note(&log);
    Ok(())
}

/// How much rarer the store's own faults are than the others. A broker takes many seconds to
/// start, a cluster to become whole, and PostgreSQL to recover.
fn rarity(store: Store) -> u64 {
    match store {
        Store::Sqlite | Store::Redis => 4,
        Store::Postgres | Store::Cluster => 10,
        Store::Rabbitmq => 40,
    }
}
