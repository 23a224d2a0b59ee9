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
        let freezes = self.queue.freezes.iter().filter(|freeze| freeze.key.as_deref() == key);
        freezes.map(|freeze| freeze.until).max().unwrap_or(0)
    }

    /// Whether the whole queue is.
    pub(super) fn is_frozen(&self) -> bool {
        self.frozen_until(None) > self.now.millis()
    }

    /// Begins, renews or ends the freeze of one bulk action.
    pub(super) fn set_freeze(&mut self, freezing: Freezing, key: Option<&str>) -> Result<()> {
        let now = self.now.millis();
        let (Freezing::Keep(owner) | Freezing::End(owner)) = freezing;
        self.queue.freezes.retain(|freeze| freeze.owner != owner && freeze.until > now);
        if let Freezing::Keep(owner) = freezing {
            let freeze = Freeze { owner, until: now + FREEZE_FOR, key: key.map(String::from) };
            self.queue.freezes.push(freeze);
        }
        match (key, freezing) {
            (Some(key), _) => self.lane(key)?.must_advance = true,
            (None, Freezing::End(_)) => {
                self.tidy_by(now);
                self.wake_by(now);
            }
            (None, Freezing::Keep(_)) => {}
        }
        Ok(())
    }
}
