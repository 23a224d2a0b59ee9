//! A queue's settings and schedules.

use super::Queue;
use crate::client::config::{Config, Document};
use crate::client::schedule::Rule;
use crate::model::settings::check_name;
use crate::{Error, Result, Schedule, ScheduleInfo, Setting, Settings};
use bytes::Bytes;

/// The name of the schedule that a listener brings.
const OWN_SCHEDULE: &str = "listener";

/// What a listener says about its queue.
#[derive(Clone, Default)]
pub(crate) struct Declaration {
    pub settings: Settings,
    pub topic: Option<String>,
    pub schedule: Option<Rule>,
}

/// Who stores a [`Declaration`]. Only a worker makes a schedule, or drops one or a binding.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Declarer {
    Sender,
    Worker,
}

impl<T> Queue<T> {
    /// Every setting, with the value in force and who chose it.
    pub async fn settings(&self) -> Result<Vec<Setting>> {
        Ok(self.config().await?.document.settings())
    }

    /// Declares settings at start-up, in place of those declared before.
    ///
    /// They win over the listener's, and yield to an operator's [`set`](Self::set).
    ///
    /// ```
    /// # use duely::{ErrorKind, Settings};
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// mail.declare(Settings::new().capacity(1)).await?;
    /// mail.send("one").await?;
    /// assert_eq!(mail.send("two").await.unwrap_err().kind(), ErrorKind::Full);
    /// # Ok(()) }
    /// ```
    pub async fn declare(&self, settings: Settings) -> Result<()> {
        settings.check()?;
        self.edit(|document| document.declared = settings.clone()).await.map(drop)
    }

    /// Sets values as an operator. They win over all that code declares, until they are unset.
    pub async fn set(&self, settings: Settings) -> Result<()> {
        settings.check()?;
        self.catalog("stored settings")?;
        self.edit(|document| document.operator.0.extend(settings.0.clone())).await.map(drop)
    }

    /// Takes back what an operator set.
    pub async fn unset(&self, names: &[impl AsRef<str> + Sync]) -> Result<()> {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().replace('-', "_")).collect();
        names.iter().try_for_each(|name| check_name(name))?;
        self.catalog("stored settings")?;
        self.edit(|document| document.operator.0.retain(|name, _| !names.contains(name)))
            .await
            .map(drop)
    }

    /// Stops all workers from starting jobs. Running jobs finish, and sends are still accepted.
    pub async fn pause(&self) -> Result<()> {
        self.set(Settings::new().setting("paused", true)).await
    }

    /// Ends a pause.
    pub async fn resume(&self) -> Result<()> {
        self.unset(&["paused"]).await
    }

    /// Adds a schedule, or changes the one of this name.
    pub async fn schedule(&self, name: &str, schedule: Schedule<T>) -> Result<ScheduleInfo> {
        duely_syntax::check_name("schedule", name)?;
        if name == OWN_SCHEDULE {
            return Err(Error::invalid(
                "the schedule name `listener` is kept for a listener's own",
            ));
        }
        let ticker = schedule.check(&self.untyped())?;
        let config =
            self.configure(|document, now| document.schedule(name, ticker.clone(), now)).await?;
        Ok(config.document.schedules[name].info(self.name(), name))
    }

    /// Removes a schedule, and returns whether there was one. Jobs that it has made stay.
    pub async fn unschedule(&self, name: &str) -> Result<bool> {
        self.catalog("schedules")?;
        let mut found = false;
        self.edit(|document| found = document.schedules.remove(name).is_some()).await?;
        Ok(found)
    }

    /// The queue's schedules.
    pub async fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        self.catalog("schedules")?;
        let schedules = self.config().await?.document.schedules;
        Ok(schedules.iter().map(|(name, ticker)| ticker.info(self.name(), name)).collect())
    }

    async fn edit(&self, mut change: impl FnMut(&mut Document) + Send) -> Result<Config> {
        self.configure(|document, _| {
            change(document);
            Ok(())
        })
        .await
    }

    /// Readies the queue for a send.
    pub(super) async fn prepare(&self) -> Result<()> {
        self.store()?;
        if let Some((declaration, done)) = &self.shared.declaration {
            // Boxed, so that this rare path does not swell the future of every send.
            let declare =
                || Box::pin(async { self.adopt(declaration, Declarer::Sender).await.map(drop) });
            done.get_or_try_init(declare).await?;
        }
        Ok(())
    }

    /// Stores what a listener declares, in place of what its last deploy did.
    pub(crate) async fn adopt(&self, declaration: &Declaration, by: Declarer) -> Result<Config> {
        let worker = by == Declarer::Worker;
        declaration.settings.check()?;
        declaration.topic.iter().try_for_each(|name| duely_syntax::check_name("topic", name))?;
        let check = |rule| Schedule::<Bytes>::new(rule).check(&self.untyped());
        let ticker = declaration.schedule.clone().map(check).transpose()?;
        let config = self.configure(|document, now| {
            document.listener = declaration.settings.clone();
            if worker && document.topic.is_none() {
                document.topic = declaration.topic.clone();
            }
            match &ticker {
                Some(ticker) if worker => document.schedule(OWN_SCHEDULE, ticker.clone(), now)?,
                None if worker => drop(document.schedules.remove(OWN_SCHEDULE)),
                _ => {}
            }
            Ok(())
        });
        let config = config.await?;
        if let Some(topic) = &declaration.topic {
            self.duely().topic::<Bytes>(topic).bind(self.name()).await?;
        }
        let dropped = |old: &&String| worker && declaration.topic.as_ref() != Some(*old);
        let Some(old) = config.document.topic.as_ref().filter(dropped) else { return Ok(config) };
        // Forgotten last, so that the next start finishes what a crash here leaves.
        self.duely().topic::<Bytes>(old).unbind(self.name()).await?;
        self.edit(|document| document.topic = declaration.topic.clone()).await
    }
}
