//! The Lua scripts, each put together from the shared files that it needs.
//!
//! Each file sees the names of those before it. All but the first two lie in a function, because
//! every call defines their functions anew, and Lua finds an outer name faster than a neighbour.
//! That function may have 200 names of its own, and use 60 from outside.

use redis::Script;
use std::sync::LazyLock;

pub(super) struct Lua {
    pub source: &'static str,
    /// How many of a queue's [`KEYS`] it is given.
    pub keys: usize,
    hash: LazyLock<String>,
}

impl Lua {
    pub(super) fn hash(&self) -> &str {
        &self.hash
    }
}

/// A queue's keys, in the order that `base.lua` and `writes.lua` name them.
pub(super) const KEYS: [&str; 16] = [
    "meta",
    "due",
    "sizes",
    "jobs",
    "payloads",
    "running",
    "leases",
    "claimed",
    "deadlines",
    "lanes",
    "keys",
    "gates",
    "expiries",
    "ended",
    "history",
    "starts",
];

macro_rules! files {
    ($($file:literal)+) => { concat!($(include_str!(concat!("lua/", $file, ".lua"))),+) };
}

// A full server refuses a plain script, which is right for sends. All else must still run, or it
// could never drain.
macro_rules! script {
    ($name:ident, $flags:literal, whole queue: $($file:literal)+) => {
        script!($name, $flags, KEYS.len(), source: concat!(
            files!("base" "writes"),
            "return (function()\n",
            files!("due" "records" "lanes" "history" "leases" "mend" "life" "lookup" "tidy" $($file)+),
            "end)()",
        ));
    };
    ($name:ident, $flags:literal, $keys:expr, source: $source:expr) => {
        pub(super) static $name: Lua = {
            const SOURCE: &str = concat!("#!lua", $flags, "\n", $source);
            Lua { source: SOURCE, keys: $keys, hash: LazyLock::new(|| Script::new(SOURCE).get_hash().into()) }
        };
    };
    ($name:ident, $flags:literal, $keys:expr, $($file:literal)+) => {
        script!($name, $flags, $keys, source: files!($($file)+));
    };
}

script!(SEND_PACKS, "", 3, "base" "send_packs");
script!(CONFIG, " flags=no-writes", 1, "base" "config");
script!(SEND, "", whole queue: "admit" "send");
script!(SWAP, " flags=allow-oom", whole queue: "admit" "swap");
script!(EXCHANGE, " flags=allow-oom", whole queue: "claim" "exchange");
script!(ACT, " flags=allow-oom", whole queue: "act");
script!(SCAN, " flags=allow-oom", whole queue: "scan");
script!(TALLY, " flags=allow-oom", whole queue: "tally");
script!(LANES, " flags=allow-oom", whole queue: "keys");
script!(REPORT, " flags=allow-oom", 0, "report");
script!(REPORTS, " flags=no-writes", 0, "reports");
script!(REGISTER, " flags=allow-oom", 0, "register");
