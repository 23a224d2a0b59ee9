//! Where a queue's jobs go, as a config file or a program says it.

use crate::kind::Kind;
use crate::secret::Secret;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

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
    pub(crate) keyword: Option<String>,
    #[serde(default)]
    pub(crate) to: BTreeMap<String, Named>,
    #[serde(default)]
    pub(crate) allow: Vec<Secret>,
    #[serde(default)]
    pub(crate) digest: bool,
    pub(crate) template: Option<PathBuf>,
    pub(crate) tz: Option<String>,
    pub(crate) success: Option<serde_json::Value>,
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, Secret>,
    #[serde(default, deserialize_with = "duration")]
    pub(crate) timeout: Option<Duration>,
    pub(crate) concurrency: Option<usize>,
}

/// One entry of `to`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Named {
    pub url: Secret,
    pub secret: Option<Secret>,
    pub keyword: Option<String>,
}

impl Delivery {
    /// A delivery with no destination yet.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            url: None,
            secret: None,
            keyword: None,
            to: BTreeMap::new(),
            allow: Vec::new(),
            digest: false,
            template: None,
            tz: None,
            success: None,
            headers: BTreeMap::new(),
            timeout: None,
            concurrency: None,
        }
    }

    /// The destination of jobs that name none.
    pub fn url(self, url: impl Into<String>) -> Self {
        Self { url: Some(Secret::new(url)), ..self }
    }

    /// Signs the requests to each destination that has no secret of its own.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: Some(Secret::new(secret)), ..self }
    }

    /// For robots that are secured by keyword: adds it to each text, or part of one, that lacks it.
    pub fn keyword(self, keyword: impl Into<String>) -> Self {
        Self { keyword: Some(keyword.into()), ..self }
    }

    /// Adds the destination of jobs with this key.
    pub fn to(mut self, key: impl Into<String>, url: impl Into<String>) -> Self {
        self.to.insert(key.into(), Named { url: Secret::new(url), secret: None, keyword: None });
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
        self.to.insert(key.into(), Named { url: Secret::new(url), secret, keyword: None });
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

    /// Renders each payload with the Jinja template in this file. A name such as `x.md.j2`
    /// makes Markdown, `x.json.j2` the receiver's own JSON, and any other plain text.
    pub fn template(self, path: impl Into<PathBuf>) -> Self {
        Self { template: Some(path.into()), ..self }
    }

    /// The zone in which a template's `time` filter prints. The default is this host's.
    pub fn tz(self, zone: impl Into<String>) -> Self {
        Self { tz: Some(zone.into()), ..self }
    }

    /// What the body of a webhook's 2xx reply must be for the job to be done: this text, or JSON
    /// that has these fields. A list stands for any one of its values.
    ///
    /// ```
    /// # use duely_deliver::{Delivery, Kind};
    /// let hook = Delivery::new(Kind::Webhook).url("http://127.0.0.1:8080/paid");
    /// let hook = hook.success(serde_json::json!({ "code": [0, 200] }));
    /// # assert!(hook.listener("orders", ".".as_ref()).is_ok());
    /// ```
    pub fn success(self, body: impl Into<serde_json::Value>) -> Self {
        Self { success: Some(body.into()), ..self }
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
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(from)?;
    duely_syntax::parse_duration(&text).map(Some).map_err(serde::de::Error::custom)
}
