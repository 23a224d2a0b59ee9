//! Runs a system through a plan.

use crate::probe;
use crate::server::{Process, Server, ServerKind};
use crate::systems::System;
use anyhow::{Context, Result, bail, ensure};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use workload::{Figures, Plan, Setup, Task};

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
        let per_ms = if self.system.server == ServerKind::RabbitMq { 0.2 } else { 20.0 };
        let work_ms = (self.plan.jobs as f64 / per_ms) as u64;
        Duration::from_millis(15_000 + lead_ms + self.plan.send_ms + work_ms)
    }

    pub fn run(&self, server: &Server, lead_ms: u64) -> Result<Figures> {
        let Self { system, plan } = *self;
        let on_redis = matches!(system.server, ServerKind::Redis(_));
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
        if let Some(found) = lines.find_map(|line| serde_json::from_str(&line).ok()) {
            sender.send(found).ok();
        }
    });
    match receiver.recv_timeout(limit) {
        Ok(found) => Ok(found),
        Err(RecvTimeoutError::Timeout) => bail!("not finished in {} s", limit.as_secs()),
        Err(RecvTimeoutError::Disconnected) => bail!("the driver failed; its error is above"),
    }
}
