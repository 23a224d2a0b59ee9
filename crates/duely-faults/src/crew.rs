//! The senders and workers, and the faults that befall them.

use crate::history::{Event, Log};
use crate::run::{PATIENCE, nap};
use crate::workload::Line;
use crate::{sender, worker};
use anyhow::Result;
use duely::{Duely, ErrorKind};
use duely_testbed::Process;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub(crate) const SENDERS: usize = 2;
pub(crate) const MEMBERS: usize = SENDERS + 3;
const VARIABLE: &str = "DUELY_FAULTS_ROLE";

/// What a process of a run is to do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    pub(crate) sends: bool,
    pub(crate) url: String,
    pub(crate) on_broker: bool,
    pub(crate) folder: PathBuf,
    /// Each new process has the next.
    pub(crate) number: u64,
    pub(crate) seed: u64,
    /// Jobs a second.
    pub(crate) pace: u32,
}

impl Role {
    /// The role that a run gave this process, if one started it.
    pub fn of_this_process() -> Result<Option<Self>> {
        Ok(std::env::var(VARIABLE).ok().map(|role| serde_json::from_str(&role)).transpose()?)
    }

    /// Plays it until the run ends this process.
    pub fn play(self) -> Result<()> {
        let filter = tracing_subscriber::EnvFilter::new("warn,duely::worker::floor=off");
        tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).init();
        // A panic in any task must be noticed.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::exit(101)
        }));
        fastrand::seed(self.seed);
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let log = Log::create(&self.folder, self.number)?;
            let duely = connect(&self.url, self.on_broker).await?;
            match self.sends {
                true => sender::send(&self, duely, log).await,
                false => worker::work(&self, duely, log).await,
            }
        })
    }
}

/// Connects and declares the queues, as soon as the store allows.
pub(crate) async fn connect(url: &str, on_broker: bool) -> duely::Result<Duely> {
    let try_once = async || {
        let duely = Duely::connect(url).await?;
        for line in Line::all(on_broker) {
            line.queue(&duely).declare(line.settings(on_broker)).await?;
        }
        Ok(duely)
    };
    let began = Instant::now();
    loop {
        let result: duely::Result<_> = try_once().await;
        match result.as_ref().map_err(duely::Error::kind) {
            Err(ErrorKind::Unavailable | ErrorKind::Uncertain) if began.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            _ => return result,
        }
    }
}

type Fault = (&'static str, fn(&mut Crew, &mut Rng));

/// One that is listed twice comes twice as often.
pub(crate) const FAULTS: [Fault; 7] = [
    ("worker killed", |crew, rng| crew.replace(rng.usize(SENDERS..MEMBERS))),
    ("worker killed", |crew, rng| crew.replace(rng.usize(SENDERS..MEMBERS))),
    ("worker frozen", |crew, rng| crew.freeze(rng.usize(SENDERS..MEMBERS), rng)),
    ("worker shut down", |crew, rng| crew.shut_down(rng.usize(SENDERS..MEMBERS))),
    ("sender killed", |crew, rng| crew.replace(rng.usize(..SENDERS))),
    ("sender frozen", |crew, rng| crew.freeze(rng.usize(..SENDERS), rng)),
    ("all killed at once", |crew, _| {
        crew.dismiss(MEMBERS);
        (0..MEMBERS).for_each(|member| crew.replace(member));
    }),
];

pub(crate) struct Crew<'a> {
    program: &'a Path,
    log: &'a Log,
    /// The senders come first.
    members: Vec<(Role, Option<Process>)>,
    started: u64,
}

impl<'a> Crew<'a> {
    pub(crate) fn start(program: &'a Path, log: &'a Log, roles: [Role; MEMBERS]) -> Self {
        let members = roles.map(|role| (role, None)).into();
        let mut crew = Self { program, log, members, started: 0 };
        (0..MEMBERS).for_each(|member| crew.replace(member));
        crew
    }

    /// Kills the first `count` members, and starts none in their place.
    pub(crate) fn dismiss(&mut self, count: usize) {
        (0..count).for_each(|member| drop(self.take(member)));
    }

    /// A member's process, unless it has died of itself.
    fn take(&mut self, member: usize) -> Option<Process> {
        let (role, process) = &mut self.members[member];
        let mut process = process.take()?;
        if !process.is_running() {
            let output = std::fs::read_to_string(output(role)).unwrap_or_default();
            let last: Vec<_> = output.lines().rev().take(3).collect();
            self.log.write([Event::Trouble(format!("process {} died: {last:?}", role.number))]);
            return None;
        }
        Some(process)
    }

    fn replace(&mut self, member: usize) {
        drop(self.take(member));
        self.started += 1;
        let (role, process) = &mut self.members[member];
        (role.number, role.seed) = (self.started, Rng::with_seed(role.seed).u64(..));
        let file = File::create(output(role)).expect("a file for its output");
        let mut command = Command::new(self.program);
        command.env(VARIABLE, serde_json::to_string(role).expect("a role is JSON"));
        command.env("RUST_BACKTRACE", "0").stdout(file.try_clone().expect("a file")).stderr(file);
        *process = Some(Process::spawn(&mut command));
    }

    fn freeze(&mut self, member: usize, rng: &mut Rng) {
        let Some(mut process) = self.take(member) else { return self.replace(member) };
        process.signal("STOP");
        nap(rng);
        process.signal("CONT");
        self.members[member].1 = Some(process);
    }

    fn shut_down(&mut self, member: usize) {
        if let Some(mut process) = self.take(member) {
            process.signal("TERM");
            process.wait(PATIENCE);
        }
        self.replace(member);
    }
}

fn output(role: &Role) -> PathBuf {
    role.folder.join(format!("{}.log", role.number))
}
