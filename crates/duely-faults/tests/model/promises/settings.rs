//! Whose settings are in force.

use crate::step::{Build, Text, Time, Values};
use std::collections::BTreeMap;

const DEFAULTS: [(Text, Text); 11] = [
    ("delay", "0s"),
    ("attempts", "10"),
    ("lease", "30s"),
    ("rate", "off"),
    ("capacity", "off"),
    ("key_rate", "off"),
    ("key_gap", "off"),
    ("key_capacity", "off"),
    ("keep_done", "off"),
    ("dedupe_for", "off"),
    ("paused", "false"),
];
/// A worker that is silent for this long counts as gone.
const SILENCE: Time = 20;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    from_senders: BTreeMap<Text, Text>,
    /// Every build that has had a worker, in the order in which they were first seen.
    seen: Vec<Build>,
    /// Those of them that are in force, in the same order.
    builds: Vec<Build>,
    workers: Vec<Worker>,
    pub declared: BTreeMap<Text, Text>,
    pub operator: BTreeMap<Text, Text>,
}

#[derive(Clone)]
struct Worker {
    name: Text,
    build: Build,
    killed_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Window {
    pub most: usize,
    pub length: Time,
}

impl Settings {
    pub(crate) fn in_force(&self) -> BTreeMap<Text, Text> {
        let mut values = BTreeMap::from(DEFAULTS);
        values.extend(self.of_listeners());
        values.extend(&self.declared);
        values.extend(&self.operator);
        values
    }

    /// The period of the listeners' schedule, in days.
    pub(crate) fn period(&self) -> Option<u64> {
        self.builds.iter().rev().find_map(|build| build.period())
    }

    pub(crate) fn declare(&mut self, values: &Values) {
        let was_paused = self.declared.get("paused") == Some(&"true");
        self.declared = values.iter().copied().collect();
        // A `resume` overrides one declared pause, and not the next.
        if was_paused && !values.contains(&("paused", "true")) && !self.is_paused() {
            self.operator.remove("paused");
        }
    }

    pub(crate) fn resume(&mut self) {
        self.operator.remove("paused");
        if self.is_paused() {
            self.operator.insert("paused", "false");
        }
    }

    pub(crate) fn start_worker(&mut self, name: Text, build: Build) {
        self.workers.push(Worker { name, build, killed_at: None });
        // Senders only stand in until a worker speaks.
        self.from_senders.clear();
        if !self.seen.contains(&build) {
            self.seen.push(build);
        }
        let is_in_force = |seen: &Build| *seen == build || self.builds.contains(seen);
        self.builds = self.seen.iter().copied().filter(is_in_force).collect();
    }

    pub(crate) fn stop_worker(&mut self, name: Text) {
        self.workers.retain(|worker| worker.name != name || worker.killed_at.is_some());
        self.drop_builds_without_workers();
    }

    pub(crate) fn kill_worker(&mut self, name: Text, now: Time) {
        for worker in self.workers.iter_mut().filter(|worker| worker.name == name) {
            worker.killed_at = worker.killed_at.or(Some(now));
        }
    }

    pub(super) fn send_from(&mut self, build: Build) {
        for (name, value) in build.settings() {
            self.from_senders.entry(name).or_insert(value);
        }
    }

    pub(super) fn catch_up(&mut self, now: Time) {
        self.workers.retain(|worker| worker.killed_at.is_none_or(|at| at + SILENCE > now));
        if self.workers.iter().any(|worker| worker.killed_at.is_none()) {
            self.drop_builds_without_workers();
        }
    }

    /// The new queue has no listener yet, so what the old one's listeners chose is declared on it.
    pub(super) fn move_elsewhere(&mut self) {
        let mut declared = self.of_listeners();
        declared.extend(&self.declared);
        *self = Self { declared, operator: self.operator.clone(), ..Self::default() };
    }

    /// The last builds stay in force while there is no worker at all.
    fn drop_builds_without_workers(&mut self) {
        if !self.workers.is_empty() {
            self.builds.retain(|&build| self.workers.iter().any(|worker| worker.build == build));
        }
    }

    fn of_listeners(&self) -> BTreeMap<Text, Text> {
        let mut values = self.from_senders.clone();
        values.extend(self.builds.iter().flat_map(|build| build.settings()));
        values
    }

    pub(super) fn is_paused(&self) -> bool {
        self.in_force()["paused"] == "true"
    }

    /// A length that is `off` is zero.
    pub(super) fn seconds(&self, name: Text) -> Time {
        self.unless_off(name).map_or(0, seconds)
    }

    pub(super) fn count(&self, name: Text) -> Option<usize> {
        self.unless_off(name).map(|text| text.parse().expect("a count"))
    }

    pub(super) fn windows(&self, name: Text) -> Vec<Window> {
        let window = |text: &str| {
            let (most, length) = text.split_once('/').expect("a rate");
            Window { most: most.parse().expect("a count"), length: seconds(length) }
        };
        self.unless_off(name).map_or(Vec::new(), |text| text.split(',').map(window).collect())
    }

    fn unless_off(&self, name: Text) -> Option<Text> {
        Some(self.in_force()[name]).filter(|&value| value != "off")
    }
}

fn seconds(text: &str) -> Time {
    text.trim_end_matches('s').parse().expect("a length in seconds")
}
