//! A migration's work does not grow with the jobs that wait.

use crate::binary::{count, printed_by};
use crate::store::{FORMAT_KEY, Store, key_of};
use serde_json::json;

const JOBS: u64 = 200_000;
const LANES: u64 = 5_000;

/// Of every twenty jobs, one has a key, three have an id, and the rest are plain.
fn fill(store: &Store) {
    let row = |n: u64| match n * 20 / JOBS {
        0 => json!({"payload": n, "key": n % LANES}),
        1..=3 => json!({"payload": n, "id": n, "in": "9h"}),
        _ => json!({"payload": n}),
    };
    store.released.import("q", (0..JOBS).map(row));
}

fn assert_none_is_missing(store: &Store) {
    assert_eq!(store.current.counts("q").iter().sum::<u64>(), JOBS);
    assert_eq!(store.current.json("recv q --count 1")["payload"], "0");
}

#[test]
fn on_sqlite_it_reads_and_writes_a_few_pages() {
    let store = Store::sqlite();
    fill(&store);
    store.back_up();
    let size = std::fs::metadata(store.file()).unwrap().len();
    assert!(size > 8_000_000, "{size}");

    // A shell's counts include those of its children.
    let script = r#""$0" topic list >/dev/null && cat /proc/$$/io"#;
    let counts = printed_by(&mut store.current.shell(script));
    let bytes = count(&counts, "rchar").unwrap() + count(&counts, "wchar").unwrap();
    assert!(bytes < 500_000, "{counts}");
    store.released.says_to_upgrade("stats");
    assert_none_is_missing(&store);
}

#[test]
fn on_redis_it_rewrites_no_job_and_reads_lanes_in_steps() {
    let store = Store::redis();
    fill(&store);
    let before = store.contents();
    let redis = store.server_of(FORMAT_KEY);
    redis.run::<()>("CONFIG", "RESETSTAT");

    store.upgrade();
    let stats: String = redis.run("INFO", ("stats", "commandstats"));
    // It looks at each lane once.
    assert!(count(&stats, "total_commands_processed").unwrap() < LANES + 300, "{stats}");
    let scripts = stats.split_once("cmdstat_evalsha:calls=").unwrap().1.split(',').next().unwrap();
    assert!(scripts.parse::<u64>().unwrap() >= LANES / 500, "{stats}");

    let after = store.contents();
    let changed: Vec<_> = after.keys().filter(|key| after.get(*key) != before.get(*key)).collect();
    assert_eq!(changed, [&key_of("q", "meta"), FORMAT_KEY]);
    assert_none_is_missing(&store);
}
