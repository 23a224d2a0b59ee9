//! What a run tells each process that it starts.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub(crate) const SENDERS: usize = 2;
pub(crate) const WORKERS: usize = 3;
/// Processes are numbered by their slot, and the senders have the first slots.
pub(crate) const SLOTS: usize = SENDERS + WORKERS;

/// What a process of a run is to do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    pub(crate) sends: bool,
    pub(crate) url: String,
    pub(crate) on_broker: bool,
    pub(crate) folder: PathBuf,
    /// Counts the processes that the run has started, and names this one's files.
    pub(crate) number: u64,
    pub(crate) seed: u64,
    /// Jobs a second.
    pub(crate) pace: u32,
}

impl Role {
    /// The environment variable that carries a role, as JSON.
    pub(crate) const VARIABLE: &str = "DUELY_FAULTS_ROLE";

    /// The role that a run gave this process, if one started it.
    pub fn of_this_process() -> Result<Option<Self>> {
        match std::env::var(Self::VARIABLE) {
            Ok(json) => Ok(Some(serde_json::from_str(&json)?)),
            Err(_) => Ok(None),
        }
    }

    /// The file that takes what the process prints.
    pub(crate) fn output(&self) -> PathBuf {
        self.folder.join(format!("{}.log", self.number))
    }
}
