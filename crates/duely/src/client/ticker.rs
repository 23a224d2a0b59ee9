//! Making the jobs of all the schedules in a namespace, for queues that have no consumer.

use crate::client::queue::ticks::RETRY;
use crate::model::time::Millis;
use crate::{Duely, Error, ErrorKind, Result};
use futures_util::{StreamExt, stream};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How soon a schedule that another process added is noticed.
const LOOK: Millis = 500;
/// A change is logged a moment before it can be read, and a Cluster's nodes have their own clocks.
const OVERLAP: Millis = 2000;
/// How often every queue that has schedules is read again, in case the log has lost a change.
const SWEEP: Millis = 300_000;
const AT_ONCE: usize = 16;

/// The next tick of each queue that has schedules.
#[derive(Default)]
struct NextTicks {
    ticks: HashMap<String, Millis>,
    /// The store's time at the last look at its log, and at the last sweep.
    looked_at: Millis,
    swept_at: Millis,
}

impl Duely {
    /// Makes the jobs of every schedule in the namespace, for as long as it is awaited.
    ///
    /// A queue's consumers do this themselves. A server calls it for the queues that have none. It
    /// returns only on a store that has no schedules.
    pub async fn tick_all(&self) -> Error {
        let mut known = NextTicks::default();
        loop {
            let wake = match self.tick_due_queues(&mut known).await {
                Ok(wake) => wake,
                Err(error) if error.kind() == ErrorKind::Unsupported => return error,
                Err(error) => {
                    tracing::warn!(%error, "cannot look for schedules");
                    Instant::now() + Duration::from_millis(5 * RETRY)
                }
            };
            tokio::time::sleep_until(wake.into()).await;
        }
    }

    /// Returns when to do so again.
    async fn tick_due_queues(&self, known: &mut NextTicks) -> Result<Instant> {
        let catalog = self.0.store.catalog();
        let catalog = catalog.ok_or_else(|| crate::model::error::unsupported("schedules"))?;
        let sweeps = known.looked_at.abs_diff(known.swept_at) > SWEEP;
        let since = if sweeps { 0 } else { known.looked_at.saturating_sub(OVERLAP) };
        let (changed, now) = catalog.newly_scheduled(since).await?;
        let looked = Instant::now();
        if since == 0 {
            known.swept_at = now;
        }
        known.looked_at = now;
        known.ticks.extend(changed.into_iter().map(|name| (name, now)));

        let due: Vec<_> = known.ticks.extract_if(|_, tick| *tick <= now).collect();
        let ticking = stream::iter(due).map(|(name, _)| async move {
            let next = self.queue::<()>(&name).make_ticks(now).await.unwrap_or_else(|error| {
                tracing::warn!(queue = name, %error, "cannot make a schedule's job");
                Some(now + RETRY)
            });
            Some((name, next?))
        });
        let next: Vec<_> = ticking.buffer_unordered(AT_ONCE).collect().await;
        known.ticks.extend(next.into_iter().flatten());

        let wake = known.ticks.values().copied().fold(now + LOOK, Millis::min);
        Ok(looked + Duration::from_millis(wake.saturating_sub(now)))
    }
}
