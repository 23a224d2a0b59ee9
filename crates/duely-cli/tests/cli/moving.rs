//! Jobs move between stores, and in from a hand-made Redis queue.

use crate::store::Store;
use duely_testbed::Redis;
use redis::cmd;
use serde_json::{Value, json};

on_each_store! {
    a_sorted_set_is_copied_once_with_its_times,
    a_list_is_copied_once_in_order,
    a_second_copy_sends_no_finished_job_again,
    a_member_with_a_new_score_is_a_new_job_only_after_its_first,
}

#[test]
fn jobs_arrive_whole_and_only_once_in_each_kind_of_store() {
    let from = Store::sqlite();
    from.ok("queue set q --attempts 2 --backoff 1h --keep-done 1h");
    from.import([
        json!({ "id": "dead", "payload": "1", "attempt": 1, "last_error": "at first" }),
        json!({ "payload": "1", "key": "k", "priority": "low", "headers": { "a": "b" } }),
        json!({ "payload": "0" }),
    ]);
    let mut worker = from.work("", "echo 坏了 >&2; exit $(cat)");
    from.wait_for_counts([1, 0, 0, 1]);
    worker.kill();
    from.import([
        json!({ "id": "dead", "payload": "an id that is used again" }),
        json!({ "payload_base64": "/wAK", "in": "1d", "expires_in": "2d" }),
        json!({ "payload": "behind", "key": "k" }),
    ]);
    let exported = from.ok("export q");
    assert_eq!(exported.lines().count(), 6);

    for to in [Store::redis(), Store::postgres(), Store::sqlite()] {
        to.ok("queue set q --keep-done 1h");
        let import = || to.feed("import q -", &exported).ok();
        assert_eq!(import(), "6 jobs: 6 created, 0 kept, 0 replaced\n");
        assert_eq!(import(), "6 jobs: 0 created, 6 kept, 0 replaced\n");
        assert_eq!(without_addresses(&to.ok("export q")), without_addresses(&exported));
        assert_eq!(to.rows("keys q"), from.rows("keys q"));
    }
    assert_eq!(from.feed("import q -", &exported).ok(), "6 jobs: 0 created, 6 kept, 0 replaced\n");
}

/// An address names a record in one store.
fn without_addresses(export: &str) -> Vec<Value> {
    let read = |line| {
        let mut job: Value = serde_json::from_str(line).unwrap();
        job["address"].take();
        job
    };
    export.lines().map(read).collect()
}

#[test]
fn a_moved_queue_remembers_its_ids_and_limits_and_each_jobs_idempotency_key() {
    let from = Store::redis();
    let to = Store::sqlite();
    for store in [&from, &to] {
        store.ok("queue set q --dedupe-for 1h --key-rate 1/1h");
    }
    from.ok("send q a --id paid --key spent");
    from.ok("recv q --count 1");
    from.ok("send q b --id waits --key fresh");
    let summary = to.feed("import q -", from.ok("export q")).ok();
    assert_eq!(summary, "1 job: 1 created, 0 kept, 0 replaced\n");

    assert_eq!(to.json("send q a --id paid")["outcome"], "kept");
    to.ok("send q c --id limited --key spent");
    assert_eq!(to.json("why q limited")["reason"], "throttled");
    let key = &from.json("get q waits")["idempotency_key"];
    assert_eq!(&to.json("recv q --count 1")["idempotency_key"], key);
}

#[test]
fn a_running_job_arrives_ready_with_its_attempt_unspent() {
    let from = Store::redis();
    let to = Store::sqlite();
    from.ok("send q x");
    let _worker = from.work("", "sleep 600");
    from.wait_for_counts([0, 0, 1, 0]);
    to.feed("import q -", from.ok("export q")).ok();
    assert_eq!(to.json("recv q --count 1")["attempt"], 1);
}

fn copy(old: &Redis, key: &str) -> String {
    format!("import q --from-redis {} --redis-key {key}", old.url())
}

fn a_sorted_set_is_copied_once_with_its_times(store: &Store) {
    let old = Redis::start();
    let mut members: Vec<_> = (0..1200).map(|n| (1.6e9 + f64::from(n), n.to_string())).collect();
    members.extend([(1_930_374_240.5, "seconds".into()), (1_930_374_241_250.0, "毫秒".into())]);
    cmd("ZADD").arg("plans").arg(&members).exec(&mut old.connection()).unwrap();
    assert_eq!(store.json(&copy(&old, "plans"))["created"], 1202);
    assert_eq!(store.json(&copy(&old, "plans"))["created"], 0);
    let payloads: Vec<_> = members.into_iter().map(|(_, member)| member).collect();
    assert_eq!(store.column("list q", "payload"), payloads);
    let due = store.column("list q --state scheduled", "due");
    assert_eq!(due, ["2031-03-04T07:04:00.500Z", "2031-03-04T07:04:01.250Z"]);
    assert_eq!(cmd("ZCARD").arg("plans").query(&mut old.connection()), Ok(1202));
}

