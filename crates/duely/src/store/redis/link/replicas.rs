//! Whether a primary has a replica, and waiting for it.

use super::connection::Connection;
use super::errors::unavailable;
use super::info::Replication;
use super::redis_url::Layout;
use crate::Result;
use parking_lot::Mutex;
use redis::{Value, cmd};
use std::time::{Duration, Instant};

/// How long replicas have to acknowledge a change, in milliseconds.
const WAIT_MILLIS: u32 = 3000;
/// How long a count of the replicas serves. A busy sender then asks 50 times in a second.
const COUNT_LASTS: Duration = Duration::from_millis(20);
/// How long a command that the server forbids is not tried again.
const REFUSAL_LASTS: Duration = Duration::from_secs(5);

/// A write that leaves nothing behind. `WAIT` covers only what came before this connection's last
/// write, and an answer such as `kept` writes nothing, yet vouches for what another sender wrote.
const FENCE: &str = "#!lua flags=allow-oom
redis.call('HSET', KEYS[1], '', '')
redis.call('HDEL', KEYS[1], '')";

/// What this process knows of one primary's replicas.
#[derive(Default)]
pub(super) struct Replicas {
    known: Mutex<Known>,
    counting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    has_replica: bool,
    count_lasts_until: Option<Instant>,
    wait_refused_until: Option<Instant>,
}

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}

impl Replicas {
    /// Whether there is a replica, and the server lets us wait for it.
    pub(super) fn can_be_awaited(&self) -> bool {
        let known = self.known.lock();
        known.has_replica && !is_ahead(known.wait_refused_until)
    }

    pub(super) fn count_is_stale(&self) -> bool {
        !is_ahead(self.known.lock().count_lasts_until)
    }

    pub(super) fn note_count(&self, online: usize) {
        self.known.lock().has_replica = online > 0;
    }

    pub(super) fn note_wait_refused(&self) {
        self.known.lock().wait_refused_until = Some(Instant::now() + REFUSAL_LASTS);
    }

    /// Asks the primary anew. If that fails, the last count stands.
    pub(super) async fn count(&self, connection: &Connection, layout: &Layout) {
        let _counting = self.counting.lock().await;
        if !self.count_is_stale() {
            return;
        }
        let lasts = match Replication::of(connection).await {
            Ok(Some(Replication { is_primary, online })) => {
                // Where failovers are automatic, a primary that has lost its replica may have been
                // replaced by it. The count stands until a wait has failed and that is ruled out.
                if online > 0 || (is_primary && *layout == Layout::Single) {
                    self.note_count(online);
                }
                COUNT_LASTS
            }
            Ok(None) => REFUSAL_LASTS,
            Err(_) => COUNT_LASTS,
        };
        self.known.lock().count_lasts_until = Some(Instant::now() + lasts);
    }
}

/// Waits until `wanted` replicas have all that the server has now. `key` is one that it holds.
pub(super) async fn wait(connection: &Connection, key: &[u8], wanted: u32) -> Result<()> {
    let waiting = async {
        let mut fence = cmd("EVAL");
        fence.arg(FENCE).arg(1).arg([key, b":fence"].concat());
        let mut wait = cmd("WAIT");
        wait.arg(wanted).arg(WAIT_MILLIS);
        // The fence is refused only if its slot has just begun to move. Our own writes count
        // without it.
        let (_, count) = tokio::join!(biased; connection.ask(&fence), connection.query(&wait));
        count
    };
    let count = connection.waits.run(waiting).await?;
    if count < wanted {
        return Err(unavailable(format!("{count} of {wanted} replicas acknowledged it")));
    }
    Ok(())
}

/// Whether this user may run `WAIT` on this primary. Waiting for no replica takes no time.
pub(crate) async fn may_wait(connection: &Connection) -> Result<bool> {
    let reply: Option<Value> = connection.query_if_allowed(cmd("WAIT").arg(0).arg(1)).await?;
    Ok(reply.is_some())
}
