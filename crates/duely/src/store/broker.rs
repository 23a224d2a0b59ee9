//! What a store that cannot find a job does in place of a [`Catalog`](super::Catalog).

use super::{Action, Cursor, Found, Outgoing};
use crate::Result;
use crate::model::policy::Policy;
use async_trait::async_trait;

#[async_trait]
pub(crate) trait Broker: Send + Sync {
    /// Refuses settings that it could not obey.
    fn check(&self, policy: &Policy) -> Result<()>;

    /// Copies a job to the queues that are bound to a topic. Returns whether there was one.
    async fn publish(&self, topic: &str, job: Outgoing) -> Result<bool>;

    /// Up to `limit` dead jobs after a cursor, in the order that they died.
    async fn scan_dead(&self, queue: &str, after: Cursor, limit: usize) -> Result<Found>;

    /// Revives or discards one dead job, or else all, and counts them.
    async fn act_on_dead(&self, queue: &str, action: Action, one: Option<DeadJob>) -> Result<u64>;

    /// Removes the ready jobs, and counts them.
    async fn purge_ready(&self, queue: &str) -> Result<u64>;

    /// Hands back what was fetched ahead for a consumer that has stopped.
    async fn leave(&self, queue: &str, worker: &str);
}

/// The first dead job with this id, or the one that also has this serial.
#[derive(Clone)]
#[cfg_attr(not(feature = "rabbitmq"), expect(dead_code, reason = "only a broker reads it"))]
pub(crate) struct DeadJob {
    pub id: String,
    pub serial: Option<u64>,
}
