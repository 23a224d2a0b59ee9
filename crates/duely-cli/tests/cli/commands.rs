//! Each command's everyday use.

use crate::store::{PATIENCE, Store, millis};
use duely::{Bytes, Duely, Job, Listener, Settings};
use duely_testbed::Process;
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

on_each_store! {
    a_job_keeps_every_option_that_it_was_sent_with,
    an_id_is_kept_replaced_moved_and_cancelled,
    jobs_that_match_are_changed_together,
    listings_go_past_one_page,
    settings_are_set_shown_and_unset,
    a_paused_queue_starts_nothing_and_says_so,
    a_sender_waits_for_room,
    schedules_are_added_listed_and_removed,
    a_topic_copies_to_each_bound_queue,
    doctor_fails_on_a_queue_that_nobody_reads,
    watched_counts_follow_the_queue,
}

fn a_job_keeps_every_option_that_it_was_sent_with(store: &Store) {
    let sent = store.json(
        "send|q|你好|--at|2031-01-02 15:04:05|--tz|Asia/Shanghai|--id|a|--key|k|--priority|high\
         |--expires-in|36500d|--header|trace=x=y",
    );
    let due = "2031-01-02T07:04:05.000Z";
    assert_eq!(sent, json!({ "id": "a", "due": due, "outcome": "created" }));
    let job = store.json("get q a");
    let life = millis(&job["expires_at"]) - millis(&job["sent_at"]);
    assert!((life - 36_500 * 86_400_000).abs() <= 1);
    let expected = json!({
        "id": "a", "queue": "q", "state": "scheduled", "payload": "你好", "key": "k",
        "priority": "high", "headers": { "trace": "x=y" }, "due": due, "sent_at": job["sent_at"],
        "expires_at": job["expires_at"], "attempt": 0, "last_error": null,
        "address": job["address"], "idempotency_key": job["idempotency_key"],
    });
    assert_eq!(job, expected);
    assert_eq!(store.ok("why q a"), format!("Not due until {due}.\n"));

    let id = store.feed("send q", b"\xff\x00\n").ok();
    assert_eq!(store.json(&format!("get q {}", id.trim()))["payload_base64"], "/wAK");
}

fn an_id_is_kept_replaced_moved_and_cancelled(store: &Store) {
    assert_eq!(store.ok("send q one --id a --in 1h"), "a\n");
    assert_eq!(store.json("send q two --id a")["outcome"], "kept");
    assert_eq!(store.json("send q -3 --id a --in 2h --replace")["outcome"], "replaced");
    assert_eq!(store.json("reschedule q a --at 1930000000")["due"], "2031-02-27T23:06:40.000Z");
    assert_eq!(store.json("get q a")["payload"], "-3");
    assert_eq!(store.ok("cancel q a"), "cancelled\n");

    let again = store.run("cancel q a");
    again.fails(1, &["no unfinished job \"a\""]);
    assert_eq!(again.stdout, "not_found\n");
    for line in ["get q a", "why q a", "retry q a", "reschedule q a --in 1s"] {
        store.run(line).fails(1, &["queue `q` has no", "job \"a\""]);
    }
    assert_eq!(store.ok("send q same --unique"), store.ok("send q same --unique"));
    assert_eq!(store.counts(), [0, 1, 0, 0]);
}

fn jobs_that_match_are_changed_together(store: &Store) {
    let job = |n: u32| json!({ "payload": n, "key": n % 3, "in": "1h" });
    let dead = |n: u32| json!({ "payload": n, "id": n, "key": n % 3, "state": "dead" });
    store.import((0..9).map(job).chain((0..6).map(dead)));
    assert_eq!(store.ok("cancel q --key 0"), "cancelled 3 jobs\n");
    assert_eq!(store.json("reschedule q --key 1 --in 0"), json!({ "rescheduled": 3 }));
    assert_eq!(store.counts(), [3, 3, 0, 6]);
    assert_eq!(store.ok("retry q 5"), "retried 1 job\n");
    assert_eq!(store.ok("retry q --key 0"), "retried 2 jobs\n");
    assert_eq!(store.ok("cancel q --state ready"), "cancelled 6 jobs\n");
    assert_eq!(store.ok("queue purge q --state dead --key 2"), "purged 1 job\n");
    assert_eq!(store.ok("retry q --all"), "retried 2 jobs\n");
    assert_eq!(store.counts(), [3, 2, 0, 0]);
    assert_eq!(store.ok("queue purge q"), "purged 5 jobs\n");
    assert_eq!(store.counts(), [0; 4]);
}

