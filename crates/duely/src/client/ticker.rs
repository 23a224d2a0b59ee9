//! Making the jobs of schedules.

use crate::client::schedule;
use crate::model::time::Millis;
use crate::store::{MAX_JOBS, WhichSchedules};
use crate::{Duely, Error, ErrorKind, Queue, Result};
use futures_util::{StreamExt, stream};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The most ticks in one store call. Each may join a lane, which is as much work again.
const STEP: usize = MAX_JOBS / 2;
/// The pause after a tick that could not be made.
pub(crate) const RETRY: Millis = 1000;
/// How soon a schedule that another process added is noticed.
const LOOK: Millis = 500;
/// A change is logged a moment before it can be read, and a Cluster's nodes have their own clocks.
const OVERLAP: Millis = 2000;
/// How often every queue that has schedules is read again, in case the log has lost a change.
const SWEEP: Millis = 300_000;
const AT_ONCE: usize = 16;

impl<T> Queue<T> {
    /// Makes the ticks that are due by the store's time `by`, and returns the first that is left.
    /// Every consumer tries, and the store lets one succeed.
    pub(crate) async fn make_ticks(&self, by: Millis) -> Result<Option<Millis>> {
        loop {
            match self.make_some_ticks().await? {
                Some((next, true)) if next <= by => {}
                next => return Ok(next.map(|(next, _)| next)),
            }
        }
    }

    /// One call's worth. With the first tick that is left, it says whether any was due.
    async fn make_some_ticks(&self) -> Result<Option<(Millis, bool)>> {
        let catalog = self.catalog("schedules")?;
        let (due, now) = catalog.schedules(self.name(), WhichSchedules::Due, STEP).await?;
        let mut ticks = Vec::new();
        let mut unreadable = None;
        for stored in due {
            // One schedule that cannot be read must not stop the others.
            match schedule::tick(stored, now) {
                Ok(tick) => ticks.push(tick),
                Err(error) => unreadable = Some(error),
            }
        }
        let any_was_due = !ticks.is_empty();
        if let Some(error) = unreadable.filter(|_| !any_was_due) {
            return Err(error);
        }
        Ok(catalog.tick(self.name(), ticks).await?.map(|next| (next, any_was_due)))
    }
}

/// The next tick of each queue that has schedules.
#[derive(Default)]
struct Agenda {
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
        let mut agenda = Agenda::default();
        loop {
            let wake = match self.tick_due_queues(&mut agenda).await {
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
    async fn tick_due_queues(&self, agenda: &mut Agenda) -> Result<Instant> {
        let catalog = self.0.store.catalog();
        let catalog = catalog.ok_or_else(|| crate::model::error::unsupported("schedules"))?;
        let sweeps = agenda.looked_at.abs_diff(agenda.swept_at) > SWEEP;
        let since = if sweeps { 0 } else { agenda.looked_at.saturating_sub(OVERLAP) };
        let (changed, now) = catalog.newly_scheduled(since).await?;
        let looked = Instant::now();
        if since == 0 {
            agenda.swept_at = now;
        }
        agenda.looked_at = now;
        agenda.ticks.extend(changed.into_iter().map(|name| (name, now)));

        let due: Vec<_> = agenda.ticks.extract_if(|_, tick| *tick <= now).collect();
        let ticking = stream::iter(due).map(|(name, _)| async move {
            let next = self.queue::<()>(&name).make_ticks(now).await.unwrap_or_else(|error| {
                tracing::warn!(queue = name, %error, "cannot make a schedule's job");
                Some(now + RETRY)
            });
            Some((name, next?))
        });
        let next: Vec<_> = ticking.buffer_unordered(AT_ONCE).collect().await;
        agenda.ticks.extend(next.into_iter().flatten());

        let wake = agenda.ticks.values().copied().fold(now + LOOK, Millis::min);
        Ok(looked + Duration::from_millis(wake.saturating_sub(now)))
    }
}
