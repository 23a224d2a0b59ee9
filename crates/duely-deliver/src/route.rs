//! Finding a job's destination and its lane.

use crate::allow::{Allowed, parse_url};
use crate::delivery::Delivery;
use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::kind::Kind;
use crate::secret::Secret;
use crate::signing;
use crate::vendor::Vendor;
use duely::Job;
use std::collections::{BTreeMap, HashMap};
use url::Url;

/// The header in which a job carries its own URL. Listings mask it, as it starts with `secret-`.
pub const URL_HEADER: &str = "secret-url";
/// The lane of the robot that sits right under `deliver`.
const DEFAULT: &str = "default";
/// In bytes. A keyword must leave room for text in the smallest vendor's message.
const LONGEST_KEYWORD: usize = 200;

/// What to store with a job, so that it reaches its destination.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Route {
    /// The job's key, in place of the one that was asked for.
    pub key: Option<String>,
    /// Headers to add. They can hold a secret.
    pub headers: BTreeMap<String, String>,
}

impl std::fmt::Debug for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Route").field("key", &self.key).finish_non_exhaustive()
    }
}

impl Delivery {
    /// Checks the key and the own URL of a job that is about to be sent.
    ///
    /// The listener checks again, so a job that skips this is dead with the same reason.
    ///
    /// ```
    /// # use duely_deliver::{Delivery, Kind};
    /// let robots = Delivery::new(Kind::Slack).to("ops", "https://hooks.slack.com/services/T/B/x");
    /// assert_eq!(robots.route(None, None)?.key.as_deref(), Some("ops"));
    /// assert!(robots.route(Some("sales"), None).is_err());
    /// # Ok::<_, duely_deliver::Error>(())
    /// ```
    pub fn route(&self, key: Option<&str>, url: Option<&str>) -> Result<Route> {
        let key = self.destination(key, url)?.lane;
        let headers = url.map(|url| (URL_HEADER.into(), url.into())).into_iter().collect();
        Ok(Route { key, headers })
    }

    /// Whether it needs a store that has keys, which RabbitMQ has not. A robot does, as its limit
    /// is kept by key, and so does a webhook whose jobs choose among destinations by key.
    ///
    /// ```
    /// # use duely_deliver::{Delivery, Kind};
    /// let hook = Delivery::new(Kind::Webhook).url("http://127.0.0.1:8080/paid");
    /// assert!(!hook.needs_keys());
    /// assert!(hook.to("eu", "http://127.0.0.1:8081/paid").needs_keys());
    /// ```
    pub fn needs_keys(&self) -> bool {
        self.kind != Kind::Webhook || self.names().count() > 1
    }

    /// Whether its jobs can go to more than one URL.
    pub(crate) fn has_several_destinations(&self) -> bool {
        self.names().count() > 1 || !self.allow.is_empty()
    }

    /// Whether any of its jobs can go to an `https://` URL.
    pub(crate) fn uses_tls(&self) -> bool {
        let named = self.to.values().map(|named| &named.url);
        let mut urls = self.url.iter().chain(named).chain(&self.allow);
        urls.any(|url| parse_url(url.reveal()).is_ok_and(|url| url.scheme() == "https"))
    }

