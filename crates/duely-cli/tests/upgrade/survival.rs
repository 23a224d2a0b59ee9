//! All that a released store knew, today's build knows too.

use crate::binary::{Binary, printed_by};
use crate::server::Server;
use crate::store::{Store, rows};
use crate::time_travel::{HOUR, Traveller, sorted};
use duely_testbed::{Endpoint, Response, wait_until};
use serde_json::{Value, json};

on_stores!([sqlite, redis, cluster]: [
    jobs_in_every_state_survive,
    limits_remember_what_has_run,
    schedules_and_topics_survive,
    each_layer_of_settings_survives,
]);

/// Upgrades the store, and checks that each command still shows all that it showed before.
#[track_caller]
fn upgrade_and_compare(store: &Store, lines: &[&str]) {
    let before: Vec<_> = lines.iter().map(|line| store.released.rows(line)).collect();
    store.upgrade();
    for (line, old_rows) in lines.iter().zip(before) {
        let new_rows = store.current.rows(line);
        assert!(!old_rows.is_empty(), "{line}");
        assert_eq!(new_rows.len(), old_rows.len(), "{line}");
        for (new, old) in new_rows.iter().zip(&old_rows) {
            // `at` is the time of the look itself.
            for (field, value) in old.as_object().unwrap().iter().filter(|it| it.0 != "at") {
                assert!(covers(&new[field], value), "`{field}` of `{line}`: {old} is now {new}");
            }
        }
    }
}

/// Whether they are equal, but for fields that only `new` has.
fn covers(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            old.iter().all(|(field, old)| covers(&new[field], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
        }
        _ => new == old,
    }
}

/// Sends a job, claims it and settles it.
async fn run(server: &Server, queue: &str, options: &str, payload: &str, verdict: Value) {
    server.ok(&format!("POST /queues/{queue}/jobs?{options}"), payload).await;
    let job = server.claim(queue, 1).await.remove(0);
    assert_eq!(job["payload"], payload);
    assert_eq!(server.settle(&job, verdict).await, "ok");
}

fn done() -> Value {
    json!({"outcome": "done"})
}

async fn jobs_in_every_state_survive(store: &Store) {
    let Store { released, current, .. } = store;
    let large = "large".repeat(1000);
    released.ok("queue set q --keep-done 6h --dedupe-for 12h");
    let mut server = Server::start(released);
    let wait = |outcome, time| json!({"outcome": outcome, "in": time, "error": "not yet"});
    run(&server, "q", "id=done", "done", done()).await;
    run(&server, "q", "id=dead", "dead", json!({"outcome": "dead", "error": "never"})).await;
    run(&server, "q", "key=a", "snoozed", wait("snooze", "1h")).await;
    run(&server, "q", "key=b", "retrying", wait("retry", "2h")).await;
    run(&server, "q", "key=c", "held", wait("hold", "3h")).await;
    server.running.stop();
    released.ok("send q after-snoozed --key a");
    released.ok("send q after-retrying --key b");
    released.ok("send q after-held --key c --priority high");
    released.ok("send q low --priority low");
    released.ok("send q high --priority high --header trace=abc");
    released.ok("send q delayed --in 4h");
    released.ok("send q expiring --in 4h --expires-in 1h");
    released.ok(&format!("send q {large} --unique --in 5h"));

    let looks = ["list q", "list q --state done", "list q --key c", "keys q", "stats q"];
    upgrade_and_compare(store, &looks);
    for job in current.rows("list q") {
        assert_eq!(current.json(&format!("get q {}", job["id"].as_str().unwrap())), job);
    }
    assert_eq!(current.json("send q again --id done")["outcome"], "kept");
    assert_eq!(current.json(&format!("send q {large} --unique"))["outcome"], "kept");

    let later = Traveller::connect(store).await;
    let hour_by_hour: [&[&str]; 6] = [
        &["high", "after-snoozed", "low"],
        &["snoozed"],
        &["retrying", "after-retrying"],
        &["held", "after-held"],
        &["delayed"],
        &[&large],
    ];
    for payloads in hour_by_hour {
        assert_eq!(later.drain("q").await, payloads);
        later.clock.advance(HOUR);
    }
    let queue = later.queue("q");
    assert_eq!(queue.stats().await.unwrap().dead, 2);
    assert_eq!(queue.get("done").await.unwrap(), None);
    assert_eq!(queue.send("again").id("done").await.unwrap().outcome, duely::Outcome::Kept);
    later.clock.advance(HOUR * 6);
    assert_eq!(queue.send("again").id("done").await.unwrap().outcome, duely::Outcome::Created);
}