fn listings_go_past_one_page(store: &Store) {
    let names: Vec<_> = (0..2500).map(|n| format!("{n:04}")).collect();
    store.import(names.iter().map(|name| json!({ "payload": name, "key": name })));
    assert_eq!(store.column("list q", "payload"), names);
    assert_eq!(store.column("list q --limit 1001", "payload"), names[..1001]);
    assert_eq!(store.column("keys q", "key"), names);
    assert_eq!(store.column("keys q --from 2000 --limit 2", "key"), ["2000", "2001"]);
    for line in ["list q", "keys q"] {
        let table = store.run(line);
        assert!(table.stderr.contains("these are the first 100"));
        assert_eq!(table.ok().lines().count(), 101);
    }
}

fn settings_are_set_shown_and_unset(store: &Store) {
    let defaults = store.json("queue show q");
    store.ok("queue set q --key-rate 20/1m --lease 5s");
    let shown = store.json("queue show q");
    assert_eq!(shown["settings"]["key_rate"], "20/1m");
    assert_eq!(shown["sources"]["lease"], "operator");
    assert_eq!(store.json("queue unset q key-rate lease"), defaults);

    let help = store.ok("queue set --help");
    for name in defaults["settings"].as_object().unwrap().keys().filter(|name| *name != "paused") {
        assert!(help.contains(&format!("--{} <", name.replace('_', "-"))), "{name}");
    }
}

fn a_paused_queue_starts_nothing_and_says_so(store: &Store) {
    store.ok("queue pause q");
    store.ok("send q x --id a");
    assert_eq!(store.ok("recv q --timeout 300ms"), "");
    assert_eq!(store.json("why q a")["reason"], "paused");
    assert!(store.ok("stats").ends_with("paused\n"));
    store.ok("queue resume q");
    assert_eq!(store.json("recv q --count 1")["id"], "a");
}

fn a_sender_waits_for_room(store: &Store) {
    store.ok("queue set q --capacity 1");
    store.ok("send q first");
    store.run("send q second").fails(1, &["is full"]);
    let mut sender = Process::spawn(store.command("send q second --wait 9m").stdout(Stdio::null()));
    assert_eq!(store.column("recv q --count 2", "payload"), ["first", "second"]);
    assert!(sender.wait(PATIENCE).success());
}

fn schedules_are_added_listed_and_removed(store: &Store) {
    let added = store.json("schedule|add|q|yearly|--cron|0 6 1 1 *|--tz|Asia/Shanghai");
    assert!(added["next"].as_str().unwrap().ends_with("-12-31T22:00:00.000Z"));
    store.ok("schedule add other often --every 50ms --payload tick --key k");
    assert_eq!(store.column("schedule list", "name"), ["often", "yearly"]);
    assert_eq!(store.column("recv other --count 2", "payload"), ["tick", "tick"]);
    store.ok("schedule remove q yearly");
    store.run("schedule remove q yearly").fails(1, &["no schedule `yearly`"]);
    assert_eq!(store.ok("schedule list q"), "");
}

fn a_topic_copies_to_each_bound_queue(store: &Store) {
    store.run("topic publish orders x").fails(1, &["no queue is bound"]);
    store.ok("topic bind orders a");
    store.ok("topic bind orders b");
    assert_eq!(store.ok("topic list"), "TOPIC   QUEUE\norders  a\norders  b\n");
    assert_eq!(store.ok("topic publish orders both --id 7"), "7\n");
    store.ok("topic unbind orders b");
    store.run("topic unbind orders b").fails(1, &["is not bound"]);
    store.ok("topic publish orders one");
    assert_eq!(store.column("list a", "payload"), ["both", "one"]);
    assert_eq!(store.column("list b", "id"), ["7"]);
}

fn doctor_fails_on_a_queue_that_nobody_reads(store: &Store) {
    assert!(store.column("doctor", "level").iter().all(|level| level != "problem"));
    store.ok("send q x");
    let doctor = store.run("doctor");
    doctor.fails(1, &["found 1 problem"]);
    assert!(doctor.stdout.contains("queue q") && doctor.stdout.contains("Start a worker"));
}

