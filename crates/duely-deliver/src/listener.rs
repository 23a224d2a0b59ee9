//! Making a delivery's listener.

use crate::delivery::Delivery;
use crate::error::{Error, Result};
use crate::http::Client;
use crate::robot::Robots;
use crate::template::Template;
use crate::vendor::Vendor;
use crate::webhook::Webhooks;
use duely::Listener;
use jiff::tz::TimeZone;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_CONCURRENCY: usize = 64;

impl Delivery {
    /// The listener that delivers the jobs of `queue`. A template's path starts at `base_dir`.
    ///
    /// It declares the vendor's limits and retries that last for days. Settings declared on the
    /// queue win over those.
    pub fn listener(&self, queue: &str, base_dir: &Path) -> Result<Listener> {
        let listener = self.build(queue, base_dir);
        listener.map_err(|error| error.context(format!("delivery of queue `{queue}`")))
    }

    fn build(&self, queue: &str, base_dir: &Path) -> Result<Listener> {
        self.check_destinations()?;
        let concurrency = self.concurrency.unwrap_or(DEFAULT_CONCURRENCY);
        if concurrency == 0 {
            return Err(Error::new("`concurrency` must be at least 1"));
        }
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let client = Client::new(&self.headers, timeout, self.uses_tls())?;
        let template = self.load_template(base_dir)?;
        let listener = match Vendor::of(self.kind) {
            Some(vendor) => Robots::new(vendor, self.clone(), client, template)?.listener(queue),
            None => Webhooks::new(self.clone(), client, template, concurrency)?.listener(queue),
        };
        Ok(listener.concurrency(concurrency))
    }

    fn load_template(&self, base_dir: &Path) -> Result<Option<Arc<Template>>> {
        let zone = match &self.tz {
            Some(name) => duely_syntax::parse_zone(name).map_err(Error::new)?,
            None => TimeZone::system(),
        };
        let Some(path) = &self.template else { return Ok(None) };
        let path = base_dir.join(path);
        match Template::load(&path, self.kind, zone) {
            Ok(template) => Ok(Some(Arc::new(template))),
            Err(error) => Err(error.context(format!("template {}", path.display()))),
        }
    }
}
