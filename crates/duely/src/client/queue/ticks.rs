//! Making the jobs of one queue's schedules.

use super::Queue;
use crate::Result;
use crate::client::schedule;
use crate::model::time::Millis;
use crate::store::{MAX_JOBS, WhichSchedules};

/// The most ticks in one store call. Each may join a lane, which is as much work again.
const STEP: usize = MAX_JOBS / 2;
/// The pause after a tick that could not be made.
pub(crate) const RETRY: Millis = 1000;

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

    /// Makes as many ticks as fit in one call. Returns the time of the first that is left, and
    /// whether any was due.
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
