//! Queue settings: their names, their text, and who chose them.

use crate::Result;
use crate::model::error::unknown;
use crate::model::policy::Policy;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Every setting, with its default.
pub(crate) const DEFAULTS: [(&str, &str); 13] = [
    ("delay", "0s"),
    ("attempts", "10"),
    ("backoff", "1s..1h"),
    ("timeout", "15m"),
    ("lease", "30s"),
    ("rate", "off"),
    ("capacity", "off"),
    ("key_rate", "off"),
    ("key_gap", "off"),
    ("key_capacity", "off"),
    ("keep_done", "off"),
    ("dedupe_for", "off"),
    ("paused", "false"),
];

/// Some of a queue's settings, to [`declare`](crate::Queue::declare) or [`set`](crate::Queue::set).
///
/// Values are checked when they are used. In JSON or TOML this is a map such as
/// `{ attempts = 5, rate = "20/1m" }`.
///
/// ```
/// let settings = duely::Settings::new().attempts(5).key_rate("20/1m");
/// assert!(settings.check().is_ok());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[must_use]
pub struct Settings(pub(crate) BTreeMap<String, String>);

/// A method for each setting, for each builder that has a `setting` method.
macro_rules! setting_methods {
    () => {
        $crate::model::settings::setting_methods! { @each
            /// The delay of a send that names no time.
            delay: std::time::Duration => duely_syntax::format_duration,
            /// How often a job is tried before it is dead. The default is 10.
            attempts: u32 => std::convert::identity,
            /// The waits between attempts: a list such as `15s,1m,10m`, or a doubling range. The
            /// default is `1s..1h`.
            backoff: &str => std::convert::identity,
            /// How long one attempt may take. The default is 15 minutes.
            timeout: std::time::Duration => duely_syntax::format_duration,
            /// How long a job stays with a worker that has gone silent. The default is 30 seconds.
            lease: std::time::Duration => duely_syntax::format_duration,
            /// The most starts in any window, across all workers: `20/1m` or `100/1m,5/1s`.
            rate: &str => std::convert::identity,
            /// The most unfinished jobs that the queue holds.
            capacity: u64 => std::convert::identity,
            /// The most attempts for one key in any window, counted from their ends.
            key_rate: &str => std::convert::identity,
            /// The least time from the end of one attempt to the start of that key's next.
            key_gap: std::time::Duration => duely_syntax::format_duration,
            /// The most unfinished jobs that one key holds.
            key_capacity: u64 => std::convert::identity,
            /// How long finished jobs can still be looked up.
            keep_done: std::time::Duration => duely_syntax::format_duration,
            /// How long a chosen id stays taken after its job is done.
            dedupe_for: std::time::Duration => duely_syntax::format_duration,
        }
    };
    (@each $($(#[$doc:meta])* $name:ident: $type:ty => $text:path,)+) => {$(
        $(#[$doc])*
        pub fn $name(self, $name: $type) -> Self {
            self.setting(stringify!($name), $text($name))
        }
    )+};
}
pub(crate) use setting_methods;

impl Settings {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting by its name and text. `off` lifts a limit.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.replace('-', "_"), value.to_string().trim().to_owned());
        self
    }

    setting_methods!();

    /// The names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Refuses an unknown name or a value that cannot be read.
    pub fn check(&self) -> Result<()> {
        self.0.keys().try_for_each(|name| check_name(name))?;
        Policy::new(self).map(drop)
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let known = DEFAULTS.map(|(name, _)| name);
    if known.contains(&name) { Ok(()) } else { Err(unknown("setting", name, &known)) }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let values = BTreeMap::<String, serde_json::Value>::deserialize(from)?;
        Ok(values.into_iter().fold(Self::new(), |settings, (name, value)| match value {
            serde_json::Value::String(text) => settings.setting(&name, text),
            value => settings.setting(&name, value),
        }))
    }
}

/// One setting of a queue, as it is in force.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// Its name.
    pub name: &'static str,
    /// Its value, as text.
    pub value: String,
    /// Who chose that value.
    pub source: Source,
}

/// Who chose a setting. Each wins over those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// Nobody.
    Default,
    /// The queue's listener.
    Listener,
    /// [`Queue::declare`](crate::Queue::declare) or a config file.
    Declared,
    /// [`Queue::set`](crate::Queue::set), the command line or the API.
    Operator,
}
