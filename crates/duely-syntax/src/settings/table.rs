//! The table of queue settings.
//!
//! To add a setting, add its row here and give it a meaning in the library's `Policy`. The builder
//! methods, `#[listener]`, the command line, the config file, the HTTP API and the dashboard follow
//! from the row, and a test asks for its line in the manual.

use std::time::Duration;

use super::{Definition, Kind};

/// Calls the macro `reader` with a row for each setting that is one of the [`OPTIONS`].
///
/// A row starts with the setting's name and the type that its builder method takes. Code that needs
/// no method or field for each setting reads [`ALL`] instead.
#[macro_export]
macro_rules! with_setting_rows {
    ($($reader:tt)+) => {
        $($reader)+! {
            delay: ::std::time::Duration {
                meaning: "The delay of a send that names no time.",
                default: "0s",
                example: "5s",
                kind: Kind::Duration { least: Duration::ZERO },
            }
            attempts: u32 {
                meaning: "How often a job is tried before it is dead.",
                default: "10",
                example: "5",
                kind: Kind::Count { most: u32::MAX },
            }
            backoff: &str {
                meaning: "The waits between attempts: a list such as `15s,1m,10m`, or a range \
                  such as `1s..1h` to double.",
                default: "1s..1h",
                example: "15s,1m,10m",
                kind: Kind::Backoff,
            }
            timeout: ::std::time::Duration {
                meaning: "How long one attempt may run.",
                default: "15m",
                example: "1m",
                kind: Kind::Duration { least: Duration::from_millis(1) },
            }
            lease: ::std::time::Duration {
                meaning: "How long a job stays with a worker that has gone silent.",
                default: "30s",
                example: "10s",
                // A lease must outlast the round trip that renews it.
                kind: Kind::Duration { least: Duration::from_millis(100) },
            }
            rate: &str {
                meaning: "The most starts in any window, across all workers: `20/1m`, or \
                  `100/1m,5/1s` for several.",
                default: "off",
                example: "20/1m",
                kind: Kind::Rate { most: u32::MAX },
            }
            capacity: u64 {
                meaning: "The most unfinished jobs that the queue holds.",
                default: "off",
                example: "1000",
                kind: Kind::Count { most: u32::MAX },
            }
            key_rate: &str {
                meaning: "The most attempts for one key in any window, counted from their ends: \
                  `20/1m`.",
                default: "off",
                example: "20/1m",
                // A key remembers the end of each attempt in its window.
                kind: Kind::Rate { most: 10_000 },
            }
            key_gap: ::std::time::Duration {
                meaning: "The least time from the end of one attempt to the start of that key's \
                  next.",
                default: "off",
                example: "500ms",
                kind: Kind::Duration { least: Duration::ZERO },
            }
            key_capacity: u64 {
                meaning: "The most unfinished jobs that one key holds.",
                default: "off",
                example: "50",
                kind: Kind::Count { most: u32::MAX },
            }
            keep_done: ::std::time::Duration {
                meaning: "How long a finished job can still be looked up.",
                default: "off",
                example: "1d",
                kind: Kind::Duration { least: Duration::ZERO },
            }
            dedupe_for: ::std::time::Duration {
                meaning: "How long a chosen id stays taken after its job is done.",
                default: "off",
                example: "1h",
                kind: Kind::Duration { least: Duration::ZERO },
            }
        }
    };
}

const PAUSED: Definition = Definition {
    name: "paused",
    meaning: "Whether workers are kept from starting jobs.",
    default: "false",
    example: "true",
    kind: Kind::Switch,
};

macro_rules! definitions {
    ($($name:ident: $type:ty { $($columns:tt)+ })+) => {
        /// Every setting, in the order in which they are shown.
        pub const ALL: &[Definition] =
            &[$(Definition { name: stringify!($name), $($columns)+ },)+ PAUSED];
    };
}
with_setting_rows!(definitions);

/// The settings that have a builder method, an option of `#[listener]` and a flag. That is all but
/// the last, `paused`, which has commands of its own.
pub const OPTIONS: &[Definition] = ALL.split_at(ALL.len() - 1).0;
