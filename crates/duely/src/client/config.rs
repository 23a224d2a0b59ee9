//! The document that holds a queue's settings and schedules, changed by compare-and-set.

use crate::client::schedule::Ticker;
use crate::model::policy::Policy;
use crate::model::settings::DEFAULTS;
use crate::model::time::Millis;
use crate::store::{Outgoing, Stored, Swap, Window};
use crate::{Error, Queue, Result, Setting, Settings, Source};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Document {
    pub listener: Settings,
    pub declared: Settings,
    pub operator: Settings,
    /// The one that the last worker bound, which the next may drop. It also gives a listener with no
    /// settings a document to miss after the store has lost its data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub schedules: BTreeMap<String, Ticker>,
}

impl Document {
    /// Each wins over those before it.
    fn layers(&self) -> [(Source, &Settings); 3] {
        [
            (Source::Listener, &self.listener),
            (Source::Declared, &self.declared),
            (Source::Operator, &self.operator),
        ]
    }

    pub(crate) fn settings(&self) -> Vec<Setting> {
        let setting = |(name, default): (&'static str, &str)| {
            let mut layers = self.layers().into_iter().rev();
            let chosen = layers.find_map(|(source, layer)| Some((source, &**layer.0.get(name)?)));
            let (source, value) = chosen.unwrap_or((Source::Default, default));
            Setting { name, value: value.into(), source }
        };
        DEFAULTS.map(setting).into()
    }

    fn policy(&self) -> Result<Policy> {
        let values = self.layers().into_iter().flat_map(|(_, Settings(layer))| layer.clone());
        Policy::new(&Settings(values.collect()))
    }

    /// Adds or changes a schedule. One whose rule is the same keeps its cursor, so a restart
    /// neither skips a tick nor repeats one.
    pub(crate) fn schedule(&mut self, name: &str, mut ticker: Ticker, now: Millis) -> Result<()> {
        ticker.next = match self.schedules.get(name) {
            Some(old) if old.rule == ticker.rule => old.next,
            _ => ticker.rule.after(now, now)?,
        };
        self.schedules.insert(name.into(), ticker);
        Ok(())
    }

    pub(crate) fn next_tick(&self) -> Option<Millis> {
        self.schedules.values().map(|ticker| ticker.next).min()
    }

    pub(crate) fn tick(&mut self, now: Millis) -> Result<Vec<Outgoing>> {
        let due = self.schedules.iter_mut().filter(|(_, ticker)| ticker.next <= now);
        due.map(|(name, ticker)| ticker.tick(name, now)).collect()
    }
}

/// One version of a queue's document, parsed.
#[derive(Debug)]
pub(crate) struct Config {
    pub version: u64,
    pub document: Document,
    pub policy: Policy,
}

impl Config {
    pub(crate) fn parse(stored: &Stored) -> Result<Self> {
        let document: Document = match stored.version {
            0 => Document::default(),
            _ => serde_json::from_str(&stored.document).map_err(|_| Error::damaged("setting"))?,
        };
        Ok(Self { version: stored.version, policy: document.policy()?, document })
    }
}

impl<T> Queue<T> {
    pub(crate) async fn config(&self) -> Result<Config> {
        let (stored, _) = self.store()?.config(self.name()).await?;
        Config::parse(&stored)
    }

    /// Applies `change` to the newest document. It is given the store's time.
    pub(crate) async fn configure(
        &self,
        mut change: impl FnMut(&mut Document, Millis) -> Result<()> + Send,
    ) -> Result<Config> {
        loop {
            let (stored, now) = self.store()?.config(self.name()).await?;
            let old = Config::parse(&stored)?;
            let mut document = old.document.clone();
            change(&mut document, now)?;
            if document == old.document {
                return Ok(old);
            }
            if let Some(new) = self.swap(&old, document, Vec::new()).await? {
                return Ok(new);
            }
        }
    }

    /// Stores `document` and `jobs` in one step, unless someone else has changed `old`.
    pub(crate) async fn swap(
        &self,
        old: &Config,
        document: Document,
        jobs: Vec<Outgoing>,
    ) -> Result<Option<Config>> {
        let policy = document.policy()?;
        if !document.schedules.is_empty() {
            self.catalog("schedules")?;
        }
        self.broker()?.map(|broker| broker.check(&policy)).transpose()?;
        let (before, mut rules) = (&old.policy.rules, policy.rules.clone());
        if self.duely().clock().is_none() {
            // A start is counted at the claim, and its handler begins a little later. Without
            // this allowance, one slow beginning would crowd the next window.
            for Window(_, length) in &mut rules.rate {
                *length += (*length / 100).min(10);
            }
        }
        // Random, so that a store that was wiped cannot come back to a version we have seen.
        let version = fastrand::u64(1..1 << 52);
        let swap = Swap {
            expected: old.version,
            new: Stored {
                version,
                document: serde_json::to_string(&document).map_err(Error::invalid)?,
            },
            reopen_keys: (&rules.key_rate, rules.key_gap) != (&before.key_rate, before.key_gap),
            rules,
            jobs,
        };
        let swapped = self.store()?.swap_config(self.name(), swap).await?;
        Ok(swapped.then_some(Config { version, document, policy }))
    }
}
