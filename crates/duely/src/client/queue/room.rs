//! Watching for room in a queue or a key that is full.

use super::Queue;
use crate::Result;
use crate::store::{Accepted, POLL, Watch};
use std::time::{Duration, Instant, SystemTime};

/// One job's wait for room.
pub(super) struct RoomWait {
    limit: Duration,
    watching: Option<Watching>,
}

struct Watching {
    watch: Watch,
    since: Instant,
    /// When the wait began by a test's clock. Moving that clock past the limit ends the wait too.
    on_test_clock: Option<SystemTime>,
}

impl RoomWait {
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, watching: None }
    }

    /// Returns whether to send the job again.
    pub(super) async fn wait<T>(&mut self, queue: &Queue<T>, accepted: Accepted) -> Result<bool> {
        if self.limit.is_zero() || !matches!(accepted, Accepted::QueueFull | Accepted::KeyFull) {
            return Ok(false);
        }
        let clock = queue.duely().clock();
        let Some(Watching { watch, since, on_test_clock }) = &mut self.watching else {
            // Room may have come before the watch began, so try again at once.
            let since = Instant::now();
            let on_test_clock = clock.map(|clock| clock.now());
            let watch = queue.store()?.watch(queue.name()).await?;
            self.watching = Some(Watching { watch, since, on_test_clock });
            return Ok(true);
        };
        let moved =
            clock.zip(*on_test_clock).and_then(|(it, since)| it.now().duration_since(since).ok());
        let left = self.limit.saturating_sub(since.elapsed().max(moved.unwrap_or_default()));
        if left.is_zero() {
            return Ok(false);
        }
        // A job that expires makes room and sends no signal, so try again now and then.
        let pause = left.min(POLL / 5);
        tokio::time::timeout(pause, async { while !watch.next().await.room {} }).await.ok();
        watch.clear();
        Ok(true)
    }
}