fn watched_counts_follow_the_queue(store: &Store) {
    let mut watch = Process::spawn(store.command("stats q --watch --json").stdout(Stdio::piped()));
    let mut lines = BufReader::new(watch.child().stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().contains(r#""ready":0"#));
    store.ok("send q x");
    assert!(lines.any(|line| line.unwrap().contains(r#""ready":1"#)));
    drop(lines);
    assert!(watch.wait(PATIENCE).success());
}

#[test]
fn the_demo_runs_its_jobs_none_early_and_leaves_nothing() {
    let store = Store::without_file();
    let ran = crate::store::run(store.command("demo").env("TMPDIR", store.path("")), b"").ok();
    let fired: Vec<_> = ran.lines().filter(|line| line.ends_with("ms late")).collect();
    assert_eq!(fired.len(), 5, "{ran}");
    assert!(fired.iter().all(|line| !line.contains('-')), "{ran}");
    assert_eq!(store.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Store::without_file().ok(&format!("completions {shell}")).contains("reschedule"));
    }
}

#[test]
fn a_command_uses_the_store_of_the_config_file_and_needs_no_other_variable_of_it() {
    let store = Store::without_file();
    let write = |file, text| std::fs::write(store.path(file), text).unwrap();
    write("duely.toml", "store = 'sqlite://${TZ}.db'\n[[tokens]]\ntoken = '${UNSET}'");
    store.ok("send q x --id a");
    assert_eq!(store.column("list q --store sqlite://UTC.db", "id"), ["a"]);
    assert!(!store.path("duely.db").exists());

    write("other.toml", "store = 'redis://:${UNSET}@host'");
    store.run("list q --config other.toml").fails(2, &["other.toml, line 1", "UNSET is not set"]);
    write("duely.toml", "[queues.q]");
    store.ok("send q x");
    store.run("why q a").fails(1, &["has no job \"a\"", "keep_done"]);
    assert!(store.path("duely.db").exists());
}

#[test]
fn a_config_file_never_sends_jobs_to_a_store_that_it_did_not_mean() {
    let store = Store::without_file();
    let write = |file, text| std::fs::write(store.path(file), text).unwrap();
    for (text, cause) in [
        ("stor = 'sqlite://a.db'", "unknown key `stor`; did you mean `store`?"),
        ("[queues.q]\nstore = 'sqlite://a.db'", "line 2: `store` must come before"),
        ("[[tokens]]\nstore = 'sqlite://a.db'", "line 2: `store` must come before"),
    ] {
        write("duely.toml", text);
        store.run("send q x").fails(2, &[cause]);
    }
    std::fs::create_dir(store.path("etc")).unwrap();
    write("etc/duely.toml", "store = 'sqlite://a.db'");
    store.ok("send q x --id a --config etc/duely.toml");
    assert_eq!(store.column("list q --store sqlite://etc/a.db", "id"), ["a"]);
    assert!(!store.path("duely.db").exists());
}

#[test]
fn a_command_that_adds_nothing_creates_no_store_file() {
    let store = Store::without_file();
    let missing = format!("no store file at {}", store.path("duely.db").display());
    let lines = "stats, stats q --watch, why q a, get q a, list q, export q, keys q, workers, \
        doctor, queue show q, schedule list, topic list, cancel q a, retry q --all, \
        reschedule q a --in 0, queue purge q, queue unset q rate, queue resume q, \
        schedule remove q s, topic unbind t q";
    for line in lines.split(", ") {
        store.run(line).fails(1, &[&missing]);
    }
    store.run("stats --store SQLITE://a/b.db?namespace=n").fails(1, &["no store file", "a/b.db;"]);
    assert_eq!(store.path("").read_dir().unwrap().count(), 0);

    let lines = "send q x, import q -, recv q --timeout 1ms, queue set q --attempts 1, \
        queue pause q, schedule add q s --every 1h, topic bind t q";
    for line in lines.split(", ") {
        let store = Store::without_file();
        store.ok(line);
        store.ok("stats");
    }
}

#[tokio::test]
async fn unset_names_who_declared_a_value_that_stays() {
    let store = Store::sqlite();
    let duely = Duely::connect(format!("sqlite://{}", store.path("duely.db").display())).await;
    let listener = Listener::new("q", |_: Job<Bytes>| async {}).attempts(3);
    let queue = listener.queue::<String>(&duely.unwrap());
    queue.send("x").await.unwrap();
    queue.declare(Settings::new().key_rate("2/1s").setting("paused", true)).await.unwrap();
    for (name, parts) in [
        ("attempts", ["stays 3", "listener", "duely queue set q --attempts"]),
        ("key-rate", ["stays 2/1s", "config file", "duely queue set q --key-rate"]),
        ("paused", ["stays true", "config file", "duely queue resume q"]),
    ] {
        let ran = store.run(&format!("queue unset q {name}"));
        ran.fails(1, &parts);
        assert_eq!(ran.stdout, "");
    }
    store.run("queue unset q lease").fails(0, &["`lease` was not set", "default, 30s"]);

    store.ok("queue set q --lease 5s --attempts 9");
    store.run("queue unset q lease key-rate").fails(1, &["`key_rate` stays"]);
    let settings = &store.json("queue unset q attempts")["settings"];
    assert_eq!([&settings["lease"], &settings["attempts"]], ["30s", "3"]);
}

#[test]
fn each_setting_has_a_flag_that_the_help_explains() {
    let store = Store::sqlite();
    let help = store.ok("queue set --help").split_whitespace().collect::<Vec<_>>().join(" ");
    for setting in duely_syntax::settings::OPTIONS {
        let flag = format!("--{}", setting.name.replace('_', "-"));
        let entry = format!("{flag} <{}> {}", setting.kind.placeholder(), setting.help());
        assert!(help.contains(&entry), "{help}");
        let shown = store.json(&format!("queue set q {flag} {}", setting.example));
        assert_eq!(shown["settings"][setting.name], setting.example);
    }
}
