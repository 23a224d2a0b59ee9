//! Finding a job's destination and its lane.

use crate::allow::{Allowed, parse_url};
use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::{Delivery, Kind, signing};
use duely::Job;
use std::collections::{BTreeMap, HashMap};
use url::Url;

/// The header in which a job carries its own URL. Listings mask it, as it starts with `secret-`.
pub const URL_HEADER: &str = "secret-url";
/// The lane of the robot that sits right under `deliver`.
const DEFAULT: &str = "default";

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

/// Where one job goes.
pub(crate) struct Target<'a> {
    /// A robot always has one.
    pub lane: Option<String>,
    pub url: Url,
    pub secret: Option<&'a str>,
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
        let key = self.target(key, url)?.lane;
        let headers = url.map(|url| (URL_HEADER.into(), url.into())).into_iter().collect();
        Ok(Route { key, headers })
    }

    pub(crate) fn target_of<T>(&self, job: &Job<T>) -> Result<Target<'_>> {
        self.target(job.key(), job.header(URL_HEADER))
    }

    fn target(&self, key: Option<&str>, url: Option<&str>) -> Result<Target<'_>> {
        let mut target = match url {
            Some(url) => self.own(url)?,
            None => self.named(self.name_for(key)?)?,
        };
        if self.kind == Kind::Webhook {
            target.lane = key.map(Into::into);
        }
        Ok(target)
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

    fn named(&self, name: &str) -> Result<Target<'_>> {
        let named = self.to.get(name);
        let url = named.map(|it| &it.url).or(self.url.as_ref()).map_or("", Secret::reveal);
        let secret = named.and_then(|it| it.secret.as_ref()).or(self.secret.as_ref());
        Ok(Target {
            lane: Some(name.into()),
            url: parse_url(url).map_err(|error| error.context(format!("destination `{name}`")))?,
            secret: secret.map(Secret::reveal),
        })
    }

    fn own(&self, url: &str) -> Result<Target<'_>> {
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
                return Ok(Target { url, ..named });
            }
        }
        let lane = robot.map(|robot| format!("url-{}", &robot[..16]));
        Ok(Target { lane, url, secret: self.secret.as_ref().map(Secret::reveal) })
    }

    fn allowed(&self) -> Result<Vec<Allowed>> {
        let parse = |(number, entry): (u32, &Secret)| {
            Allowed::parse(entry.reveal()).map_err(|e| e.context(format!("`allow` entry {number}")))
        };
        (1..).zip(&self.allow).map(parse).collect()
    }

    fn robot_at(&self, url: &Url) -> Option<String> {
        self.kind.vendor().map(|vendor| vendor.robot_at(url))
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
        self.note_robots("", &mut HashMap::new())
    }

    /// `seen` says where each robot was found.
    fn note_robots(&self, of_queue: &str, seen: &mut HashMap<String, String>) -> Result<()> {
        for name in self.names() {
            let here = format!("destination `{name}`{of_queue}");
            let robot = self.robot_at(&self.named(name)?.url);
            if let Some(there) = robot.and_then(|robot| seen.insert(robot, here.clone())) {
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
