//! Runs the trials of the chosen rows, and keeps what came of them.

use crate::row::Row;
use crate::server::Server;
use crate::systems::System;
use crate::trial::Trial;
use anyhow::{Result, bail};
use std::collections::HashMap;
use std::time::Instant;
use workload::{Due, Figures, Plan, Task};

/// Stores that hold a backlog, by system and size. Each takes long to fill, so runs get copies.
#[derive(Default)]
struct Backlogs(HashMap<(&'static str, u64), Result<Server>>);

impl Backlogs {
    fn fresh_server(&mut self, Trial { system, plan }: Trial) -> Result<Server> {
        let server = Server::start(system.server)?;
        if plan.backlog > 0 {
            let entry = self.0.entry((system.name, plan.backlog));
            match entry.or_insert_with(|| Self::fill(system, plan.backlog)) {
                Ok(store) => server.copy_from(store)?,
                Err(error) => bail!("cannot store the backlog: {error:#}"),
            }
        }
        Ok(server)
    }

    fn fill(system: System, jobs: u64) -> Result<Server> {
        let store = Server::start(system.server)?;
        let send = Plan::new(Task::Send);
        let plan = Plan { jobs, due: Due::Scattered, per_call: 50_000, send_ms: 180_000, ..send };
        Trial::new(system, plan).run(&store, 0)?;
        Ok(store)
    }
}

/// A trial and its runs so far.
pub struct Record {
    trial: Trial,
    /// The system, and the first row that asked for the trial.
    pub label: String,
    lead_ms: u64,
    runs: Vec<Figures>,
    pub errors: Vec<String>,
}

impl Record {
    pub fn median(&self, figure: &str) -> Option<f64> {
        let mut values: Vec<f64> =
            self.runs.iter().filter_map(|run| run.get(figure).copied()).collect();
        values.sort_by(f64::total_cmp);
        let upper = values.get(values.len() / 2)?;
        Some(upper.midpoint(values[(values.len() - 1) / 2]))
    }

    /// A run is void if its jobs came due while it was still loading them. The next allows longer.
    fn measure(&mut self, backlogs: &mut Backlogs) -> Result<Figures> {
        for _ in 0..4 {
            let found = self.trial.run(&backlogs.fresh_server(self.trial)?, self.lead_ms)?;
            if let Some(load_ms) = found.get("load_ms") {
                self.lead_ms = 300 + (load_ms * 1.4) as u64;
            }
            if !found.contains_key("overran") {
                return Ok(found);
            }
        }
        bail!("the jobs kept coming due before they were all loaded")
    }
}

/// Every trial of the chosen rows, each once, with Duely's next to its peers'.
pub struct Trials {
    pub records: Vec<Record>,
    backlogs: Backlogs,
}

impl Trials {
    pub fn of(rows: &[Row]) -> Self {
        let mut records = Vec::<Record>::new();
        for row in rows {
            for &trial in row.trials() {
                if records.iter().all(|record| record.trial != trial) {
                    let label = format!("{} on {}", trial.system.name, row.name);
                    let lead_ms = 700 + trial.plan.jobs / 150;
                    records.push(Record { trial, label, lead_ms, runs: vec![], errors: vec![] });
                }
            }
        }
        Self { records, backlogs: Backlogs::default() }
    }

    pub fn install(&self) -> Result<()> {
        let mut drivers = Vec::new();
        for system in self.records.iter().map(|record| record.trial.system) {
            system.server.install()?;
            if !drivers.contains(&system.driver) {
                system.driver.install()?;
                drivers.push(system.driver);
            }
        }
        Ok(())
    }

    pub fn run_each(&mut self, backwards: bool) {
        let mut records: Vec<_> = self.records.iter_mut().collect();
        if backwards {
            records.reverse();
        }
        for record in records {
            let start = Instant::now();
            match record.measure(&mut self.backlogs) {
                Ok(found) => record.runs.push(found),
                Err(error) => record.errors.push(format!("{error:#}")),
            }
            eprintln!("{:6.1} s  {}", start.elapsed().as_secs_f64(), record.label);
        }
    }

    pub fn record(&self, trial: &Trial) -> &Record {
        self.records.iter().find(|record| record.trial == *trial).expect("a row's trials are known")
    }
}