    pub(crate) fn destination_of<T>(&self, job: &Job<T>) -> Result<Destination<'_>> {
        self.destination(job.key(), job.header(URL_HEADER))
    }

    fn destination(&self, key: Option<&str>, url: Option<&str>) -> Result<Destination<'_>> {
        let mut destination = match url {
            Some(url) => self.own(url)?,
            None => self.named(self.name_for(key)?)?,
        };
        if self.kind == Kind::Webhook {
            destination.lane = key.map(Into::into);
        }
        Ok(destination)
    }

    fn name_for<'a>(&'a self, key: Option<&'a str>) -> Result<&'a str> {
        let names = || self.names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        match (key, self.names().next()) {
            (_, None) => Err(Error::new("this queue has no destination: a job must bring a `url`")),
            (Some(key), _) if self.names().any(|name| name == key) => Ok(key),
            (_, Some(only)) if self.to.is_empty() => Ok(only),
            (None, Some(first)) if self.url.is_some() || self.to.len() == 1 => Ok(first),
            (None, _) => Err(Error::new(format!("the job needs a key: one of {}", names()))),
            // A URL that was given as the key by mistake is still a secret.
            (Some(key), _) if key.contains("://") => {
                Err(Error::new(format!("the key is a URL; use one of {}", names())))
            }
            (Some(key), _) => {
                Err(Error::new(format!("unknown key {key:?}; use one of {}", names())))
            }
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.url.iter().map(|_| DEFAULT).chain(self.to.keys().map(String::as_str))
    }

    fn named(&self, name: &str) -> Result<Destination<'_>> {
        let named = self.to.get(name);
        let url = named.map(|it| &it.url).or(self.url.as_ref()).map_or("", Secret::reveal);
        let secret = named.and_then(|it| it.secret.as_ref()).or(self.secret.as_ref());
        let keyword = named.and_then(|it| it.keyword.as_deref()).or(self.keyword.as_deref());
        Ok(Destination {
            lane: Some(name.into()),
            url: parse_url(url).map_err(|error| error.context(format!("destination `{name}`")))?,
            secret: secret.map(Secret::reveal),
            keyword,
        })
    }

    fn own(&self, url: &str) -> Result<Destination<'_>> {
        if self.allow.is_empty() {
            return Err(Error::new("a job may not bring a `url`: this queue has no `allow` list"));
        }
        let url = parse_url(url)?;
        if !self.allowed()?.iter().any(|entry| entry.admits(&url)) {
            return Err(Error::new("the job's `url` is outside this queue's `allow` list"));
        }
        let robot = self.robot_at(&url);
        // A robot has one lane, or its limit would be spent twice.
        for name in self.names().filter(|_| robot.is_some()) {
            let named = self.named(name)?;
            if self.robot_at(&named.url) == robot {
                return Ok(Destination { url, ..named });
            }
        }
        let lane = robot.map(|robot| format!("url-{}", &robot[..16]));
        let secret = self.secret.as_ref().map(Secret::reveal);
        Ok(Destination { lane, url, secret, keyword: self.keyword.as_deref() })
    }

    fn allowed(&self) -> Result<Vec<Allowed>> {
        let parse = |(number, entry): (u32, &Secret)| {
            Allowed::parse(entry.reveal()).map_err(|e| e.context(format!("`allow` entry {number}")))
        };
        (1..).zip(&self.allow).map(parse).collect()
    }

    fn robot_at(&self, url: &Url) -> Option<String> {
        Vendor::of(self.kind).map(|vendor| vendor.robot_at(url))
    }

    pub(crate) fn check_destinations(&self) -> Result<()> {
        if self.allowed()?.is_empty() && self.names().next().is_none() {
            return Err(Error::new("there is no destination; add `url`, `to` or `allow`"));
        }
        if self.url.is_some() && self.to.contains_key(DEFAULT) {
            return Err(Error::new("`url` is the destination `default`, and `to` names another"));
        }
        if self.to.keys().any(|key| key.is_empty() || key.len() > 256 || key.contains('\0')) {
            return Err(Error::new("a name under `to` is a key: 1 to 256 bytes, with no NUL"));
        }
        self.check_secrets()?;
        self.check_keywords()?;
        self.note_robots("", &mut HashMap::new())
    }

    fn check_secrets(&self) -> Result<()> {
        let secrets = self.to.values().flat_map(|named| &named.secret).chain(&self.secret);
        for secret in secrets.map(Secret::reveal) {
            match self.kind {
                _ if secret.is_empty() => return Err(Error::new("a `secret` is empty")),
                Kind::Webhook => drop(signing::webhook(secret, "", 0, &[])?),
                Kind::DingTalk | Kind::Feishu => {}
                Kind::WeCom | Kind::Slack => {
                    return Err(Error::new("this vendor takes no signature; remove `secret`"));
                }
            }
        }
        Ok(())
    }

    fn check_keywords(&self) -> Result<()> {
        for keyword in self.to.values().flat_map(|named| &named.keyword).chain(&self.keyword) {
            if self.kind == Kind::Webhook {
                return Err(Error::new("`keyword` is for chat robots"));
            }
            if keyword.trim().is_empty() || keyword.len() > LONGEST_KEYWORD {
                let cause = format!("a `keyword` is 1 to {LONGEST_KEYWORD} bytes, and not blank");
                return Err(Error::new(cause));
            }
        }
        Ok(())
    }

    /// Adds each robot to `seen`, with where it is configured, and refuses one that is there.
    fn note_robots(&self, of_queue: &str, seen: &mut HashMap<String, String>) -> Result<()> {
        for name in self.names() {
            let here = format!("destination `{name}`{of_queue}");
            let Some(robot) = self.robot_at(&self.named(name)?.url) else { continue };
            if let Some(there) = seen.insert(robot, here.clone()) {
                return Err(Error::new(format!(
                    "{there} and {here} are the same robot, and together they would pass its \
                     limit; send to it through one queue and key"
                )));
            }
        }
        Ok(())
    }
}

/// Refuses a robot that is configured twice among these queues, as each would spend its limit.
///
/// ```
/// # use duely_deliver::{Delivery, Kind, check_distinct};
/// let ops = Delivery::new(Kind::Slack).url("https://hooks.slack.com/services/T/B/x");
/// assert!(check_distinct(&[("alerts", &ops), ("reports", &ops)]).is_err());
/// ```
pub fn check_distinct(deliveries: &[(&str, &Delivery)]) -> Result<()> {
    let mut seen = HashMap::new();
    for (queue, delivery) in deliveries {
        let of_queue = format!(" of queue `{queue}`");
        delivery.check_destinations().map_err(|e| e.context(format!("delivery{of_queue}")))?;
        delivery.note_robots(&of_queue, &mut seen)?;
    }
    Ok(())
}
