//! Posting each job as Standard Webhooks describes.

use crate::http::Client;
use crate::template::Template;
use crate::{Delivery, signing};
use duely::{Bytes, Job, Listener, give_up, hold_key, retry_in};
use reqwest::StatusCode;
use serde::de::IgnoredAny;
use std::sync::Arc;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Webhooks {
    pub delivery: Delivery,
    pub client: Client,
    pub template: Option<Template>,
}

impl Webhooks {
    pub(crate) fn listener(self, queue: &str) -> Listener {
        let webhooks = Arc::new(self);
        Listener::new(queue, move |job| webhooks.clone().deliver(job))
    }

    async fn deliver(self: Arc<Self>, job: Job<Bytes>) -> Result<(), Failure> {
        let target = self.delivery.target_of(&job).map_err(give_up)?;
        let rendered = self.template.as_ref().and_then(|template| template.render(job.payload()));
        let (body, named_type) = match rendered.transpose().map_err(give_up)? {
            Some(text) => (text.into(), None),
            None => (job.payload().clone(), content_type(&job)),
        };

        let (id, now) = (format!("msg_{}", job.idempotency_key()), signing::now().as_secs());
        let sign = |secret| signing::webhook(secret, &id, now, &body);
        let (signature, now) = (target.secret.map(sign).transpose()?, now.to_string());
        let mut headers = vec![
            ("content-type", named_type.unwrap_or_else(|| type_of(&body))),
            ("webhook-id", &id),
            ("webhook-timestamp", &now),
        ];
        headers.extend(signature.as_deref().map(|signature| ("webhook-signature", signature)));

        let reply = self.client.post(&target, &headers, body).await?;
        if reply.status.is_success() {
            return Ok(());
        }
        let reason = self.client.quote(&target, &reply.describe());
        Err(match (reply.status, reply.retry_after()) {
            (StatusCode::GONE, _) => give_up(reason).into(),
            (StatusCode::TOO_MANY_REQUESTS, Some(wait)) => {
                let held = duely_syntax::format_duration(wait);
                tracing::warn!(queue = job.queue(), reason, held, "the receiver throttled us");
                hold_key(wait).because(reason).into()
            }
            (_, Some(wait)) => retry_in(wait).because(reason).into(),
            (_, None) => reason.into(),
        })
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
