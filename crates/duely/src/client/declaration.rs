//! What a listener declares about its queue.

use crate::client::document::Build;
use crate::client::schedule::ScheduleRule;
use crate::{Error, Result, Settings};
use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

/// What a listener says about its queue.
#[derive(Clone, Default)]
pub(crate) struct Declaration {
    pub settings: Settings,
    pub topic: Option<String>,
    pub schedule: Option<ScheduleRule>,
}

impl Declaration {
    /// Checks it, and gives its stored form.
    pub(crate) fn build(&self) -> Result<Build> {
        self.settings.check()?;
        if let Some(topic) = &self.topic {
            duely_syntax::check_name("topic", topic)?;
        }
        let mut build = Build {
            id: String::new(),
            settings: self.settings.clone(),
            topic: self.topic.clone(),
            schedule: self.schedule.as_ref().map(ScheduleRule::checked).transpose()?,
        };
        let hash = Sha256::digest(serde_json::to_vec(&build).map_err(Error::invalid)?);
        build.id = HEXLOWER.encode(&hash[..8]);
        Ok(build)
    }
}
