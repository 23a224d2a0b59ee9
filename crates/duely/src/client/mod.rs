//! What a program does with a store: connect, send, inspect, configure and claim.

pub(crate) mod builds;
pub(crate) mod config;
pub(crate) mod consumer;
pub(crate) mod doctor;
pub(crate) mod duely;
pub(crate) mod ending;
pub(crate) mod import;
pub(crate) mod journal;
pub(crate) mod merge;
pub(crate) mod meter;
pub(crate) mod new_job;
pub(crate) mod queue;
pub(crate) mod restore;
pub(crate) mod retry;
pub(crate) mod schedule;
pub(crate) mod ticker;
pub(crate) mod topic;
