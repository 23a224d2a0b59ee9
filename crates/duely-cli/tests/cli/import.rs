//! JSON Lines, as people write and save them.

use crate::store::{PATIENCE, Store};
use duely_testbed::Process;
use serde_json::json;
use std::io::Write;
use std::process::Stdio;

on_each_store! {
    a_bad_row_leaves_exactly_the_rows_before_it,
    a_full_queue_stops_an_import_at_the_row_that_it_refused,
    rows_are_stored_while_the_input_is_still_open,
    the_summary_counts_each_outcome,
}

fn a_bad_row_leaves_exactly_the_rows_before_it(store: &Store) {
    let good = "{\"payload\": 1}\n".repeat(2500);
    let ran = store.feed("import q -", format!("\n{good}{{\"payload\": 1, \"in\": 5}}\n{good}"));
    ran.fails(1, &["line 2502", "`in`", "needs a unit", "the 2500 jobs before it were stored"]);
    assert_eq!(store.counts(), [0, 2500, 0, 0]);
}

fn a_full_queue_stops_an_import_at_the_row_that_it_refused(store: &Store) {
    store.ok("queue set q --capacity 1200");
    let ran = store.feed("import q -", "{\"payload\": 1}\n\n".repeat(5000));
    ran.fails(1, &["line 2401", "is full", "the 1200 jobs before it"]);
    assert_eq!(store.counts(), [0, 1200, 0, 0]);
}

fn rows_are_stored_while_the_input_is_still_open(store: &Store) {
    let mut command = store.command("import q -");
    let mut import = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::null()));
    let mut input = import.child().stdin.take().unwrap();
    input.write_all(b"{\"payload\": 1}\n{\"payl").unwrap();
    store.wait_for_counts([0, 1, 0, 0]);
    input.write_all(b"oad\": 2}").unwrap();
    drop(input);
    assert!(import.wait(PATIENCE).success());
    assert_eq!(store.column("list q", "payload"), ["1", "2"]);
}

fn the_summary_counts_each_outcome(store: &Store) {
    let rows = r#"{"payload": 1, "id": 7}
        {"payload": 2, "id": "7"}
        {"payload": 3, "id": 7, "replace": true}
        {"payload": 4, "unique": true}"#;
    let summary = store.feed("import q - --json", rows).ok();
    assert_eq!(summary, "{\"created\":2,\"kept\":1,\"replaced\":1}\n");
    assert_eq!(store.column("list q", "payload"), ["3", "4"]);
}

#[test]
fn a_payload_that_is_no_string_is_its_exact_text() {
    let store = Store::sqlite();
    let payloads = ["123456789012345678901234567890", "1.10", r#"{"b": 1e400,"a":[ ]}"#, "null"];
    store.import(payloads.map(|payload| format!(r#"{{"payload": {payload} }}"#)));
    assert_eq!(store.column("list q", "payload"), payloads);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let store = Store::sqlite();
    let times = [
        json!("2031-03-04T07:04:00Z"),
        json!("2031-03-04T15:04:00+08:00"),
        json!(" 2031-03-04 15:04 "),
        json!("2031/3/4 15:04"),
        json!(1_930_374_240),
        json!("1930374240000"),
    ];
    let clean = times.map(|at| format!("{}\n", json!({ "payload": "提醒", "at": at }))).concat();
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{clean}").encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let files = [
        clean.trim_end().into(),
        clean.replace('\n', "\r\n \r\n").into(),
        clean.replace('{', "\u{feff}{").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for file in files {
        std::fs::write(store.path("rows.jsonl"), file).unwrap();
        store.ok("import q rows.jsonl --tz Asia/Shanghai");
    }
    assert_eq!(store.column("list q", "payload"), ["提醒"; 30]);
    assert_eq!(store.column("list q", "due"), ["2031-03-04T07:04:00.000Z"; 30]);
}

#[test]
fn each_mistake_is_named() {
    let store = Store::sqlite();
    let large = json!({ "payload": "x".repeat((1 << 20) + 1) }).to_string();
    for (row, cause) in [
        (r#"{"payload": 1, "prioirty": "low"}"#, "did you mean `priority`"),
        (r#"{"id": "a"}"#, "no `payload`"),
        (r#"{"payload": 1, "id": "a", "id": "b"}"#, "`id` is given twice"),
        (r#"{"payload": 1, "in": "1s", "at": 1930374240}"#, "only one of `in`, `at`"),
        (r#"{"payload": 1, "at": "03/04/2031"}"#, "either way round"),
        (r#"{"payload": 1, "key": ["k"]}"#, "`key`: it must be a string"),
        (r#"{"payload": NaN}"#, "expected value at column 13"),
        (r#"[{"payload": 1}]"#, "an array"),
        ("{\n\"payload\": 1}", "ends inside its object"),
        ("{\"payload\": 1}\r{\"payload\": 2}", "CR alone"),
        ("# plans", "does not start with `{`"),
        (&large, "payload is 1048577 bytes"),
    ] {
        store.feed("import q -", row).fails(1, &["line 1:", cause, "nothing before it"]);
    }
    store.feed("import q -", b"{\"payload\": \"\xcc\xe1\"}").fails(1, &["not UTF-8"]);
    store.run("import q absent.jsonl").fails(1, &["cannot read absent.jsonl"]);
    assert_eq!(store.counts(), [0; 4]);
}

#[test]
fn a_line_with_no_end_is_refused() {
    Store::sqlite().run("import q /dev/zero").fails(1, &["line 1", "over the limit"]);
}
