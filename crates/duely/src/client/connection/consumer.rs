//! What a consumer of a queue remembers from one exchange to the next.

use super::meter::Meter;
use crate::client::document::{Build, Config};
use crate::model::report::default_name;
use crate::store::Stored;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::task::JoinHandle;

/// Past this many queues all are forgotten, which costs each one more call to read its settings.
const MOST_CONSUMERS: usize = 10_000;

/// A consumer for each queue that is claimed from by hand, as such callers keep no state.
#[derive(Default)]
pub(crate) struct Consumers(Mutex<HashMap<String, Arc<Consumer>>>);

impl Consumers {
    pub(crate) fn of(&self, queue: &str) -> Arc<Consumer> {
        let mut consumers = self.0.lock();
        if consumers.len() > MOST_CONSUMERS {
            consumers.clear();
        }
        consumers.entry(queue.into()).or_insert_with(|| Consumer::new(queue, None, 0, None)).clone()
    }
}

pub(crate) struct Consumer {
    pub name: Arc<str>,
    /// What its listener declares. A guest, and a caller who claims by hand, declare nothing.
    pub build: Option<Build>,
    config: Mutex<Arc<Config>>,
    pub meter: Mutex<Meter>,
    /// The task that sends its latest report.
    pub reporting: Mutex<Option<JoinHandle<()>>>,
    /// Of the callers who wait for a job, only the one who holds this asks the store.
    pub first_in_line: tokio::sync::Mutex<()>,
}

impl Consumer {
    pub(crate) fn new(
        queue: &str,
        name: Option<&str>,
        concurrency: usize,
        build: Option<Build>,
    ) -> Arc<Self> {
        let name = name.map_or_else(default_name, String::from);
        let defaults = Config::parse(&Stored::default()).expect("the defaults are valid");
        let build_id = build.as_ref().map(|build| build.id.clone());
        Arc::new(Self {
            meter: Mutex::new(Meter::new(queue, &name, concurrency, build_id)),
            config: Mutex::new(Arc::new(defaults)),
            name: name.into(),
            build,
            reporting: Mutex::default(),
            first_in_line: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    pub(crate) fn set_config(&self, config: Config) {
        *self.config.lock() = Arc::new(config);
    }

    /// Whether it is a worker, and another build's declaration is in force beside its own.
    pub(crate) fn shares_queue(&self) -> bool {
        self.build.is_some() && self.config().document.builds.len() > 1
    }

    /// Two builds may give their workers one name, and neither may hide the other's report.
    pub(crate) fn reports_as(&self) -> String {
        match &self.build {
            Some(build) => format!("{}/{}", self.name, build.id),
            None => self.name.to_string(),
        }
    }
}
