//! A queue's settings and schedules.

use super::Queue;
use crate::client::config::Document;
use crate::client::schedule::OWN_SCHEDULE;
use crate::model::settings::check_name;
use crate::store::{MAX_JOBS, ScheduleChange, StoredSchedule, WhichSchedules};
use crate::{Error, Result, Schedule, ScheduleInfo, Setting, Settings};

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
        let declaring = self.configure(|document| {
            let was_paused = document.is_paused_by_code();
            document.declared = settings.clone();
            // A `resume` overrode that pause, and must not override the next.
            if was_paused && !document.is_paused_by_code() {
                document.operator.0.retain(|name, value| name != "paused" || value == "true");
            }
        });
        let config = declaring.await?;
        self.remember(&config, |declared| declared.settings = settings);
        Ok(())
    }

    /// Sets values as an operator. They win over all that code declares, until they are unset.
    pub async fn set(&self, settings: Settings) -> Result<()> {
        settings.check()?;
        self.catalog("stored settings")?;
        self.configure(|document| document.operator.0.extend(settings.0.clone())).await.map(drop)
    }

    /// Takes back what an operator set.
    pub async fn unset(&self, names: &[impl AsRef<str> + Sync]) -> Result<()> {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().replace('-', "_")).collect();
        names.iter().try_for_each(|name| check_name(name))?;
        self.catalog("stored settings")?;
        self.configure(|document| document.operator.0.retain(|name, _| !names.contains(name)))
            .await
            .map(drop)
    }

    /// Stops all workers from starting jobs. Running jobs finish, and sends are still accepted.
    pub async fn pause(&self) -> Result<()> {
        self.set(Settings::new().setting("paused", true)).await
    }

    /// Ends a pause, whoever asked for it.
    pub async fn resume(&self) -> Result<()> {
        self.catalog("stored settings")?;
        let resuming = self.configure(|document| {
            document.operator.0.remove("paused");
            if document.is_paused_by_code() {
                document.operator.0.insert("paused".into(), "false".into());
            }
        });
        resuming.await.map(drop)
    }

    /// Adds a schedule, or changes the one of this name.
    pub async fn schedule(&self, name: &str, schedule: Schedule<T>) -> Result<ScheduleInfo> {
        duely_syntax::check_name("schedule", name)?;
        if name == OWN_SCHEDULE {
            return Err(Error::invalid(
                "the schedule name `listener` is kept for a listener's own",
            ));
        }
        let catalog = self.catalog("schedules")?;
        let (_, now) = self.store()?.config(self.name()).await?;
        let stored = schedule.stored(&self.untyped(), name, now)?;
        let next =
            catalog.change_schedule(self.name(), ScheduleChange::Put(stored.clone())).await?;
        ScheduleInfo::new(
            self.name(),
            StoredSchedule { next: next.unwrap_or(stored.next), ..stored },
        )
    }

    /// Removes a schedule, and returns whether there was one. Jobs that it has made stay.
    pub async fn unschedule(&self, name: &str) -> Result<bool> {
        let remove = ScheduleChange::Remove(name.into());
        Ok(self.catalog("schedules")?.change_schedule(self.name(), remove).await?.is_some())
    }

    /// The queue's schedules, by name.
    pub async fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        let catalog = self.catalog("schedules")?;
        let mut all: Vec<ScheduleInfo> = Vec::new();
        loop {
            let after = all.last().map(|last| last.name.clone()).unwrap_or_default();
            let (page, _) =
                catalog.schedules(self.name(), WhichSchedules::After(after), MAX_JOBS).await?;
            if page.is_empty() {
                return Ok(all);
            }
            for stored in page {
                all.push(ScheduleInfo::new(self.name(), stored)?);
            }
        }
    }

    /// Readies the queue for a send.
    pub(super) async fn prepare(&self) -> Result<()> {
        self.store()?;
        let Some((declaration, done)) = &self.shared.declaration else { return Ok(()) };
        // Boxed, so that this rare path does not swell the future of every send.
        let fill_in = || {
            Box::pin(async {
                let build = declaration.build(self)?;
                let config = self.fill_in(&build).await?;
                if build.settings != Settings::new() || build.topic.is_some() {
                    self.remember(&config, |declared| declared.sender = Some(build));
                }
                Ok::<_, Error>(())
            })
        };
        done.get_or_try_init(fill_in).await?;
        Ok(())
    }
}

impl Document {
    fn is_paused_by_code(&self) -> bool {
        let code = Self { operator: Settings::new(), ..self.clone() };
        code.chosen("paused").is_some_and(|(_, value)| value == "true")
    }
}
