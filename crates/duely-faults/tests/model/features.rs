//! What a history is made of.
//!
//! Each seed first picks some of the features, and then uses only those. Two features meet far
//! more often that way than when every history has all of them.

use crate::step::Text;
use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Theme {
    Jobs,
    /// As `Jobs`, and the queue always moves.
    Moves,
    /// Bulk actions on lanes of hundreds of jobs.
    DeepLanes,
    /// Workers of several builds come and go side by side, and no job falls due.
    Builds,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Feature {
    Ids,
    Keys,
    Delays,
    Priorities,
    Expiry,
    SingleActions,
    BulkActions,
    Failures,
    Crashes,
    Batches,
    Memory,
    Limits,
    Capacity,
    Pauses,
    Builds,
    Moves,
    ClockJumps,
}
use Feature::*;

/// Each feature, and the percentage of histories that have it.
const FEATURES: [(Feature, u32); 17] = [
    (Ids, 60),
    (Keys, 70),
    (Delays, 70),
    (Priorities, 40),
    (Expiry, 35),
    (SingleActions, 55),
    (BulkActions, 55),
    (Failures, 80),
    (Crashes, 40),
    (Batches, 45),
    (Memory, 45),
    (Limits, 35),
    (Capacity, 15),
    (Pauses, 15),
    (Builds, 15),
    (Moves, 25),
    (ClockJumps, 15),
];

/// Features that have much to do with each other. Half of the histories have one such set alone.
const MEETINGS: [&[Feature]; 8] = [
    &[Ids, Delays, BulkActions],
    &[Ids, Keys, Expiry, SingleActions],
    &[Ids, Failures, Memory, BulkActions],
    &[Ids, Failures, Memory, SingleActions],
    &[Ids, Failures, Memory, Moves],
    &[Keys, Delays, Batches, Crashes],
    &[Keys, Delays, Batches, Failures, Limits, Moves],
    &[Keys, Delays, Failures, SingleActions, BulkActions],
];

/// The settings that each feature changes, and their values.
pub(crate) const SETTINGS: [(Feature, Text, &[Text]); 11] = [
    (Delays, "delay", &["0s", "0s", "2s"]),
    (Failures, "attempts", &["1", "2", "4"]),
    (Crashes, "lease", &["30s", "40s"]),
    (Memory, "keep_done", &["off", "10s", "50s"]),
    (Memory, "dedupe_for", &["off", "20s", "50s", "50s"]),
    (Limits, "rate", &["off", "3/10s", "2/5s,4/30s"]),
    (Limits, "key_rate", &["off", "1/10s", "2/30s"]),
    (Limits, "key_gap", &["off", "2s", "10s"]),
    (Capacity, "capacity", &["off", "3", "6"]),
    (Capacity, "key_capacity", &["off", "2"]),
    (Pauses, "paused", &["false", "false", "true"]),
];

impl Theme {
    pub(crate) fn pick_features(self, rng: &mut Rng) -> Vec<Feature> {
        let mut features = match self {
            Self::DeepLanes => vec![Keys, Delays, Expiry, Failures],
            Self::Builds => vec![Builds, Failures, Limits, Capacity, Pauses],
            Self::Jobs | Self::Moves if rng.bool() => {
                MEETINGS[rng.usize(..MEETINGS.len())].to_vec()
            }
            Self::Jobs | Self::Moves => {
                let chosen = FEATURES.into_iter().filter(|&(_, share)| rng.u32(..100) < share);
                chosen.map(|(feature, _)| feature).collect()
            }
        };
        if self == Self::Moves {
            features.push(Moves);
        }
        // How long a limit waits once the clock has gone back is not promised.
        if features.contains(&Limits) || features.contains(&Builds) {
            features.retain(|&feature| feature != ClockJumps);
        }
        features
    }
}
