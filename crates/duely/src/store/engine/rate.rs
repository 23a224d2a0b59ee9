//! The queue's `rate`: how many jobs may start in each window.

use super::Engine;
use super::driver::{Change, Driver, Needs, StartQuery};
use super::lanes::longest;
use super::rows::Start;
use crate::Result;
use crate::model::time::{LATEST, Millis};
use crate::store::Window;

/// The starts that the queue's windows hold now.
pub(super) struct Usage {
    /// Each window, with the oldest claim in it.
    windows: Vec<(Window, Option<Start>)>,
    pub last: Option<Start>,
}

impl Usage {
    fn total(&self) -> u64 {
        self.last.map_or(0, |last| last.earlier + last.count)
    }

    fn since(&self, oldest: Option<Start>) -> u64 {
        oldest.map_or(0, |oldest| self.total() - oldest.earlier)
    }

    /// How many jobs may start now.
    pub(super) fn allowance(&self) -> u64 {
        let left = |&(Window(limit, _), oldest): &_| u64::saturating_sub(limit, self.since(oldest));
        self.windows.iter().map(left).min().unwrap_or(u64::MAX)
    }

    /// When a job may start, if none may now.
    pub(super) fn next_start(&self) -> Option<Millis> {
        let opens_at = |&(Window(limit, length), oldest): &(Window, Option<Start>)| {
            let is_full = self.since(oldest) >= limit;
            oldest.filter(|_| is_full).map(|oldest| (oldest.at + length).min(LATEST))
        };
        self.windows.iter().filter_map(opens_at).max()
    }
}

impl<D: Driver> Engine<D> {
    /// The oldest claim in each window, and then the last claim.
    pub(super) fn needs_for_usage(&self) -> Needs {
        let mut needs = Needs::default();
        for &Window(_, length) in &self.rules().rate {
            needs.starts.push(StartQuery::FirstAfter(self.now.millis().saturating_sub(length)));
        }
        if !needs.starts.is_empty() {
            needs.starts.push(StartQuery::Last);
        }
        needs
    }

    pub(super) fn usage(&self, mut starts: Vec<Option<Start>>) -> Usage {
        let last = starts.pop().flatten();
        Usage { windows: self.rules().rate.iter().copied().zip(starts).collect(), last }
    }

    pub(super) fn load_usage(&mut self) -> Result<Usage> {
        let loaded = self.load(self.needs_for_usage())?;
        Ok(self.usage(loaded.starts))
    }

    /// When the queue's `rate` next allows a start, if not now.
    pub(super) fn throttled_until(&mut self) -> Result<Option<Millis>> {
        Ok(self.load_usage()?.next_start())
    }

    pub(super) fn note_starts(&mut self, usage: &mut Usage, at: Millis, count: u64) {
        if usage.windows.is_empty() || count == 0 {
            return;
        }
        // Never before the last, even if the clock has gone back, so that both orders agree.
        let at = usage.last.map_or(at, |last| last.at.max(at));
        let start = Start { at, earlier: usage.total(), count };
        usage.last = Some(start);
        for (_, oldest) in &mut usage.windows {
            oldest.get_or_insert(start);
        }
        self.changes.push(Change::InsertStart(start));
        self.trim_starts(usage.last);
    }

    /// Deletes the starts that have left every window, and sees that the rest will be in time.
    pub(super) fn trim_starts(&mut self, last: Option<Start>) {
        let Some(last) = last else { return };
        let longest = longest(&self.rules().rate);
        let by = self.now.millis().saturating_sub(longest);
        self.changes.push(Change::DeleteStarts { by });
        if last.at > by {
            self.tidy_by(last.at + longest);
        }
    }
}
