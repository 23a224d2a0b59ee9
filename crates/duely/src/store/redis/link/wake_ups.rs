//! Keeps this process subscribed to the channels that it watches.
//!
//! A wake-up is only a hint. While a subscription cannot be had, workers go on by polling.

use super::connection::Connection;
use super::routes::{Node, Purpose, Routes};
use crate::store::Signal;
use crate::{ErrorKind, Result};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

/// How often a connection that only listens is made to show that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
/// The least time between two rounds, in case the server closes each connection at once.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn subscribe(routes: &Routes, channel: &str) -> Result<()> {
    let node = routes.node(channel.as_bytes());
    let subscribing = async {
        let connection = routes.connect(&node, Purpose::WakeUps).await?;
        if !connection.is_subscribed(channel) {
            connection.subscribe(&[channel]).await?;
        }
        Result::<()>::Ok(())
    };
    match subscribing.await {
        // A full Redis 8 refuses subscriptions, and workers must still drain it.
        Err(error) if matches!(error.kind(), ErrorKind::Full | ErrorKind::Unavailable) => {
            routes.changed.notify_one();
            Ok(())
        }
        result => result,
    }
}

/// Subscribes again whenever a connection has broken, or a queue has moved to another primary.
pub(super) async fn keep_subscribed(routes: Arc<Routes>) {
    loop {
        let watched = routes.watched_by_node();
        let renewals = watched.iter().map(|(node, channels)| renew(&routes, node, channels));
        let results = join_all(renewals).await;
        let patience = if results.iter().all(Result::is_ok) { HEARTBEAT } else { RETRY };
        let mut breaks: FuturesUnordered<_> =
            results.iter().flatten().map(|connection| connection.retired()).collect();
        tokio::select! {
            Some(()) = breaks.next() => {}
            () = routes.changed.notified() => {}
            () = sleep(patience) => {}
        }
        sleep(PAUSE).await;
    }
}

async fn renew(routes: &Routes, node: &Node, channels: &[String]) -> Result<Arc<Connection>> {
    let connection = routes.connect(node, Purpose::WakeUps).await?;
    let mut missing: Vec<&str> = channels.iter().map(String::as_str).collect();
    missing.retain(|channel| !connection.is_subscribed(channel));
    if missing.is_empty() {
        // This serves as a ping, which the user may not be allowed to send.
        connection.subscribe(&[&channels[0]]).await?;
    } else {
        connection.subscribe(&missing).await?;
    }
    for channel in missing {
        routes.signals.send(channel, Signal::ALL);
    }
    Ok(connection)
}
