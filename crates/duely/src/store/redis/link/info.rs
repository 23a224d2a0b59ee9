//! What a server says of itself, and whether Duely can work there.

use super::errors::unavailable;
use super::redis_url::Layout;
use crate::{Error, ErrorKind, Result};
use redis::InfoDict;

/// The reply to `INFO`, which managed services allow where they forbid `CONFIG`.
pub(crate) struct Info(pub InfoDict);

impl Info {
    pub(crate) fn text(&self, name: &str) -> String {
        self.0.get(name).unwrap_or_default()
    }

    pub(crate) fn number(&self, name: &str) -> u64 {
        self.0.get(name).unwrap_or_default()
    }

    /// The `volatile-*` policies are harmless, as none of our keys expires.
    pub(crate) fn evicts_jobs(&self) -> bool {
        self.text("maxmemory_policy").starts_with("allkeys")
    }

    pub(super) fn check(&self, layout: &Layout) -> Result<()> {
        let version = self.text("redis_version");
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        // Valkey has the second name.
        let mode = self.text("redis_mode") + &self.text("server_mode");
        let problem = if major.is_some_and(|major| major < 7) {
            format!("it is Redis {version}, and Duely needs 7 or later")
        } else if *layout == Layout::Single && (mode == "cluster" || mode == "sentinel") {
            format!("it runs in {mode} mode; start the URL with redis+{mode}://")
        } else if self.evicts_jobs() {
            format!(
                "its maxmemory-policy is {}, which may evict jobs; run `CONFIG SET \
                 maxmemory-policy noeviction` and put that in its configuration, or give Duely a \
                 server that is not a cache",
                self.text("maxmemory_policy")
            )
        } else if self.text("role") == "slave" {
            return Err(unavailable("it is a replica, and Duely needs the primary"));
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Store, problem))
    }
}
