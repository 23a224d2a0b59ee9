//! Where a queue's jobs go, as a config file or a program says it.

use crate::error::{Error, Result};
use crate::http::Client;
use crate::robot::Robots;
use crate::secret::Secret;
use crate::template::Template;
use crate::webhook::Webhooks;
use duely::Listener;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What receives the jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Any HTTP endpoint, called as Standard Webhooks describes.
    Webhook,
    /// A DingTalk custom robot.
    DingTalk,
    /// A WeCom group robot.
    WeCom,
    /// A Feishu or Lark custom bot.
    Feishu,
    /// A Slack incoming webhook.
    Slack,
}

/// How the jobs of one queue are delivered: a config file's `deliver` table.
///
/// ```
/// # use duely_deliver::{Delivery, Kind};
/// let delivery = Delivery::new(Kind::Slack).to("ops", "https://hooks.slack.com/services/T/B/x");
/// let listener = delivery.digest().listener("alerts", ".".as_ref())?;
/// # Ok::<_, duely_deliver::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Delivery {
    pub(crate) kind: Kind,
    pub(crate) url: Option<Secret>,
    pub(crate) secret: Option<Secret>,
    #[serde(default)]
    pub(crate) to: BTreeMap<String, Destination>,
    #[serde(default)]
    pub(crate) allow: Vec<Secret>,
    #[serde(default)]
    pub(crate) digest: bool,
    template: Option<PathBuf>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    #[serde(default, deserialize_with = "duration")]
    timeout: Option<Duration>,
    concurrency: Option<usize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Destination {
    pub url: Secret,
    pub secret: Option<Secret>,
}

impl Delivery {
    /// A delivery with no destination yet.
    pub fn new(kind: Kind) -> Self {
        let (url, secret, to, allow, digest, template, headers, timeout, concurrency) =
            Default::default();
        Self { kind, url, secret, to, allow, digest, template, headers, timeout, concurrency }
    }

    /// The destination of jobs that name none.
    pub fn url(self, url: impl Into<String>) -> Self {
        Self { url: Some(Secret::new(url)), ..self }
    }

    /// Signs the requests to each destination that has no secret of its own.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: Some(Secret::new(secret)), ..self }
    }

    /// Adds the destination of jobs with this key.
    pub fn to(mut self, key: impl Into<String>, url: impl Into<String>) -> Self {
        self.to.insert(key.into(), Destination { url: Secret::new(url), secret: None });
        self
    }

    /// As [`to`](Self::to), for a destination with a secret of its own.
    pub fn to_signed(
        mut self,
        key: impl Into<String>,
        url: impl Into<String>,
        secret: impl Into<String>,
    ) -> Self {
        let secret = Some(Secret::new(secret));
        self.to.insert(key.into(), Destination { url: Secret::new(url), secret });
        self
    }

    /// Lets a job bring its own URL, if that has this origin and starts with this path.
    pub fn allow(mut self, prefix: impl Into<String>) -> Self {
        self.allow.push(Secret::new(prefix));
        self
    }

    /// Merges each robot's backlog into few messages.
    pub fn digest(self) -> Self {
        Self { digest: true, ..self }
    }

    /// Renders each JSON payload with the Jinja template in this file. A name such as `x.md.j2`
    /// makes Markdown, `x.json.j2` the receiver's own JSON, and any other plain text.
    pub fn template(self, path: impl Into<PathBuf>) -> Self {
        Self { template: Some(path.into()), ..self }
    }

    /// Adds an HTTP header to every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), Secret::new(value));
        self
    }

    /// How long one request may take. The default is 15 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The listener that delivers the jobs of `queue`. A template's path starts at `base_dir`.
    ///
    /// It declares the vendor's limits, and settings declared on the queue win over those.
    pub fn listener(&self, queue: &str, base_dir: &Path) -> Result<Listener> {
        let listener = self.build(queue, base_dir);
        listener.map_err(|error| error.context(format!("delivery of queue `{queue}`")))
    }

    fn build(&self, queue: &str, base_dir: &Path) -> Result<Listener> {
        self.check_destinations()?;
        let client = Client::new(&self.headers, self.timeout.unwrap_or(Duration::from_secs(15)))?;
        let load = |path| Template::load(&base_dir.join(path), self.kind);
        let (delivery, template) = (self.clone(), self.template.as_ref().map(load).transpose()?);
        let listener = match self.kind.vendor() {
            Some(vendor) => Robots { vendor, delivery, client, template }.listener(queue),
            None if self.digest => {
                return Err(Error::new("`digest` is for chat robots; a webhook gets each job"));
            }
            None => Webhooks { delivery, client, template }.listener(queue),
        };
        Ok(listener.concurrency(self.concurrency.unwrap_or(64)))
    }
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(from)?;
    duely_syntax::parse_duration(&text).map(Some).map_err(serde::de::Error::custom)
}
