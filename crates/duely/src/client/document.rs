//! The document that holds a queue's settings, in layers.

use crate::model::policy::Policy;
use crate::model::settings::{DEFAULTS, check_name};
use crate::store::Stored;
use crate::{Error, Result, Setting, Settings, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How many builds' order of arrival is remembered.
const MOST_SEEN: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Document {
    /// What senders' listeners have filled in since a worker last started.
    pub listener: Settings,
    /// What the workers declare. Each wins over those before it.
    pub builds: Vec<Build>,
    pub declared: Settings,
    pub operator: Settings,
    /// The ids of the latest builds, oldest first, so that an old one that restarts is known as old.
    pub seen: Vec<String>,
    /// The topics that workers have bound, and so may unbind.
    pub topics: Vec<String>,
}

/// What the workers that run one version of a listener declare.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Build {
    /// A hash of the rest.
    pub id: String,
    pub settings: Settings,
    pub topic: Option<String>,
    /// Its schedule's rule, as that is stored.
    pub schedule: Option<String>,
}

impl Document {
    /// Each wins over those before it.
    fn layers(&self) -> Vec<(Source, &Settings)> {
        let mut layers = vec![(Source::Listener, &self.listener)];
        layers.extend(self.builds.iter().map(|build| (Source::Listener, &build.settings)));
        layers.push((Source::Declared, &self.declared));
        layers.push((Source::Operator, &self.operator));
        layers
    }

    /// The value in force and who chose it, unless nobody has.
    pub(crate) fn chosen(&self, name: &str) -> Option<(Source, &str)> {
        let mut layers = self.layers().into_iter().rev();
        layers.find_map(|(source, layer)| Some((source, layer.0.get(name)?.as_str())))
    }

    pub(crate) fn settings(&self) -> Vec<Setting> {
        let setting = |(name, default): (&'static str, &str)| {
            let (source, value) = self.chosen(name).unwrap_or((Source::Default, default));
            Setting { name, value: value.into(), source }
        };
        DEFAULTS.map(setting).into()
    }

    pub(crate) fn in_force(&self) -> Settings {
        Settings(self.layers().into_iter().flat_map(|(_, layer)| layer.0.clone()).collect())
    }

    pub(crate) fn is_paused_by_code(&self) -> bool {
        let code = Self { operator: Settings::new(), ..self.clone() };
        code.chosen("paused").is_some_and(|(_, value)| value == "true")
    }

    pub(crate) fn add_build(&mut self, build: &Build) {
        // Drop what senders have filled in. A setting that the worker's listener leaves out is meant
        // to have its default.
        self.listener = Settings::new();
        if !self.seen.contains(&build.id) {
            self.seen.push(build.id.clone());
            self.seen.drain(..self.seen.len().saturating_sub(MOST_SEEN));
        }
        if !self.has_build(&build.id) {
            self.builds.push(build.clone());
            self.builds.sort_by_key(|build| self.seen.iter().position(|id| *id == build.id));
        }
        if let Some(topic) = build.topic.as_ref().filter(|topic| !self.topics.contains(topic)) {
            self.topics.push(topic.clone());
        }
    }

    pub(crate) fn wants_topic(&self, topic: &str) -> bool {
        self.builds.iter().any(|build| build.topic.as_deref() == Some(topic))
    }

    pub(crate) fn has_build(&self, id: &str) -> bool {
        self.builds.iter().any(|build| build.id == id)
    }

    pub(crate) fn own_schedule(&self) -> Option<&str> {
        self.builds.iter().rev().find_map(|build| build.schedule.as_deref())
    }
}

/// One version of a queue's document, parsed.
#[derive(Debug)]
pub(crate) struct Config {
    pub version: u64,
    pub document: Document,
    pub policy: Policy,
    /// A field or a setting that a later release stored.
    pub unknown: Option<String>,
}

impl Config {
    pub(crate) fn parse(stored: &Stored) -> Result<Self> {
        let damaged = |_| Error::damaged("setting");
        let json = if stored.version == 0 { "{}" } else { &stored.document };
        let json: Value = serde_json::from_str(json).map_err(damaged)?;
        let document = Document::deserialize(&json).map_err(damaged)?;
        let known = serde_json::to_value(&document).map_err(damaged)?;
        let settings = document.in_force();
        let unknown_setting = settings.0.keys().find(|name| check_name(name).is_err());
        let unknown = unknown_setting.or(field_missing_from(&known, &json)).cloned();
        Ok(Self { version: stored.version, policy: Policy::new(&settings)?, document, unknown })
    }

    /// Whether only a later release may change it.
    pub(crate) fn is_read_only(&self) -> bool {
        self.unknown.is_some()
    }
}

/// The name of a field of `stored`, at any depth, that `known` lacks.
fn field_missing_from<'a>(known: &Value, stored: &'a Value) -> Option<&'a String> {
    match stored {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| match known.get(name) {
            Some(known) => field_missing_from(known, value),
            None => Some(name),
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| field_missing_from(&known[index], item)),
        _ => None,
    }
}
