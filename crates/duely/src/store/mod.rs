//! The seam between Duely and its stores.
//!
//! Rust decides and stores apply: only what must be atomic lies below these traits.

mod act;
mod address;
mod broker;
mod catalog;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod certificates;
#[cfg(all(test, feature = "sqlite", feature = "redis"))]
mod comparison;
mod document;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod engine;
mod exchange;
mod format;
mod outgoing;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod record;
#[cfg(feature = "redis")]
mod redis;
mod schedule;
mod signals;
#[cfg(feature = "sqlite")]
mod sqlite;
mod tally;
#[cfg(feature = "tls")]
pub(crate) mod tls;
mod transition;

pub(crate) use crate::model::rules::{Rules, Window};
pub(crate) use crate::model::time::Due;
pub(crate) use act::{Act, Acted, ActedAll, Action, FREEZE_FOR, Freeze, Freezing, JobRef};
pub(crate) use address::Address;
pub(crate) use broker::{Broker, DeadJob};
pub(crate) use catalog::{
    Catalog, Found, KEEP_REPORTS, KeyPace, LaneSummary, Listed, Paces, Section, Status,
};
pub(crate) use document::{Stored, Swap, epoch_of, unknown_field, version_after};
pub(crate) use exchange::{Claim, Exchange, Exchanged, Lease, Token, Verdict};
pub(crate) use format::{FORMAT, check_format, split_document};
pub(crate) use outgoing::{Accepted, Outgoing, Past, batch_len};
pub(crate) use record::{Cursor, DAMAGED, End, LAPSED, MAX_LAPSES, Record, START, Standing};
pub(crate) use schedule::{ScheduleChange, StoredSchedule, Tick, WhichSchedules};
pub(crate) use signals::{POLL, Signal, Signals, Watch};
pub(crate) use tally::{HORIZONS, Tally};
pub(crate) use transition::Fate;

use crate::model::clock::Clock;
use crate::model::policy::Policy;
use crate::model::time::Millis;
use crate::{Error, ErrorKind, Result};
use async_trait::async_trait;

/// The most jobs in one store call, so that no call holds the store for long.
pub(crate) const MAX_JOBS: usize = 1000;
/// The payload bytes at which a call takes no further job.
pub(crate) const MAX_BYTES: usize = 2 << 20;
/// Every serial and time is below this, since Lua's numbers are exact only so far.
pub(crate) const NUMBER_LIMIT: u64 = 1 << 53;

/// What every store does.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Stores jobs, and answers for each in order. With `in_order` it stops after a refusal.
    async fn send(&self, queue: &str, jobs: Vec<Outgoing>, in_order: bool)
    -> Result<Vec<Accepted>>;

    /// Settles, renews and claims, in that order.
    async fn exchange(&self, queue: &str, request: Exchange) -> Result<Exchanged>;

    /// Starts listening for changes that are worth waking for.
    async fn watch(&self, queue: &str) -> Result<Watch>;

    /// The queue's document, and the store's time.
    async fn config(&self, queue: &str) -> Result<(Stored, Millis)>;

    /// Returns whether the stored version was the expected one.
    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool>;

    /// Counts the jobs, and for the first `horizons` of [`HORIZONS`] those that are due by then.
    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally>;

    async fn queues(&self) -> Result<Vec<String>>;

    /// Returns whether that changed anything, or may have.
    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool>;

    /// Pairs of topic and queue, for one topic or all.
    async fn bindings(&self, topic: Option<&str>) -> Result<Vec<(String, String)>>;

    /// What `doctor` should say of the store itself.
    async fn examine(&self) -> Result<Vec<crate::Finding>>;

    /// Whether the store can come back without its data while this process stays connected.
    fn may_restart_empty(&self) -> bool {
        false
    }

    /// `None` for a broker, which cannot find one job.
    fn catalog(&self) -> Option<&dyn Catalog>;

    /// `None` for a store that has a catalog.
    fn broker(&self) -> Option<&dyn Broker> {
        None
    }
}

pub(crate) async fn open(address: &Address, clock: Option<Clock>) -> Result<Box<dyn Store>> {
    match feature(address) {
        #[cfg(feature = "sqlite")]
        "sqlite" => {
            let database = sqlite::Sqlite::open(address, clock).await?;
            Ok(Box::new(engine::SqlStore::new(database, &address.namespace)))
        }
        #[cfg(feature = "postgres")]
        "postgres" => {
            let database = postgres::Postgres::open(address, clock).await?;
            Ok(Box::new(engine::SqlStore::new(database, &address.namespace)))
        }
        #[cfg(feature = "redis")]
        "redis" => Ok(Box::new(redis::Redis::open(address, clock).await?)),
        #[cfg(feature = "rabbitmq")]
        "rabbitmq" => Ok(Box::new(rabbitmq::RabbitMq::open(address, clock).await?)),
        feature => Err(built_without(feature)),
    }
}

/// Reads the address as `open` does, and goes no further.
pub(crate) fn check(address: &Address) -> Result<()> {
    match feature(address) {
        #[cfg(feature = "sqlite")]
        "sqlite" => sqlite::path(address).map(drop),
        #[cfg(feature = "postgres")]
        "postgres" => postgres::check(address),
        #[cfg(feature = "redis")]
        "redis" => redis::check(address),
        #[cfg(feature = "rabbitmq")]
        "rabbitmq" => rabbitmq::check(address),
        feature => Err(built_without(feature)),
    }
}

/// Refuses settings that the store at this address could not obey, without opening it.
#[cfg_attr(not(feature = "rabbitmq"), expect(unused_variables))]
pub(crate) fn check_policy(address: &Address, policy: &Policy) -> Result<()> {
    match feature(address) {
        #[cfg(feature = "rabbitmq")]
        "rabbitmq" => rabbitmq::check_policy(address, policy),
        _ => Ok(()),
    }
}

fn feature(address: &Address) -> &'static str {
    match address.scheme.as_str() {
        "sqlite" | "memory" => "sqlite",
        "postgres" | "postgresql" => "postgres",
        "amqp" | "amqps" => "rabbitmq",
        _ => "redis",
    }
}

fn built_without(feature: &str) -> Error {
    let message =
        format!("this program was built without the `{feature}` feature of the duely crate");
    Error::new(ErrorKind::Unsupported, message)
}
