//! Posting each job as Standard Webhooks describes.

mod load;
mod success;
mod traffic;

use crate::delivery::Delivery;
use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::http::{Client, NoReply};
use crate::reply::Reply;
use crate::signing;
use crate::template::Template;
use duely::{Bytes, Job, Listener, give_up, hold_key, retry_in};
use reqwest::StatusCode;
use serde::de::IgnoredAny;
use std::sync::Arc;
use success::Success;
use traffic::{Slot, Traffic};

/// Together these outlast an outage of three days, and still retry a brief one within seconds.
const ATTEMPTS: u32 = 32;
const BACKOFF: &str = "1s..6h";

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Webhooks {
    delivery: Delivery,
    client: Client,
    template: Option<Arc<Template>>,
    success: Option<Success>,
    traffic: Traffic,
}

impl Webhooks {
    pub(crate) fn new(
        delivery: Delivery,
        client: Client,
        template: Option<Arc<Template>>,
        concurrency: usize,
    ) -> Result<Self> {
        if delivery.digest {
            return Err(Error::new("`digest` is for chat robots; a webhook gets each job"));
        }
        let success = delivery.success.clone().map(Success::new).transpose()?;
        let traffic = Traffic::new(concurrency, delivery.has_several_destinations());
        Ok(Self { delivery, client, template, success, traffic })
    }

    pub(crate) fn listener(self, queue: &str) -> Listener {
        let webhooks = Arc::new(self);
        let listener = Listener::new(queue, move |job| webhooks.clone().deliver(job));
        listener.attempts(ATTEMPTS).backoff(BACKOFF)
    }

    async fn deliver(self: Arc<Self>, job: Job<Bytes>) -> Result<(), Failure> {
        let destination = self.delivery.destination_of(&job).map_err(give_up)?;
        let slot = self.traffic.slot_for(&destination.url, job.idempotency_key()).await?;
        let body = match &self.template {
            Some(template) => template.render(job.payload().clone()).await.map_err(give_up)?.into(),
            None => job.payload().clone(),
        };
        match self.post(&job, &destination, body).await {
            Ok(reply) => self.judge(&reply, slot),
            Err(NoReply { timed_out, error }) => {
                if timed_out {
                    slot.overloaded(None, &error.to_string());
                }
                Err(error.into())
            }
        }
    }

    async fn post(
        &self,
        job: &Job<Bytes>,
        destination: &Destination<'_>,
        body: Bytes,
    ) -> Result<Reply, NoReply> {
        let id = format!("msg_{}", job.idempotency_key());
        let now = signing::now().as_secs();
        let timestamp = now.to_string();
        let sign = |secret| signing::webhook(secret, &id, now, &body);
        let signature = destination.secret.map(sign).transpose();
        let signature = signature.map_err(|error| NoReply { timed_out: false, error })?;
        // The job's own type describes its payload, and not what a template made of that.
        let own_type = content_type(job).filter(|_| self.template.is_none());
        let mut headers = vec![
            ("content-type", own_type.unwrap_or_else(|| type_of(&body))),
            ("webhook-id", &id),
            ("webhook-timestamp", &timestamp),
        ];
        headers.extend(signature.as_deref().map(|signature| ("webhook-signature", signature)));
        self.client.post(destination, &headers, body).await
    }

    fn judge(&self, reply: &Reply, slot: Slot) -> Result<(), Failure> {
        let wait = reply.retry_after();
        if is_overloaded(reply) {
            slot.overloaded(wait, &reply.describe());
        } else {
            slot.answered();
        }
        let reason = match (reply.status.is_success(), &self.success) {
            (true, Some(success)) if !success.is_met_by(&reply.body) => {
                format!("the reply does not match `success`: {}", reply.describe())
            }
            (true, _) => return Ok(()),
            (false, _) => reply.describe(),
        };
        Err(match (reply.status, wait) {
            (StatusCode::GONE, _) => give_up(reason).into(),
            (StatusCode::TOO_MANY_REQUESTS, Some(wait)) => hold_key(wait).because(reason).into(),
            (_, Some(wait)) => retry_in(wait).because(reason).into(),
            (_, None) => reason.into(),
        })
    }
}

/// Whether any other job would get the same answer, and only add to the receiver's load.
fn is_overloaded(reply: &Reply) -> bool {
    match reply.status {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => {
            true
        }
        StatusCode::SERVICE_UNAVAILABLE => reply.retry_after().is_some(),
        _ => false,
    }
}

fn content_type(job: &Job<Bytes>) -> Option<&str> {
    let named = job.headers().iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    named.map(|(_, value)| value.as_str())
}

fn type_of(body: &[u8]) -> &'static str {
    match std::str::from_utf8(body) {
        Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => "application/json",
        Ok(_) => "text/plain; charset=utf-8",
        Err(_) => "application/octet-stream",
    }
}
