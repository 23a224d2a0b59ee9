//! Freezes. A bulk action takes many calls, and each may uncover a job that a later one is meant for.
//! So nothing starts in its key, or its queue, until it is over.

use super::Engine;
use super::driver::Driver;
use crate::Result;
use crate::model::time::Millis;
use crate::store::{FREEZE_FOR, Freeze, Freezing};

impl<D: Driver> Engine<D> {
    /// Until when this key is frozen, or with `None` the whole queue.
    pub(super) fn frozen_until(&self, key: Option<&str>) -> Millis {
        let applies = |freeze: &&Freeze| freeze.stops_jobs && freeze.key.as_deref() == key;
        let freezes = self.queue.freezes.iter().filter(applies);
        freezes.map(|freeze| freeze.until).max().unwrap_or(0)
    }

    /// Whether the whole queue is.
    pub(super) fn is_frozen(&self) -> bool {
        self.frozen_until(None) > self.now.millis()
    }

    /// Begins, renews or ends the freeze of one bulk action. Says whether an earlier action's freeze
    /// covers some of the same jobs.
    pub(super) fn set_freeze(&mut self, freezing: Freezing, key: Option<&str>) -> Result<bool> {
        let now = self.now.millis();
        let (Freezing::Keep(owner) | Freezing::Yield(owner) | Freezing::End(owner)) = freezing;
        let freezes = &mut self.queue.freezes;
        freezes.retain(|freeze| freeze.until > now);
        let place = freezes.iter().take_while(|freeze| freeze.owner != owner).count();
        let overlaps =
            |other: &Freeze| key.is_none() || other.key.is_none() || other.key.as_deref() == key;
        let must_wait = freezes[..place].iter().any(overlaps);

        freezes.retain(|freeze| freeze.owner != owner);
        let stops_jobs = matches!(freezing, Freezing::Keep(_));
        if !matches!(freezing, Freezing::End(_)) {
            let key = key.map(String::from);
            freezes.insert(place, Freeze { owner, until: now + FREEZE_FOR, key, stops_jobs });
        }
        if let Some(key) = key {
            self.lane(key)?.must_advance = true;
        } else if !stops_jobs {
            self.tidy_by(now);
            self.wake_by(now);
        }
        Ok(must_wait)
    }
}
