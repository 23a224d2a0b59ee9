//! What RabbitMQ does in place of a catalog.

use super::errors::ask;
use super::layout::Destination;
use super::{RabbitMq, dead};
use crate::model::error::unsupported;
use crate::model::policy::Policy;
use crate::store::{Action, Broker, Cursor, DeadJob, Found, Outgoing, Rules};
use crate::{Error, ErrorKind, Result};
use async_trait::async_trait;
use duely_syntax::format_duration;
use std::time::Duration;

#[async_trait]
impl Broker for RabbitMq {
    fn check(&self, policy: &Policy) -> Result<()> {
        check_policy(policy, self.consumer_timeout)
    }

    async fn publish(&self, topic: &str, job: Outgoing) -> Result<bool> {
        let _permit = self.publishes.acquire().await;
        self.topics.publish(topic, job).await
    }

    async fn scan_dead(&self, queue: &str, after: Cursor, limit: usize) -> Result<Found> {
        self.listings.scan(&self.link, queue, after, limit).await
    }

    async fn act_on_dead(&self, queue: &str, action: Action, one: Option<DeadJob>) -> Result<u64> {
        dead::to_the_end(dead::act(self.link.clone(), queue.into(), action, one)).await
    }

    async fn purge_ready(&self, queue: &str) -> Result<u64> {
        let mut count = 0;
        for destination in [Destination::Ready(queue.into()), Destination::Suspects(queue.into())] {
            if self.link.count(&destination).await? > 0 {
                let channel = self.link.channel().await?;
                let name = destination.name(&self.link.namespace);
                count += u64::from(ask(channel.queue_purge(name, Default::default())).await?);
            }
        }
        Ok(count)
    }

    async fn leave(&self, queue: &str, worker: &str) {
        self.consumers.leave(queue, worker).await;
    }
}

/// Refuses settings that a broker could not obey.
pub(super) fn check_policy(policy: &Policy, consumer_timeout: Duration) -> Result<()> {
    // Spelled out, so that a new rule cannot be ignored here.
    let Rules {
        delay: _,
        rate,
        capacity,
        key_rate,
        key_gap,
        key_capacity,
        keep_done,
        dedupe_for,
        paused,
    } = &policy.rules;
    let settings = [
        ("rate", !rate.is_empty()),
        ("capacity", *capacity > 0),
        ("key_rate", !key_rate.is_empty()),
        ("key_gap", *key_gap > 0),
        ("key_capacity", *key_capacity > 0),
        ("keep_done", *keep_done > 0),
        ("dedupe_for", *dedupe_for > 0),
        ("paused", *paused),
    ];
    if let Some((name, _)) = settings.into_iter().find(|&(_, is_on)| is_on) {
        return Err(unsupported(&format!("the setting `{name}`")));
    }
    if policy.timeout > consumer_timeout {
        let timeout = format_duration(policy.timeout);
        let most = format_duration(consumer_timeout);
        let message = format!(
            "`timeout` is {timeout}, but RabbitMQ takes a job back after {most}; raise the \
                 broker's `consumer_timeout`, and add it to the URL as in ?consumer_timeout={timeout}"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}
