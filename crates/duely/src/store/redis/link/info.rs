//! What a server says of itself, and whether Duely can work there.

use super::connection::Connection;
use super::errors::unavailable;
use super::redis_url::Layout;
use crate::{Error, ErrorKind, Result};
use redis::{InfoDict, Value, cmd};
use std::collections::HashMap;

/// The reply to `INFO`, which managed services allow where they forbid `CONFIG`.
pub(crate) struct Info {
    pub fields: InfoDict,
    /// If not, the server refused `INFO`, and there are only the fields that [`check`](Self::check)
    /// reads.
    pub is_whole: bool,
}

impl Info {
    pub(crate) async fn of(connection: &Connection) -> Result<Self> {
        match connection.query_if_allowed(&cmd("INFO")).await? {
            Some(fields) => Ok(Self { fields, is_whole: true }),
            None => Self::from_other_commands(connection).await,
        }
    }

    async fn from_other_commands(connection: &Connection) -> Result<Self> {
        // No ACL can forbid this one.
        let hello: HashMap<String, Value> = connection.query(cmd("HELLO").arg(3)).await?;
        let said = |name| match hello.get(name) {
            Some(Value::BulkString(text)) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        let mut ask_policy = cmd("CONFIG");
        ask_policy.arg("GET").arg("maxmemory-policy");
        let config: Option<HashMap<String, String>> =
            connection.query_if_allowed(&ask_policy).await?;
        let policy = config.unwrap_or_default().into_values().next().unwrap_or_default();
        let fields = format!(
            "redis_version:{}\nredis_mode:{}\nrole:{}\nmaxmemory_policy:{policy}",
            said("version"),
            said("mode"),
            said("role"),
        );
        Ok(Self { fields: InfoDict::new(&fields), is_whole: false })
    }

    pub(crate) fn text(&self, name: &str) -> String {
        self.fields.get(name).unwrap_or_default()
    }

    pub(crate) fn number(&self, name: &str) -> u64 {
        self.fields.get(name).unwrap_or_default()
    }

    /// The `volatile-*` policies are harmless, as none of our keys expires.
    pub(crate) fn evicts_jobs(&self) -> bool {
        self.text("maxmemory_policy").starts_with("allkeys")
    }

    fn is_replica(&self) -> bool {
        matches!(self.text("role").as_str(), "slave" | "replica")
    }

    /// A replica that is still making its first copy cannot acknowledge, and is left out.
    pub(super) fn online_replicas(&self) -> usize {
        let is_online = |index: &u64| self.text(&format!("slave{index}")).contains("state=online");
        (0..self.number("connected_slaves")).filter(is_online).count()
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
        } else if self.is_replica() {
            return Err(unavailable("it is a replica, and Duely needs the primary"));
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Store, problem))
    }
}

/// A server's part in replication.
pub(crate) struct Replication {
    pub is_primary: bool,
    /// How many replicas follow it.
    pub online: usize,
}

impl Replication {
    /// `None` if the server refuses both commands that would tell.
    pub(crate) async fn of(connection: &Connection) -> Result<Option<Self>> {
        if let Some(fields) = connection.query_if_allowed(cmd("INFO").arg("replication")).await? {
            let info = Info { fields, is_whole: false };
            return Ok(Some(Self {
                is_primary: !info.is_replica(),
                online: info.online_replicas(),
            }));
        }
        let role: Option<Vec<Value>> = connection.query_if_allowed(&cmd("ROLE")).await?;
        // Only a primary's answer has its offset and then a list, which is of its online replicas.
        Ok(role.map(|role| match role.as_slice() {
            [_, Value::Int(_), Value::Array(replicas)] => {
                Self { is_primary: true, online: replicas.len() }
            }
            _ => Self { is_primary: false, online: 0 },
        }))
    }
}
