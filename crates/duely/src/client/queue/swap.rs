//! Reading a queue's document, and changing it by compare-and-set.

use super::Queue;
use crate::client::document::{Config, Document};
use crate::client::schedule::own_schedule;
use crate::model::policy::Policy;
use crate::model::time::Millis;
use crate::store::{Stored, Swap, Window, unknown_field, version_after};
use crate::{Error, Result};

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
