//! The Lua scripts, each put together from the files that it needs.
//!
//! Each file begins by saying which names it takes from earlier files, and which it gives to later
//! ones. `.luacheckrc` holds it to that.

use redis::Script;
use std::sync::OnceLock;

pub(super) struct Lua {
    /// A full server refuses a script with no flag, which is right for sends. All else must still
    /// run, or it could never drain.
    flag: &'static str,
    /// The keys that it is given, of a queue or of the namespace.
    pub keys: &'static [&'static str],
    /// The files whose names all later ones see.
    common: &'static [File],
    /// The files that keep to themselves all but what they give. The last returns the reply.
    modules: &'static [&'static [File]],
    hash: OnceLock<String>,
}

struct File {
    text: &'static str,
}

impl File {
    /// The names in its `Gives:` comment, with commas between.
    fn gives(&self) -> Option<String> {
        let (_, rest) = self.text.split_once("-- Gives: ")?;
        let (names, _) = rest.split_once('.')?;
        Some(names.replace("\n--", ""))
    }
}

impl Lua {
    const fn new(
        flag: &'static str,
        keys: &'static [&'static str],
        common: &'static [File],
        modules: &'static [&'static [File]],
    ) -> Self {
        Self { flag, keys, common, modules, hash: OnceLock::new() }
    }

    pub(super) fn hash(&self) -> &str {
        self.hash.get_or_init(|| Script::new(&self.source()).get_hash().into())
    }

    /// Every call defines all functions anew, and that takes longer the more names Lua has to search
    /// in one scope. So each module is a function of its own, and all of them lie in one more. A
    /// function may have 200 names of its own, and use 60 from outside.
    pub(super) fn source(&self) -> String {
        let mut source = format!("#!lua flags={}\n", self.flag);
        source.extend(self.common.iter().map(|file| file.text));
        source += "return (function()\n";
        let mut modules = self.modules.iter().copied().flatten().peekable();
        while let Some(file) = modules.next() {
            let text = file.text;
            source += &match file.gives() {
                Some(names) => {
                    format!("local {names} = (function()\n{text}return {names} end)()\n")
                }
                None if modules.peek().is_some() => format!("do\n{text}end\n"),
                None => format!("return (function()\n{text}end)()\n"),
            };
        }
        source + "end)()"
    }
}

/// The first of a queue's keys, and the name of its channel.
pub(super) const META: &str = "meta";

/// A queue's keys, in the order that `base.lua`, `writes.lua` and `schedules.lua` name them.
const QUEUE: &[&str] = &[
    META,
    "due",
    "sizes",
    "jobs",
    "payloads",
    "running",
    "leases",
    "claimed",
    "deadlines",
    "lease-index",
    "lanes",
    "keys",
    "paced",
    "ends",
    "gates",
    "expiries",
    "ended",
    "history",
    "starts",
    "schedules",
    "schedule-names",
    "ticks",
];
const OF_PACKS: &[&str] = QUEUE.split_at(3).0;
const OF_JOBS: &[&str] = QUEUE.split_at(19).0;
const OF_REPORTS: &[&str] = &[META, "reports", "reported"];

macro_rules! files {
    ($($name:literal)+) => { &[$(File { text: include_str!(concat!("lua/", $name, ".lua")) }),+] };
}

const BASE: &[File] = files!("base");
const STATE: &[File] = files!("base" "queue");
const WRITES: &[File] = files!("base" "queue" "writes");
/// What finds and changes jobs.
const JOBS: &[File] = files!(
    "due" "records" "freeze" "ends" "lanes" "history" "leases" "mend" "life" "lookup" "finish"
);
/// What the passing of time calls for.
const TIDY: &[File] = files!("settle" "rate" "tidy");

const WHEN_FULL: &str = "allow-oom";
const READS: &str = "no-writes";

pub(super) static SEND_PACKS: Lua = Lua::new("", OF_PACKS, STATE, &[files!("send_packs")]);
pub(super) static SEND: Lua = Lua::new("", OF_JOBS, WRITES, &[JOBS, files!("admit" "send")]);
pub(super) static EXCHANGE: Lua =
    Lua::new(WHEN_FULL, OF_JOBS, WRITES, &[JOBS, TIDY, files!("claim" "exchange")]);
pub(super) static ACT: Lua = Lua::new(WHEN_FULL, OF_JOBS, WRITES, &[JOBS, TIDY, files!("act")]);
pub(super) static SCAN: Lua = Lua::new(WHEN_FULL, OF_JOBS, WRITES, &[JOBS, TIDY, files!("scan")]);
pub(super) static TALLY: Lua = Lua::new(WHEN_FULL, OF_JOBS, WRITES, &[JOBS, TIDY, files!("tally")]);
pub(super) static LIST_LANES: Lua =
    Lua::new(WHEN_FULL, OF_JOBS, WRITES, &[JOBS, TIDY, files!("list_lanes")]);
pub(super) static PACE: Lua = Lua::new(WHEN_FULL, OF_JOBS, WRITES, &[JOBS, TIDY, files!("pace")]);
pub(super) static CONFIG: Lua = Lua::new(READS, &[META], STATE, &[files!("config")]);
pub(super) static SWAP: Lua =
    Lua::new(WHEN_FULL, QUEUE, WRITES, &[JOBS, files!("schedules" "swap")]);
pub(super) static SCHEDULE: Lua =
    Lua::new(WHEN_FULL, QUEUE, WRITES, &[JOBS, files!("admit" "schedules" "schedule")]);
pub(super) static MIGRATE: Lua = Lua::new(
    WHEN_FULL,
    QUEUE,
    files!("base" "fence" "queue" "writes"),
    &[JOBS, files!("schedules" "migrate")],
);
pub(super) static REPORT: Lua = Lua::new(WHEN_FULL, OF_REPORTS, STATE, &[files!("report")]);
pub(super) static REPORTS: Lua = Lua::new(READS, OF_REPORTS, STATE, &[files!("reports")]);

// These are given keys of the namespace.
pub(super) static REGISTER: Lua =
    Lua::new(WHEN_FULL, &["queues", "format"], BASE, &[files!("register")]);
pub(super) static RAISE_FORMAT: Lua =
    Lua::new(WHEN_FULL, &["migration", "format"], BASE, &[files!("raise_format")]);
pub(super) static QUEUES: Lua = Lua::new(READS, &["queues", "format"], BASE, &[files!("queues")]);
pub(super) static BINDINGS: Lua =
    Lua::new(READS, &["bindings", "format"], BASE, &[files!("bindings")]);
pub(super) static BIND: Lua = Lua::new(WHEN_FULL, &["bindings", "format"], BASE, &[files!("bind")]);
pub(super) static SCHEDULED: Lua =
    Lua::new(WHEN_FULL, &["scheduled", "format"], BASE, &[files!("scheduled")]);

#[cfg(test)]
mod tests {
    use super::*;

    /// Lua would find a missing name only on the path that uses it.
    #[test]
    fn each_file_comes_after_those_that_it_takes_from() {
        let with_modules =
            [&SEND, &EXCHANGE, &ACT, &SCAN, &TALLY, &LIST_LANES, &PACE, &SWAP, &SCHEDULE, &MIGRATE];
        for script in with_modules {
            let source = script.source();
            for (at, words) in source.match_indices("-- Takes from ") {
                let (file, _) = source[at + words.len()..].split_once(':').unwrap();
                let text = std::fs::read_to_string(format!("src/store/redis/lua/{file}")).unwrap();
                assert!(source[..at].contains(&text), "{file} is missing");
            }
        }
    }
}
