//! Queue settings: their names, their text, and who chose them.

use crate::Result;
use crate::model::error::unknown;
use duely_syntax::settings::ALL;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// The name and default of every setting.
pub(crate) const DEFAULTS: [(&str, &str); ALL.len()] = {
    let mut defaults = [("", ""); ALL.len()];
    let mut index = 0;
    while index < ALL.len() {
        defaults[index] = (ALL[index].name, ALL[index].default);
        index += 1;
    }
    defaults
};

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
        duely_syntax::with_setting_rows!($crate::model::settings::setting_methods);
    };
    ($($name:ident: $type:ty {
        meaning: $meaning:literal, default: $default:literal, $($other_columns:tt)+
    })+) => {$(
        #[doc = concat!($meaning, " The default is `", $default, "`.")]
        pub fn $name(self, $name: $type) -> Self {
            self.setting(stringify!($name), $crate::model::settings::Argument::text($name))
        }
    )+};
}
pub(crate) use setting_methods;

/// What the method of a setting takes.
pub(crate) trait Argument {
    /// The value, as it is stored.
    fn text(self) -> String;
}

impl Argument for Duration {
    fn text(self) -> String {
        duely_syntax::format_duration(self)
    }
}

impl Argument for u32 {
    fn text(self) -> String {
        self.to_string()
    }
}

impl Argument for u64 {
    fn text(self) -> String {
        self.to_string()
    }
}

impl Argument for &str {
    fn text(self) -> String {
        self.to_owned()
    }
}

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
