//! The document that holds a queue's settings, changed by compare-and-set.

use crate::client::schedule::own_schedule;
use crate::model::policy::Policy;
use crate::model::settings::{DEFAULTS, check_name};
use crate::model::time::Millis;
use crate::store::{Stored, Swap, Window, unknown_field, version_after};
use crate::{Error, Queue, Result, Setting, Settings, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

    fn in_force(&self) -> Settings {
        Settings(self.layers().into_iter().flat_map(|(_, layer)| layer.0.clone()).collect())
    }

    pub(crate) fn has_build(&self, id: &str) -> bool {
        self.builds.iter().any(|build| build.id == id)
    }

    fn own_schedule(&self) -> Option<&str> {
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
    unknown: Option<String>,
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

impl<T> Queue<T> {
    pub(crate) async fn config(&self) -> Result<Config> {
        let (stored, _) = self.store()?.config(self.name()).await?;
        Config::parse(&stored)
    }

    /// Applies `change` to the newest document.
    pub(crate) async fn configure(
        &self,
        mut change: impl FnMut(&mut Document) + Send,
    ) -> Result<Config> {
        loop {
            let (stored, now) = self.store()?.config(self.name()).await?;
            let old = Config::parse(&stored)?;
            let mut document = old.document.clone();
            change(&mut document);
            if let Some(new) = self.swap(old, document, now).await? {
                return Ok(new);
            }
        }
    }

    /// Stores `document`, unless someone else has changed `old`. `now` is the store's time.
    pub(crate) async fn swap(
        &self,
        old: Config,
        document: Document,
        now: Millis,
    ) -> Result<Option<Config>> {
        if document == old.document {
            return Ok(Some(old));
        }
        if let Some(name) = &old.unknown {
            return Err(unknown_field(&format!("a field, `{name}`,")));
        }
        let policy = Policy::new(&document.in_force())?;
        let mut schedule = None;
        if let Some(broker) = self.broker()? {
            broker.check(&policy)?;
        } else if document.builds != old.document.builds {
            schedule = Some(own_schedule(document.own_schedule(), now)?);
        }
        let mut rules = policy.rules.clone();
        if self.duely().clock().is_none() {
            // A start is counted at the claim, and its handler begins a little later. Without
            // this allowance, one slow beginning would crowd the next window.
            for Window(_, length) in &mut rules.rate {
                *length += (*length / 100).min(10);
            }
        }
        let before = &old.policy.rules;
        let version = version_after(old.version);
        let swap = Swap {
            expected: old.version,
            new: Stored {
                version,
                document: serde_json::to_string(&document).map_err(Error::invalid)?,
            },
            key_limits_changed: rules.key_rate != before.key_rate
                || rules.key_gap != before.key_gap,
            rules,
            schedule,
        };
        let swapped = self.store()?.swap_config(self.name(), swap).await?;
        Ok(swapped.then_some(Config { version, document, policy, unknown: None }))
    }
}
