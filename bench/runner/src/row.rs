//! The words that the table of rows is written in.

use crate::systems::System;
use crate::trial::Trial;
use workload::Plan;

/// One of the numbers that a run yields.
#[derive(Clone, Copy)]
pub struct Figure {
    /// Its name among the run's figures.
    pub name: &'static str,
    pub unit: &'static str,
}

/// A bound on the ratio to every rival or, in a row with no rival, on the figure itself.
#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Bound {
    pub fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtLeast(bound) => value >= bound,
            Self::AtMost(bound) => value <= bound,
        }
    }
}

pub struct Row {
    pub name: String,
    pub figure: Figure,
    pub duely: Trial,
    pub rivals: Vec<Trial>,
    pub target: Option<Bound>,
}

pub fn row(store: System, name: &str, plan: Plan, figure: Figure) -> Row {
    let name = format!("{}/{name}", store.name);
    Row { name, figure, duely: Trial::new(store, plan), rivals: Vec::new(), target: None }
}

impl Row {
    /// Compares with peers on the same plan.
    pub fn against(mut self, peers: &[System]) -> Self {
        self.rivals.extend(peers.iter().map(|&peer| Trial::new(peer, self.duely.plan)));
        self
    }

    /// Compares with Duely itself on another plan.
    pub fn against_plan(self, plan: Plan) -> Self {
        let system = self.duely.system;
        self.against_trial(system, plan)
    }

    pub fn against_trial(mut self, system: System, plan: Plan) -> Self {
        self.rivals.push(Trial::new(system, plan));
        self
    }

    pub fn at_least(self, bound: f64) -> Self {
        Self { target: Some(Bound::AtLeast(bound)), ..self }
    }

    pub fn at_most(self, bound: f64) -> Self {
        Self { target: Some(Bound::AtMost(bound)), ..self }
    }

    /// A target that is a ratio to the peers goes with them.
    pub fn drop_peers(&mut self) {
        if self.rivals.iter().any(|rival| !rival.system.is_duely()) {
            self.rivals.clear();
            self.target = None;
        }
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        [&self.duely].into_iter().chain(&self.rivals)
    }

    pub fn matches(&self, pattern: &str) -> bool {
        format!("{}$", self.name).contains(pattern)
    }
}
