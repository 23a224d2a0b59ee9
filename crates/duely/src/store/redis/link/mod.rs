//! The way to Redis, be it one server, a Sentinel group or a Cluster.
//!
//! All three are a table of primaries, with plain connections to each. The redis crate's own
//! cluster client is not used, because it sends a command again when its reply was lost.

mod connection;
mod discover;
mod errors;
mod info;
mod redis_url;
mod routes;
mod shared;

pub(super) use connection::Durability;
pub(super) use errors::{before_sending, refusal};
pub(super) use info::Info;
pub(super) use redis_url::{Host, Layout, RedisUrl};

use crate::store::{Address, Signals};
use crate::{Error, ErrorKind, Result};
use connection::Connection;
use errors::Remedy;
use futures_util::future::join_all;
use redis::{Arg, Cmd, RedisResult, Value};
use routes::Routes;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// How long a command that had no effect is tried again, to ride out a failover or a moving slot.
const PATIENCE: Duration = Duration::from_secs(4);

pub(super) struct Link {
    routes: Arc<Routes>,
    /// They end with the link.
    tasks: JoinSet<()>,
}

impl Link {
    pub(super) async fn open(address: &Address) -> Result<Self> {
        let routes = Arc::new(Routes::new(RedisUrl::parse(address)?));
        let mut link = Self { routes, tasks: JoinSet::new() };
        for (_, connection) in link.primaries().await? {
            // A primary that is away is checked when it comes back.
            let away = |error: &Error| error.kind() == ErrorKind::Unavailable;
            if link.url().layout != Layout::Cluster || !connection.as_ref().is_err_and(away) {
                connection?;
            }
        }
        if let Layout::Sentinel { .. } = link.url().layout {
            link.tasks.spawn(link.routes.clone().follow_sentinels());
        }
        Ok(link)
    }

    pub(super) fn url(&self) -> &RedisUrl {
        &self.routes.url
    }

    /// Channels are named as the queues' first keys, and watched under those names.
    pub(super) fn signals(&self) -> &Arc<Signals> {
        &self.routes.signals
    }

    /// Every primary, with a connection to it.
    pub(super) async fn primaries(&self) -> Result<Vec<(Host, Result<Arc<Connection>>)>> {
        self.routes.refresh().await?;
        let connect = async |node: Arc<routes::Node>| {
            (node.host.clone(), self.routes.connect(&node, Durability::Quick).await)
        };
        Ok(join_all(self.routes.nodes().into_iter().map(connect)).await)
    }

    /// Has a command run once at most. If its reply is lost, the error is `Uncertain`.
    pub(super) async fn run(
        &self,
        command: &Cmd,
        durability: Durability,
    ) -> Result<RedisResult<Value>> {
        let durability = if self.url().replicas == 0 { Durability::Quick } else { durability };
        let (key, mut pauses) = (first_key(command), Pauses::default());
        loop {
            // Rare paths are boxed, so that they do not swell the future of every send.
            let connection = match self.routes.live(key, durability) {
                Some(connection) => connection,
                None => Box::pin(self.reconnect(key, durability, &mut pauses)).await?,
            };
            let error = match connection.ask(command).await? {
                Ok(reply) if durability == Durability::Quick => return Ok(Ok(reply)),
                Ok(reply) => {
                    Box::pin(connection.replicate(key, self.url().replicas)).await?;
                    return Ok(Ok(reply));
                }
                Err(error) => error,
            };
            match errors::remedy(&error) {
                None => return Ok(Err(error)),
                Some(Remedy::Wait) => {}
                Some(Remedy::Reconnect) => connection.retire(),
                Some(Remedy::Reroute) => Box::pin(self.routes.refresh()).await?,
            }
            if !Box::pin(pauses.take()).await {
                return Ok(Err(error));
            }
        }
    }

    pub(super) async fn subscribe(&self, channel: &str) -> Result<()> {
        let connection = match self.routes.live(channel.as_bytes(), Durability::Quick) {
            Some(connection) => connection,
            None => {
                self.reconnect(channel.as_bytes(), Durability::Quick, &mut Pauses::default())
                    .await?
            }
        };
        connection.subscribe(&[channel.into()]).await
    }

    /// Asks anew who the primary is, as a failover may be why the connection is gone.
    async fn reconnect(
        &self,
        key: &[u8],
        durability: Durability,
        pauses: &mut Pauses,
    ) -> Result<Arc<Connection>> {
        loop {
            let result = match self.routes.refresh().await {
                Ok(()) => self.routes.connect(&self.routes.node(key), durability).await,
                Err(error) => Err(error),
            };
            // Nothing will take the place of a lone server, so its caller hears at once.
            let may_pass = self.url().layout != Layout::Single
                && result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable);
            if !may_pass || !pauses.take().await {
                return result;
            }
        }
    }
}

/// The growing pauses between the tries of one command.
#[derive(Default)]
struct Pauses(Option<Instant>);

impl Pauses {
    /// Returns `false` when patience has run out.
    async fn take(&mut self) -> bool {
        let waited = self.0.get_or_insert_with(Instant::now).elapsed();
        if waited < PATIENCE {
            tokio::time::sleep((waited / 2).min(PATIENCE / 16)).await;
        }
        waited < PATIENCE
    }
}

/// The key or channel that decides where a command goes.
fn first_key(command: &Cmd) -> &[u8] {
    let mut arguments = command.args_iter();
    let is_script = matches!(arguments.next(), Some(Arg::Simple(b"EVAL" | b"EVALSHA")));
    match arguments.nth(if is_script { 2 } else { 0 }) {
        Some(Arg::Simple(key)) => key,
        _ => b"",
    }
}
