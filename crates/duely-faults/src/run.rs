//! One run, from an empty store to the verdict.

use crate::audit;
use crate::bed::{Bed, Failovers, Store};
use crate::check::{Report, check};
use crate::crew::{self, Crew, Role, SENDERS};
use crate::history::{self, Event, Log, now};
use crate::sender::PROGRESS;
use anyhow::Result;
use fastrand::Rng;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

/// The longest wait for anything that should happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Sends and runs jobs while processes, connections and the store break, and checks the history.
#[derive(Clone, Debug, clap::Parser)]
pub struct Plan {
    /// The store to start.
    pub store: Store,
    /// Go on until this many jobs were accepted.
    #[arg(long, default_value_t = 1_000_000)]
    pub jobs: u64,
    /// And until this many faults were injected.
    #[arg(long, default_value_t = 200)]
    pub faults: u64,
    /// The most jobs to send in a second.
    #[arg(long, default_value_t = 7_000, value_parser = clap::value_parser!(u32).range(2..))]
    pub pace: u32,
    /// The mean pause between two faults of processes, in milliseconds.
    #[arg(long, default_value_t = 700)]
    pub pause: u64,
    /// Give up after this many minutes.
    #[arg(long, default_value_t = 30)]
    pub minutes: u64,
    /// The seed of every random choice.
    #[arg(long, default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    pub seed: u64,
}

/// Lasts as long as a fault does: mostly a moment, and sometimes longer than a lease.
pub(crate) fn nap(rng: &mut Rng) {
    let length = if rng.u32(..3) == 0 { 1000..1600 } else { 20..400 };
    sleep(Duration::from_millis(rng.u64(length)));
}

/// Carries out the plan. `program` is this crate's binary.
pub fn run(plan: &Plan, program: &Path) -> Result<Report> {
    let mut folder = tempfile::TempDir::with_prefix("duely-faults-")?;
    folder.disable_cleanup(true);
    let (mut rng, on_broker) = (Rng::with_seed(plan.seed), plan.store == Store::Rabbitmq);
    let (bed, log) = (Bed::start(plan.store, folder.path()), Log::create(folder.path(), 0)?);
    let progress = File::create(folder.path().join(PROGRESS))?;
    let mut failovers = Failovers::watch(&bed);
    let roles = std::array::from_fn(|member| Role {
        sends: member < SENDERS,
        url: bed.url(member),
        on_broker,
        folder: folder.path().into(),
        number: 0,
        seed: rng.u64(..),
        pace: plan.pace / SENDERS as u32,
    });
    let mut crew = Crew::start(program, &log, roles);

    let storm = Storm { plan, log: &log, progress, faults: 0.into(), began: Instant::now() };
    let [for_crew, for_network, for_store] = [(); 3].map(|()| rng.fork());
    scope(|threads| {
        threads.spawn(|| storm.blow(for_network, 1, bed.network_faults(), |it, rng| it(rng)));
        threads.spawn(|| {
            // A broker takes many seconds to start, and a cluster to become whole.
            let rarity = match plan.store {
                Store::Sqlite | Store::Redis => 4,
                Store::Cluster => 10,
                Store::Rabbitmq => 40,
            };
            storm.blow(for_store, rarity, bed.store_faults(), |inject, rng| {
                failovers.note(&log);
                inject(rng);
                failovers.note(&log);
            });
        });
        storm.blow(for_crew, 1, crew::FAULTS.into(), |inject, rng| inject(&mut crew, rng));
    });
    if !storm.is_enough() {
        log.write([Event::Trouble("time ran out before the plan was fulfilled".into())]);
    }
    crew.dismiss(SENDERS);
    bed.heal();
    tokio::runtime::Runtime::new()?.block_on(audit::finish(&bed, crew, &log))?;
    failovers.note(&log);

    let mut report = check(history::read(folder.path())?, on_broker);
    report.figures.insert("seconds".into(), storm.began.elapsed().as_secs());
    folder.disable_cleanup(!report.broken.is_empty());
    report.history = (!report.broken.is_empty()).then(|| folder.path().into());
    Ok(report)
}

struct Storm<'a> {
    plan: &'a Plan,
    log: &'a Log,
    progress: File,
    faults: AtomicU64,
    began: Instant,
}

impl Storm<'_> {
    fn is_enough(&self) -> bool {
        self.faults.load(Relaxed) >= self.plan.faults
            && self.progress.metadata().is_ok_and(|file| file.len() >= self.plan.jobs)
    }

    /// Waits, and returns whether the storm goes on.
    fn lull(&self, length: Duration) -> bool {
        let end = Instant::now() + length;
        while !self.is_enough() && self.began.elapsed().as_secs() < 60 * self.plan.minutes {
            if Instant::now() >= end {
                return true;
            }
            sleep(Duration::from_millis(20));
        }
        false
    }

    /// Injects the faults in shuffled rounds, so that even a short run meets most kinds.
    fn blow<F>(
        &self,
        mut rng: Rng,
        rarity: u64,
        mut faults: Vec<(&str, F)>,
        mut inject: impl FnMut(&F, &mut Rng),
    ) {
        let pause = self.plan.pause * rarity;
        while !faults.is_empty() {
            rng.shuffle(&mut faults);
            for (name, fault) in &faults {
                if !self.lull(Duration::from_millis(pause / 2 + rng.u64(..=pause))) {
                    return;
                }
                self.log.write([Event::Fault { name: name.to_string(), at: now() }]);
                inject(fault, &mut rng);
                self.faults.fetch_add(1, Relaxed);
            }
        }
    }
}
