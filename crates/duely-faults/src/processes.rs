//! The sender and worker processes, and the faults that befall them.

use crate::history::{Event, Log};
use crate::role::{Role, SENDERS, SLOTS};
use crate::time::{PATIENCE, fault_length};
use duely_testbed::Process;
use fastrand::Rng;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;

type Fault = (&'static str, fn(&mut Processes, &mut Rng));

/// A fault that is listed twice comes twice as often.
pub(crate) const FAULTS: [Fault; 7] = [
    ("worker killed", |all, rng| all.restart(any_worker(rng))),
    ("worker killed", |all, rng| all.restart(any_worker(rng))),
    ("worker frozen", |all, rng| all.freeze(any_worker(rng), rng)),
    ("worker shut down", |all, rng| all.shut_down(any_worker(rng))),
    ("sender killed", |all, rng| all.restart(any_sender(rng))),
    ("sender frozen", |all, rng| all.freeze(any_sender(rng), rng)),
    ("all killed at once", |all, _| all.restart_all()),
];

fn any_sender(rng: &mut Rng) -> usize {
    rng.usize(..SENDERS)
}

fn any_worker(rng: &mut Rng) -> usize {
    rng.usize(SENDERS..SLOTS)
}

pub(crate) struct Processes<'a> {
    program: &'a Path,
    log: &'a Log,
    slots: [Slot; SLOTS],
    started: u64,
}

/// One sender or worker, through all its restarts. Dropping the process kills it.
struct Slot {
    role: Role,
    process: Option<Process>,
}

impl<'a> Processes<'a> {
    pub(crate) fn start(program: &'a Path, log: &'a Log, roles: [Role; SLOTS]) -> Self {
        let slots = roles.map(|role| Slot { role, process: None });
        let mut processes = Self { program, log, slots, started: 0 };
        processes.restart_all();
        processes
    }

    pub(crate) fn kill_senders(&mut self) {
        (0..SENDERS).for_each(|slot| self.kill(slot));
    }

    pub(crate) fn kill_all(&mut self) {
        (0..SLOTS).for_each(|slot| self.kill(slot));
    }

    fn restart_all(&mut self) {
        self.kill_all();
        (0..SLOTS).for_each(|slot| self.restart(slot));
    }

    fn kill(&mut self, slot: usize) {
        drop(self.take(slot));
    }

    /// Takes the process out of its slot. One that has died of itself is reported instead.
    fn take(&mut self, slot: usize) -> Option<Process> {
        let Slot { role, process } = &mut self.slots[slot];
        let mut process = process.take()?;
        if !process.is_running() {
            let output = std::fs::read_to_string(role.output()).unwrap_or_default();
            let last: Vec<_> = output.lines().rev().take(3).collect();
            self.log.write([Event::Trouble(format!("process {} died: {last:?}", role.number))]);
            return None;
        }
        Some(process)
    }

    fn restart(&mut self, slot: usize) {
        self.kill(slot);
        self.started += 1;
        let Slot { role, process } = &mut self.slots[slot];
        role.number = self.started;
        role.seed = Rng::with_seed(role.seed).u64(..);

        let output = File::create(role.output()).expect("a file for its output");
        let mut command = Command::new(self.program);
        command.env(Role::VARIABLE, serde_json::to_string(role).expect("a role is JSON"));
        command.env("RUST_BACKTRACE", "0");
        command.stdout(output.try_clone().expect("a second handle on the file"));
        command.stderr(output);
        *process = Some(Process::spawn(&mut command));
    }

    fn freeze(&mut self, slot: usize, rng: &mut Rng) {
        let Some(mut process) = self.take(slot) else { return self.restart(slot) };
        process.signal("STOP");
        sleep(fault_length(rng));
        process.signal("CONT");
        self.slots[slot].process = Some(process);
    }

    fn shut_down(&mut self, slot: usize) {
        if let Some(mut process) = self.take(slot) {
            process.signal("TERM");
            process.wait(PATIENCE);
        }
        self.restart(slot);
    }
}
