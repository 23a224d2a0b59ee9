//! Runs a system through a plan, and keeps what came of it.

use crate::probe;
use crate::row::Row;
use crate::server::{Kind, Process, Server};
use crate::systems::System;
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use workload::{Due, Figures, Plan, Setup, Task};

#[derive(Clone, Copy, PartialEq)]
pub struct Trial {
    pub system: System,
    pub plan: Plan,
}

impl Trial {
    pub fn new(system: System, mut plan: Plan) -> Self {
        if plan.task == Task::Work {
            plan.jobs = plan.jobs.min(system.most_jobs);
        }
        Self { system, plan }
    }

    fn time_limit(&self, lead_ms: u64) -> Duration {
        let per_ms = if self.system.server == Kind::RabbitMq { 0.2 } else { 20.0 };
        let work_ms = (self.plan.jobs as f64 / per_ms) as u64;
        Duration::from_millis(15_000 + lead_ms + self.plan.send_ms + work_ms)
    }

    fn run(&self, server: &Server, lead_ms: u64) -> Result<Figures> {
        let Self { system, plan } = *self;
        let on_redis = matches!(system.server, Kind::Redis(_));
        let mut redis = on_redis.then(|| probe::Redis::connect(&server.url)).transpose()?;

        let setup = Setup { system: system.name.into(), url: server.url.clone(), lead_ms, plan };
        let mut command = system.driver.command();
        command.arg(serde_json::to_string(&setup)?).current_dir(server.folder());
        let mut driver = Process::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let mut found = read_figures(&mut driver, self.time_limit(lead_ms))?;

        let early = found.get("early").copied().unwrap_or(0.0);
        ensure!(!system.is_duely() || early == 0.0, "{early} jobs ran early");
        if plan.task == Task::Idle {
            found.extend(probe::idle(driver.0.id(), redis.as_mut())?);
        }
        found.insert("peak_mib".into(), probe::peak_mib(driver.0.id())?);
        drop(driver);

        if let Some(&rate) = found.get("rate") {
            found.insert("job_micros".into(), 1e6 / rate);
        }
        if let Some(redis) = &mut redis {
            found.insert("longest_script_ms".into(), redis.longest_script_ms()?);
            if let Some(&sent) = found.get("sent") {
                found.insert("job_bytes".into(), redis.stored_bytes()? / sent);
            }
        }
        Ok(found)
    }
}

fn read_figures(driver: &mut Process, limit: Duration) -> Result<Figures> {
    let output = BufReader::new(driver.0.stdout.take().context("the driver has no output")?);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        // Some peers log to standard output.
        let mut lines = output.lines().map_while(Result::ok);
        lines.find_map(|line| serde_json::from_str(&line).ok()).map(|found| sender.send(found))
    });
    match receiver.recv_timeout(limit) {
        Ok(found) => Ok(found),
        Err(RecvTimeoutError::Timeout) => bail!("not finished in {} s", limit.as_secs()),
        Err(RecvTimeoutError::Disconnected) => bail!("the driver failed; its error is above"),
    }
}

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