async fn limits_remember_what_has_run(store: &Store) {
    let Store { released, current, .. } = store;
    released.ok("queue set rate --rate 2/1h");
    released.ok("queue set key-rate --key-rate 2/1h");
    released.ok("queue set key-gap --key-gap 1h");
    let mut server = Server::start(released);
    for _ in 0..2 {
        run(&server, "rate", "", "spent", done()).await;
    }
    for key in ["key=idle", "key=busy"] {
        run(&server, "key-rate", key, "spent", done()).await;
        run(&server, "key-rate", key, "spent", done()).await;
        run(&server, "key-gap", key, "spent", done()).await;
    }
    server.running.stop();
    let queues = ["rate", "key-rate", "key-gap"];
    for queue in queues {
        released.ok(&format!("send {queue} busy --key busy"));
    }

    upgrade_and_compare(store, &["stats rate", "keys key-rate", "keys key-gap"]);
    let later = Traveller::connect(store).await;
    for queue in queues {
        current.ok(&format!("send {queue} idle --key idle"));
    }
    later.clock.advance(HOUR / 2);
    for queue in queues {
        assert_eq!(later.drain(queue).await, [""; 0], "{queue}");
    }
    later.clock.advance(HOUR);
    for queue in queues {
        assert_eq!(sorted(later.drain(queue).await), ["busy", "idle"], "{queue}");
    }
}

async fn schedules_and_topics_survive(store: &Store) {
    let Store { released, current, .. } = store;
    released.ok("schedule add q hourly --every 1h --payload tick --key clock");
    let mut cron = released.command("schedule add reports weekly --tz Europe/Paris --cron");
    printed_by(cron.arg("0 6 * * MON"));
    released.ok("topic bind news q");
    released.ok("topic bind news archive");

    upgrade_and_compare(store, &["schedule list", "topic list"]);
    // A program that adds its schedules at each start must not move their cursors.
    let schedules = current.rows("schedule list");
    current.ok("schedule add q hourly --every 1h --payload tick --key clock");
    let mut cron = current.command("schedule add reports weekly --tz Europe/Paris --cron");
    printed_by(cron.arg("0 6 * * MON"));
    assert_eq!(current.rows("schedule list"), schedules);
    current.ok("topic publish news extra");

    let later = Traveller::connect(store).await;
    assert_eq!(later.drain("archive").await, ["extra"]);
    assert_eq!(later.drain("q").await, ["extra"]);
    for _ in 0..2 {
        later.clock.advance(HOUR);
        assert_eq!(later.drain("q").await, ["tick"]);
    }
    later.clock.advance(HOUR * 24 * 8);
    assert_eq!(later.drain("reports").await, [""]);
}

async fn each_layer_of_settings_survives(store: &Store) {
    let Store { released, current, .. } = store;
    // A robot's listener declares its vendor's `key_rate`.
    let robot = Endpoint::start(|_| Response::new(200, ""));
    let config = format!(
        "[queues.q]\nattempts = 7\ndelay = '2h'\ndeliver = {{ kind = 'wecom', url = '{}' }}",
        robot.url("/robot")
    );
    released.write("duely.toml", &config);
    let mut server = Server::start(released);
    wait_until("the listener has started", || {
        setting(released, "key_rate") == "20/1m from listener"
    });
    server.running.stop();
    released.write("duely.toml", "");
    released.ok("queue set q --attempts 3 --key-rate 5/1m --capacity 1");
    released.ok("queue pause q");

    assert_eq!(setting(current, "attempts"), "3 from operator");
    assert_eq!(setting(current, "delay"), "2h from declared");
    current.ok("send q delayed");
    assert_eq!(current.counts("q"), [1, 0, 0, 0]);
    let later = Traveller::connect(store).await;
    let refusal = later.queue("q").send("too many").await.unwrap_err();
    assert_eq!(refusal.kind(), duely::ErrorKind::Full);
    later.clock.advance(HOUR * 3);
    assert_eq!(later.drain("q").await, [""; 0]);

    current.ok("queue resume q");
    current.ok("queue unset q attempts key_rate");
    assert_eq!(setting(current, "attempts"), "7 from declared");
    assert_eq!(setting(current, "key_rate"), "20/1m from listener");
    assert_eq!(later.drain("q").await, ["delayed"]);
}

/// A setting of queue `q`, and who chose it.
fn setting(binary: &Binary, name: &str) -> String {
    let shown = binary.json("queue show q");
    let text = |table: &str| shown[table][name].as_str().unwrap();
    format!("{} from {}", text("settings"), text("sources"))
}

#[test]
fn a_migrated_file_has_the_schema_of_a_new_one() {
    let migrated = Store::sqlite();
    migrated.released.ok("send q hello");
    migrated.upgrade();
    let new = Store::sqlite();
    new.current.ok("send q hello");

    let queries = [
        "SELECT * FROM pragma_user_version, pragma_application_id, pragma_journal_mode",
        "SELECT * FROM pragma_table_list",
        "SELECT t.name, c.* FROM sqlite_schema t, pragma_table_xinfo(t.name) c",
        "SELECT t.name, i.name, i.[unique] FROM sqlite_schema t, pragma_index_list(t.name) i",
        "SELECT i.name, c.* FROM sqlite_schema i, pragma_index_xinfo(i.name) c",
        // Only its text gives the condition of a partial index.
        "SELECT type, name, sql FROM sqlite_schema WHERE type != 'table'",
    ];
    for query in queries {
        assert_eq!(rows(&migrated.database(), query), rows(&new.database(), query), "{query}");
    }
}