fn a_list_is_copied_once_in_order(store: &Store) {
    let old = Redis::start();
    let items: Vec<_> = (0..1200).map(|n| (n % 700).to_string()).collect();
    cmd("RPUSH").arg("right").arg(&items).exec(&mut old.connection()).unwrap();
    cmd("LPUSH").arg("left").arg(&items).exec(&mut old.connection()).unwrap();
    store.ok(&copy(&old, "right"));
    store.ok(&(copy(&old, "left") + " --reverse"));
    assert_eq!(store.column("list q", "payload"), [&items[..], &items].concat());

    cmd("LPUSH").arg("right").arg(b"\xff").exec(&mut old.connection()).unwrap();
    assert_eq!(store.ok(&copy(&old, "right")), "1201 jobs: 1 created, 1200 kept, 0 replaced\n");
    assert_eq!(store.rows("list q")[2400]["payload_base64"], "/w==");
    assert_eq!(cmd("LLEN").arg("right").query(&mut old.connection()), Ok(1201));
}

fn a_second_copy_sends_no_finished_job_again(store: &Store) {
    let old = Redis::start();
    let add = |member: &str| {
        let mut keys = redis::pipe();
        keys.zadd("set", member, 1_600_000_000).rpush("list", member);
        keys.exec(&mut old.connection()).unwrap();
    };
    let copy_both = || ["set", "list"].map(|key| store.json(&copy(&old, key))["created"].take());
    add("a");
    add("b");
    assert_eq!(copy_both(), [2, 2]);
    assert_eq!(store.rows("recv q --count 3").len(), 3);
    store.ok("cancel q --all");
    assert_eq!(copy_both(), [0, 0]);
    assert_eq!(store.counts(), [0; 4]);

    add("c");
    assert_eq!(copy_both(), [1, 1]);
    assert_eq!(store.column("list q", "payload"), ["c", "c"]);
}

fn a_member_with_a_new_score_is_a_new_job_only_after_its_first(store: &Store) {
    let old = Redis::start();
    let copy_with_score = |score: u64| {
        cmd("ZADD").arg("plans").arg(score).arg("ana").exec(&mut old.connection()).unwrap();
        store.json(&copy(&old, "plans"))["created"].take()
    };
    assert_eq!(copy_with_score(1_600_000_000), 1);
    assert_eq!(copy_with_score(1_600_000_001), 0);
    assert_eq!(store.column("recv q --count 1", "payload"), ["ana"]);
    assert_eq!(copy_with_score(1_930_374_240), 1);
    assert_eq!(store.column("list q", "due"), ["2031-03-04T07:04:00.000Z"]);
}

#[test]
fn redissons_elements_arrive_without_their_frames() {
    let store = Store::sqlite();
    let old = Redis::start();
    let key = "redisson_delay_queue_timeout:{orders}";
    // Redis itself packs the members, in the layouts that Redisson asks it for.
    let script = "
        redis.call('zadd', KEYS[1], 1930374241001, struct.pack('Bc0Lc0', 8, 'random-1', 3, '订'))
        redis.call('zadd', KEYS[1], 1930374241002, struct.pack('Bc0Lc0', 8, 'random-2', 3, '订'))
        redis.call('zadd', KEYS[1], 1930374241003, struct.pack('dLc0', 5220409939115, 3, 'old'))";
    cmd("EVAL").arg(script).arg(1).arg(key).exec(&mut old.connection()).unwrap();
    store.ok(&copy(&old, key));
    assert_eq!(store.column("list q", "payload"), ["订", "订", "old"]);
    assert_eq!(store.column("list q", "due")[0], "2031-03-04T07:04:01.001Z");

    store.run(&copy(&old, "redisson_delay_queue:{orders}")).fails(2, &["run early", key]);
    cmd("ZADD").arg(key).arg(1_930_374_241).arg("bare").exec(&mut old.connection()).unwrap();
    store.run(&copy(&old, key)).fails(1, &["`bare` is not framed"]);
    assert_eq!(store.counts(), [3, 0, 0, 0]);
}

#[test]
fn a_key_that_is_no_queue_is_refused() {
    let store = Store::sqlite();
    let old = Redis::start();
    let mut keys = redis::pipe();
    keys.set("text", 1).zadd("ranks", "ana", 30).exec(&mut old.connection()).unwrap();
    store.run(&copy(&old, "absent")).fails(1, &["has no key \"absent\""]);
    store.run(&(copy(&old, "ranks") + " --reverse")).fails(2, &["for a list"]);
    store.run(&copy(&old, "text")).fails(1, &["holds a string"]);
    store.run(&copy(&old, "ranks")).fails(1, &["the score of `ana`", "invalid time `30`"]);
    assert_eq!(store.counts(), [0; 4]);
}
