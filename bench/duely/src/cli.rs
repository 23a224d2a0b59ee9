//! Duely from a shell. A command is timed from the start of its process to the end.

use crate::inspector::{Inspector, Listed};
use crate::job::{self, Body, QUEUE, TOPIC};
use crate::library::Library;
use anyhow::{Result, ensure};
use duely_testbed::Process;
use std::collections::HashSet;
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};
use workload::{Driver, Feature, Figures, Setup, Task, figures, for_later, load};

pub struct Shell(pub &'static Setup);

/// The binary is built into the same folder as this driver.
pub fn duely(setup: &Setup) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("duely"));
    command.env("DUELY_STORE", &setup.url).env("DUELY_LOG", "error").env_remove("DUELY_TOKEN");
    Ok(command)
}

impl Shell {
    /// Runs a command that must succeed, and returns what it printed.
    fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = duely(self.0)?.args(arguments).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Sends single jobs for the plan's time, and returns how many.
    fn send(&self) -> Result<u64> {
        let plan = &self.0.plan;
        let start = Instant::now();
        let command = match plan.feature {
            Some(Feature::Topic) => &["topic", "publish", TOPIC][..],
            _ => &["send", QUEUE],
        };
        let mut sent = 0;
        while start.elapsed() < Duration::from_millis(plan.send_ms) {
            let payload = serde_json::to_string(&for_later(plan)(sent))?;
            self.run(&[command, &[&payload, "--in", "1h"]].concat())?;
            sent += 1;
        }
        Ok(sent)
    }

    /// Drains the queue into a file, and returns its text. A pipe would take one job at a time.
    fn receive(&self) -> Result<String> {
        let mut recv = duely(self.0)?;
        recv.args(["recv", QUEUE, "--count", &self.0.plan.jobs.to_string()]);
        let output = recv.stdout(File::create("received")?).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(fs::read_to_string("received")?)
    }

    /// Runs `cat` for each job until none is left.
    async fn work<T: Body>(&self, library: &mut Library<T>) -> Result<()> {
        let command = match self.0.plan.feature {
            Some(Feature::Retry) => &["sh", "-c", "[ $DUELY_ATTEMPT = 2 ] && exec cat"][..],
            _ => &["cat"],
        };
        let mut worker = duely(self.0)?;
        worker.args(["work", QUEUE, "--concurrency", "8", "--"]).args(command);
        let _worker = Process::spawn(worker.stdout(File::create("ran")?));
        while library.stored().await? > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }
}

pub async fn measure<T: Body>(setup: &'static Setup) -> Result<Figures> {
    let shell = Shell(setup);
    let plan = &setup.plan;
    let mut library = Library::<T>::connect(setup).await?;
    match plan.task {
        Task::Send if plan.per_call == 1 => {}
        Task::Send => fs::write("jobs", job::rows::<T>(plan, (0..plan.jobs).map(for_later(plan))))?,
        _ => load(&mut library, plan, 0).await?,
    }

    let start = Instant::now();
    let mut printed = String::new();
    let (count, stay) = match plan.task {
        Task::Send if plan.per_call == 1 => (shell.send()?, true),
        Task::Send => shell.run(&["import", QUEUE, "jobs"]).map(|_| (plan.jobs, true))?,
        Task::Export => {
            printed = shell.run(&["export", QUEUE])?;
            (plan.jobs, true)
        }
        Task::Command => {
            shell.work(&mut library).await?;
            (fs::metadata("ran")?.len() / plan.payload as u64, false)
        }
        _ => {
            printed = shell.receive()?;
            (plan.jobs, false)
        }
    };
    let rate = count as f64 / start.elapsed().as_secs_f64();

    if matches!(plan.task, Task::Export | Task::Work) {
        let ids = ids(&printed)?;
        let counts = [ids.len(), ids.iter().collect::<HashSet<_>>().len()];
        ensure!(counts == [count as usize; 2], "jobs and distinct jobs printed are {counts:?}");
    }
    let left = library.stored().await?;
    let whole = if stay { left == count } else { left == 0 && count == plan.jobs };
    ensure!(whole, "{count} jobs went through, and {left} are stored");
    Ok(figures([("rate", rate)]))
}

fn ids(lines: &str) -> Result<Vec<String>> {
    lines.lines().map(|line| Ok(serde_json::from_str::<Listed>(line)?.id)).collect()
}

impl Inspector for Shell {
    async fn list(&mut self) -> Result<Vec<String>> {
        ids(&self.run(&["list", QUEUE, "--state", "scheduled", "--json"])?)
    }

    async fn get(&mut self, id: &str) -> Result<()> {
        self.run(&["get", QUEUE, id]).map(drop)
    }

    async fn reschedule(&mut self, id: &str) -> Result<()> {
        self.run(&["reschedule", QUEUE, id, "--in", "2h"]).map(drop)
    }

    async fn cancel(&mut self, id: &str) -> Result<()> {
        self.run(&["cancel", QUEUE, id]).map(drop)
    }
}
