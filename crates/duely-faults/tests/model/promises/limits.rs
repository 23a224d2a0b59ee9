//! Rates, gaps and holds.
//!
//! A store need not remember what no limit asked about. So when a limit changes, all that came
//! before is in doubt: it may hold a job back, and it may not.

use super::settings::{Settings, Window};
use crate::step::{Text, Time};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Certainty {
    /// Whatever the store remembers.
    Surely,
    /// If the store has forgotten all that it may.
    Perhaps,
}

#[derive(Clone, Default)]
pub(super) struct Limits {
    rate: Vec<Window>,
    /// A gap is a window that holds one attempt.
    key_windows: Vec<Window>,
    starts: Vec<Moment>,
    ends: BTreeMap<Text, Vec<Moment>>,
    /// When each hold is over.
    holds: BTreeMap<Text, Vec<Moment>>,
}

#[derive(Clone, Copy)]
struct Moment {
    at: Time,
    in_doubt: bool,
}

impl Limits {
    pub(super) fn follow(&mut self, settings: &Settings) {
        let rate = settings.windows("rate");
        if rate != self.rate {
            self.rate = rate;
            self.starts.iter_mut().for_each(|start| start.in_doubt = true);
        }
        let mut key_windows = settings.windows("key_rate");
        if let gap @ 1.. = settings.seconds("key_gap") {
            key_windows.push(Window { most: 1, length: gap });
        }
        if key_windows != self.key_windows {
            self.key_windows = key_windows;
            self.ends.values_mut().flatten().for_each(|end| end.in_doubt = true);
        }
    }

    pub(super) fn queue_allows(&self, now: Time, certainty: Certainty) -> bool {
        has_room(&self.rate, &remembered(Some(&self.starts), certainty), now)
    }

    pub(super) fn key_allows(&self, key: Text, now: Time, certainty: Certainty) -> bool {
        let is_held = remembered(self.holds.get(key), certainty).iter().any(|&until| until > now);
        !is_held && has_room(&self.key_windows, &remembered(self.ends.get(key), certainty), now)
    }

    pub(super) fn note_start(&mut self, at: Time) {
        self.starts.push(Moment { at, in_doubt: false });
    }

    pub(super) fn note_end(&mut self, key: Text, at: Time) {
        self.ends.entry(key).or_default().push(Moment { at, in_doubt: false });
    }

    pub(super) fn note_possible_end(&mut self, key: Text, at: Time) {
        self.ends.entry(key).or_default().push(Moment { at, in_doubt: true });
    }

    pub(super) fn hold(&mut self, key: Text, until: Time) {
        self.holds.entry(key).or_default().push(Moment { at: until, in_doubt: false });
    }

    pub(super) fn held_keys(&self) -> Vec<Text> {
        self.holds.keys().copied().collect()
    }

    pub(super) fn doubt_hold(&mut self, key: Text) {
        self.holds.entry(key).or_default().iter_mut().for_each(|hold| hold.in_doubt = true);
    }

    pub(super) fn end_hold(&mut self, key: Text, by: Time) {
        self.holds.entry(key).or_default().iter_mut().for_each(|hold| hold.at = hold.at.min(by));
    }

    /// A hold that is over may come back when the clock does.
    pub(super) fn doubt_past_holds(&mut self, now: Time) {
        let past = self.holds.values_mut().flatten().filter(|hold| hold.at <= now);
        past.for_each(|hold| hold.in_doubt = true);
    }
}

fn remembered(moments: Option<&Vec<Moment>>, certainty: Certainty) -> Vec<Time> {
    let counts = |moment: &&Moment| certainty == Certainty::Surely || !moment.in_doubt;
    moments.into_iter().flatten().filter(counts).map(|moment| moment.at).collect()
}

fn has_room(windows: &[Window], past: &[Time], now: Time) -> bool {
    windows.iter().all(|window| {
        let within = past.iter().filter(|&&at| at + window.length > now);
        within.count() < window.most
    })
}
