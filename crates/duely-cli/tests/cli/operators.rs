//! An operator's command reaches the jobs that it names, and no others, beside a live worker.

use crate::store::Store;
use serde_json::json;

on_each_store! {
    no_job_of_a_key_starts_while_it_is_being_cancelled,
    cancelling_what_is_scheduled_spares_the_job_that_it_would_replace,
    retrying_all_revives_the_last_word_of_each_id,
    the_table_gives_each_record_a_name_that_reaches_it,
    jobs_that_are_moved_together_keep_their_order,
}

fn no_job_of_a_key_starts_while_it_is_being_cancelled(store: &Store) {
    store.ok("queue set q --backoff 30m");
    store.import((0..5000).map(|n| json!({ "payload": n, "key": "k" })));
    let _worker = store.work("", r#"n=$(cat); echo "$n" >> ran; [ "$n" != 0 ]"#);
    store.wait_for_counts([1, 4999, 0, 0]);

    assert_eq!(store.ok("cancel q --key k"), "cancelled 5000 jobs\n");
    store.ok("send q afterwards --key k");
    store.wait_for_counts([0; 4]);
    assert_eq!(store.lines("ran"), ["0", "afterwards"]);
}

fn cancelling_what_is_scheduled_spares_the_job_that_it_would_replace(store: &Store) {
    store.ok("queue set q --keep-done 1h");
    store.ok("send q old --id x");
    let _worker = store.work("", "until [ -e gate ]; do sleep 0.05; done; echo $(cat) >> finished");
    store.wait_for_counts([0, 0, 1, 0]);
    store.ok("send q new --id x --replace --in 1h");
    assert_eq!(store.ok("cancel q --state scheduled"), "cancelled 1 job\n");

    store.ok("send q newer --id x --replace --in 1h");
    let [successor] = &names(store, "list q --state scheduled")[..] else { panic!("one row") };
    assert_eq!(store.json(&format!("get q {successor}"))["payload"], "newer");
    assert_eq!(store.ok(&format!("cancel q {successor}")), "cancelled\n");

    store.touch("gate");
    store.wait_for_counts([0; 4]);
    assert_eq!(store.lines("finished"), ["old"]);
    assert_eq!(store.column("list q --state done", "payload"), ["old"]);
}

/// Runs each job to its end, which is a death unless its payload is `fine`.
fn run_in_turn(store: &Store, ids_and_payloads: &[(&str, &str)]) {
    store.ok("queue set q --attempts 1 --dedupe-for 1h");
    let mut worker = store.work("", r#"[ "$(cat)" = fine ]"#);
    let mut dead = 0;
    for (id, payload) in ids_and_payloads {
        store.ok(&format!("send q {payload} --id {id}"));
        dead += u64::from(*payload != "fine");
        store.wait_for_counts([0, 0, 0, dead]);
    }
    worker.kill();
}

fn retrying_all_revives_the_last_word_of_each_id(store: &Store) {
    run_in_turn(store, &[("a", "price=10"), ("a", "price=12"), ("b", "price=1"), ("b", "fine")]);
    assert_eq!(store.ok("retry q --all"), "retried 1 job\n");
    assert_eq!(store.column("list q --state ready", "payload"), ["price=12"]);
    assert_eq!(store.column("list q --state dead", "payload"), ["price=10", "price=1"]);
    store.run("retry q b").fails(1, &["stays dead", "has succeeded"]);
}

/// The first cell of each row of a table.
fn names(store: &Store, line: &str) -> Vec<String> {
    let table = store.ok(line);
    table.lines().skip(1).map(|row| row.split(' ').next().unwrap().into()).collect()
}

fn the_table_gives_each_record_a_name_that_reaches_it(store: &Store) {
    run_in_turn(store, &[("a", "price=10"), ("a", "price=12"), ("b", "price=1")]);
    let addresses = store.column("list q", "address");
    let older = &addresses[0];
    assert_eq!(names(store, "list q"), [older, &addresses[1], "b"]);
    assert_eq!(names(store, "list q --limit 1"), addresses[..1]);

    let shown = store.ok(&format!("get q {older}"));
    assert!(shown.contains(older) && shown.contains("price=10"), "{shown}");
    assert_eq!(store.json(&format!("why q {older}"))["reason"], "dead");
    store.ok(&format!("retry q {older}"));
    store.ok(&format!("reschedule q {older} --in 1h"));
    assert_eq!(store.column("list q --state scheduled", "payload"), ["price=10"]);
    store.run(&format!("send q x --id {older}")).fails(2, &["address"]);
}

fn jobs_that_are_moved_together_keep_their_order(store: &Store) {
    for (step, wait) in [("step2", "2h"), ("step1", "1h"), ("step3", "3h")] {
        store.ok(&format!("send q {step} --key k --in {wait}"));
    }
    let _worker = store.work("--concurrency 3", "echo $(cat) >> ran");
    assert_eq!(store.ok("reschedule q --all --in 0"), "rescheduled 3 jobs\n");
    assert_eq!(store.wait_for_lines("ran", 3), ["step1", "step2", "step3"]);
}
