//! What listeners declare about their queue, while several builds of a program run at once.
//!
//! A deploy, a rollback or a forgotten sender must not take a limit away from a worker that needs it.
//! So the declarations of all live workers hold together, and a build's goes only when it has.

use crate::client::declaration::Declaration;
use crate::client::document::{Build, Config, Document};
use crate::model::report::Report;
use crate::model::time::Millis;
use crate::{Queue, Result};

/// The most reports that are read to learn which builds are alive. They come newest first.
const MOST_REPORTS: usize = 2000;

impl<T> Queue<T> {
    /// Checks a listener's declaration against this queue's store, and gives its stored form.
    pub(crate) fn build(&self, declaration: &Declaration) -> Result<Build> {
        if declaration.schedule.is_some() {
            self.catalog("schedules")?;
        }
        declaration.build()
    }

    /// For a sender: stores those of its listener's settings that nobody has declared, and binds its
    /// topic. It takes nothing away, and makes no schedule.
    pub(crate) async fn fill_in(&self, build: &Build) -> Result<Config> {
        let config = self.configure(|document| {
            for (name, value) in &build.settings.0 {
                // A worker's value would win anyway. And a sender that has nothing to store can
                // still send when the document holds a later release's fields.
                if !document.builds.iter().any(|worker| worker.settings.0.contains_key(name)) {
                    document.listener.0.entry(name.clone()).or_insert_with(|| value.clone());
                }
            }
        });
        let config = config.await?;
        self.bind_topic_of(build).await?;
        Ok(config)
    }

    /// For a worker that has just reported itself: adds its build, and drops those that are gone.
    pub(crate) async fn adopt(&self, build: &Build) -> Result<Config> {
        let config = self.keep_live_builds(Some(build)).await?;
        self.bind_topic_of(build).await?;
        self.unbind_unwanted(config).await
    }

    /// Drops the builds whose workers have stopped or gone silent.
    pub(crate) async fn drop_gone_builds(&self) -> Result<Config> {
        let config = self.keep_live_builds(None).await?;
        self.unbind_unwanted(config).await
    }

    async fn keep_live_builds(&self, own: Option<&Build>) -> Result<Config> {
        loop {
            // A worker reports before it adds its build. So the reports, read after the document,
            // show every build in it that is alive.
            let (stored, now) = self.store()?.config(self.name()).await?;
            let old = Config::parse(&stored)?;
            // A worker whose build is in force has only tidying to do, and can start without that.
            if old.is_read_only() && own.is_none_or(|own| old.document.has_build(&own.id)) {
                return Ok(old);
            }
            let mut document = old.document.clone();
            if let Some(own) = own {
                document.add_build(own);
            }
            if document.builds.len() > 1 {
                let mut live = self.live_builds(now).await?;
                live.extend(own.map(|own| own.id.clone()));
                // With no worker at all the last declarations stay, for senders and guests.
                if document.builds.iter().any(|build| live.contains(&build.id)) {
                    document.builds.retain(|build| live.contains(&build.id));
                }
            }
            if let Some(new) = self.swap(old, document, now).await? {
                return Ok(new);
            }
        }
    }

    async fn live_builds(&self, now: Millis) -> Result<Vec<String>> {
        let Some(catalog) = self.store()?.catalog() else { return Ok(Vec::new()) };
        let reports = catalog.reports(self.name(), MOST_REPORTS).await?;
        let reports =
            reports.iter().filter_map(|report| serde_json::from_str::<Report>(report).ok());
        Ok(reports.filter(|report| report.is_live(now)).filter_map(|report| report.build).collect())
    }

    async fn bind_topic_of(&self, build: &Build) -> Result<()> {
        if let Some(topic) = &build.topic {
            self.set_bound(topic, true).await?;
        }
        Ok(())
    }

    async fn unbind_unwanted(&self, mut config: Config) -> Result<Config> {
        for name in config.document.topics.clone() {
            if config.document.wants_topic(&name) {
                continue;
            }
            self.set_bound(&name, false).await?;
            // It is forgotten last, so that the next start finishes what a crash here leaves.
            let forget = |document: &mut Document| {
                if !document.wants_topic(&name) {
                    document.topics.retain(|topic| *topic != name);
                }
            };
            config = self.configure(forget).await?;
            // A worker that wants it has started meanwhile, and we may have undone its binding.
            if config.document.wants_topic(&name) {
                self.set_bound(&name, true).await?;
            }
        }
        Ok(config)
    }
}
