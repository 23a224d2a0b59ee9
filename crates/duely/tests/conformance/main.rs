//! Duely's promises, each written once and tested on every store that makes it.
//!
//! | Module | Runs on | Time |
//! |---|---|---|
//! | `every_store` | All stores | Real, with short delays |
//! | `catalog` | Those that can find a job | A clock that the test moves |
//! | `postgres_servers`, `redis_servers`, `sqlite` | One store, with servers and files of its own to damage | Real |
//! | `rabbitmq` | RabbitMQ | Real |
//!
//! A test's path ends with its store, so `cargo test --test conformance ::redis` picks one.

mod catalog;
mod doctor;
mod every_store;
mod fixture;
mod harness;
mod import_memory;
mod postgres_servers;
mod probe;
mod rabbitmq;
mod redis_servers;
mod signals;
mod spans;
mod sqlite;
mod stores;

/// What every module of tests uses.
mod prelude {
    pub(crate) use crate::fixture::{Clocked, Fixture, ms, payloads, refused, secs};
    pub(crate) use crate::probe::{Probe, Running};
    pub(crate) use crate::stores::{every_catalog, every_store};
    pub(crate) use duely::*;
    pub(crate) use duely_testbed::eventually;
    pub(crate) use macro_rules_attribute::apply;
    pub(crate) use std::time::{Duration, SystemTime};
}
