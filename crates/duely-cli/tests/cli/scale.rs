//! Backlogs.

use crate::store::{PATIENCE, Store};
use duely_testbed::Process;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

on_each_store! {
    a_deep_key_delays_no_other,
    jobs_for_tomorrow_take_none_of_a_workers_memory,
    a_million_jobs_pass_through_in_flat_memory
}

fn jobs_for_tomorrow_take_none_of_a_workers_memory(store: &Store) {
    let peak_of_a_worker = |round| {
        store.ok("send q now");
        let mut worker = store.work("", "echo >> done");
        store.wait_for_lines("done", round);
        store.wait_for_counts([(round as u64 - 1) * 100_000, 0, 0, 0]);
        worker.peak_rss()
    };
    let with_none = peak_of_a_worker(1);
    store.import((0..100_000).map(|n| format!(r#"{{"payload": "{n:0200}", "in": "1d"}}"#)));
    // Half of what their payloads alone would take.
    assert!(peak_of_a_worker(2) < with_none + 10_000_000);
}

fn a_deep_key_delays_no_other(store: &Store) {
    store.import(std::iter::repeat_n(r#"{"payload": "deep", "key": "deep"}"#, 100_000));
    store.import((0..20).map(|n| format!(r#"{{"payload": "other", "key": {n}}}"#)));
    let script = r#"[ "$DUELY_KEY" != deep ] || sleep 600; echo "$DUELY_KEY" >> done"#;
    let _worker = store.work("--concurrency 2", script);
    let others: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    assert_eq!(store.wait_for_lines("done", 20), others);
    store.wait_for_counts([0, 99_999, 1, 0]);
}

fn a_million_jobs_pass_through_in_flat_memory(store: &Store) {
    const JOBS: usize = 1_000_000;
    const MEMORY: std::ops::Range<u64> = 1..100_000_000;

    let rows: String = (0..JOBS).map(|n| format!("{{\"payload\":\"{n:0100}\"}}\n")).collect();
    std::fs::write(store.path("rows"), rows).unwrap();
    let mut import = Process::spawn(store.command("import q rows").stdout(Stdio::null()));
    assert!(import.wait(PATIENCE).success());
    assert!(MEMORY.contains(&import.peak_rss()), "{}", import.peak_rss());

    let out = File::create(store.path("out")).unwrap();
    let mut recv = Process::spawn(store.command(&format!("recv q --count {JOBS}")).stdout(out));
    assert!(recv.wait(PATIENCE).success());
    let mut lines = BufReader::new(File::open(store.path("out")).unwrap()).lines();
    for n in 0..JOBS {
        let line = lines.next().unwrap().unwrap();
        let payload = line.split('"').nth(15).unwrap();
        assert_eq!(payload.parse(), Ok(n));
    }
    store.wait_for_counts([0; 4]);
    assert!(MEMORY.contains(&recv.peak_rss()), "{}", recv.peak_rss());
}
