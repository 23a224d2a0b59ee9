//! Released processes that are still connected when today's build migrates their store.

use crate::binary::{WAIT_FOR_GO, millis};
use crate::server::Server;
use crate::store::Store;
use crate::time_travel::{HOUR, Traveller, sorted};
use duely_testbed::wait_until;
use serde_json::{Value, json};
use std::collections::BTreeMap;

on_stores!([sqlite, redis, cluster]: [
    a_released_worker_changes_nothing_and_its_jobs_run_again,
    a_released_server_changes_nothing,
    a_released_server_cannot_lose_a_job_in_a_new_queue,
    the_tokens_of_a_released_server_are_settled_through_a_new_one,
    a_released_binary_that_starts_later_says_to_upgrade,
]);

async fn a_released_worker_changes_nothing_and_its_jobs_run_again(store: &Store) {
    let Store { released, current, .. } = store;
    released.ok("queue set q --lease 1h");
    released.import("q", ["plain 1", "plain 2"].map(|payload| json!({"payload": payload})));
    released.import("q", (1..=3).map(|n| json!({"payload": format!("lane {n}"), "key": "lane"})));
    released.ok("send q replaced --id replaced");
    released.ok("send q cancelled --id cancelled");
    let mut worker = released.work("q --concurrency 8", WAIT_FOR_GO);
    wait_until("all but the lane's followers run", || released.lines("started").len() == 5);

    // Or it would hear of the cancellation, and settle that job before the upgrade.
    store.freeze(&mut worker.process);
    released.ok("send q successor --id replaced --replace");
    assert_eq!(released.ok("cancel q cancelled").trim(), "was_running");
    current.ok("send q new");
    let migrated = store.contents();

    worker.process.signal("CONT");
    released.write("go", "");
    worker.wait_for_log("the store failed");
    worker.stop();
    store.assert_holds(&migrated, "after the released worker has tried to settle and claim");
    assert!(!released.lines("started").contains(&"new".into()));

    let later = Traveller::connect(store).await;
    assert_eq!(later.drain("q").await, ["new"], "the released worker's leases still hold");
    later.clock.advance(HOUR);
    let ran = later.drain("q").await;
    let (lane, others): (Vec<_>, Vec<_>) = ran.into_iter().partition(|it| it.starts_with("lane"));
    assert_eq!(lane, ["lane 1", "lane 2", "lane 3"]);
    assert_eq!(sorted(others), ["plain 1", "plain 2", "successor"]);
    assert_eq!(current.counts("q"), [0; 4]);
}

async fn a_released_server_changes_nothing(store: &Store) {
    let Store { released, current, .. } = store;
    released.ok("queue set q --lease 1h");
    released.ok("topic bind news q");
    released.ok("schedule add ticks often --every 200ms");
    released.ok("send q running");
    let mut server = Server::start(released);
    let job = server.claim("q", 1).await.remove(0);
    released.ok("send q waiting --id waiting");
    wait_until("the released server ticks", || released.counts("ticks")[1] >= 2);

    store.upgrade();
    let migrated = store.contents();
    server.refusals(&job).await;
    server.running.wait_for_log("cannot make a schedule's job");
    server.running.stop();
    store.assert_holds(&migrated, "after the released server has tried everything");

    // The cursor is just past the last tick that made a job, and a new server goes on from there.
    let dues = || -> Vec<i64> {
        current.rows("list ticks").iter().map(|job| millis(&job["due"])).collect()
    };
    let before = dues();
    let cursor = millis(&current.json("schedule list")["next"]);
    assert!(before.iter().all(|due| *due < cursor && (cursor - due) % 200 == 0), "{before:?}");
    let _server = Server::start(current);
    wait_until("the new server ticks", || dues().len() > before.len());
    assert_eq!(dues()[..=before.len()], [&before[..], &[cursor]].concat());
}

/// A queue that does not exist yet has nothing in it to stop a released process.
async fn a_released_server_cannot_lose_a_job_in_a_new_queue(store: &Store) {
    let mut server = Server::start(&store.released);
    server.ok("POST /queues/q/jobs", "old").await;
    store.upgrade();

    let (sent, _) = server.ask("POST /queues/fresh/jobs?key=lane", "sent").await;
    let schedule = json!({"every": "1h", "payload": "tick"});
    let (scheduled, _) = server.ask("PUT /schedules/fresh/hourly", schedule).await;
    server.running.stop();

    let answers = [("sent", sent), ("tick", scheduled)];
    let accepted: Vec<_> = answers.iter().filter(|it| it.1 < 300).map(|it| it.0).collect();
    let later = Traveller::connect(store).await;
    later.clock.advance(HOUR);
    assert_eq!(later.drain("fresh").await, accepted);
}

async fn the_tokens_of_a_released_server_are_settled_through_a_new_one(store: &Store) {
    let Store { released, current, .. } = store;
    released.ok("queue set q --lease 1h");
    let plain = ["settled", "done", "retried", "released", "renewed", "dead", "dropped", "lapsed"];
    released.import("q", plain.map(|payload| json!({"payload": payload})));
    released.import("q", ["replaced", "cancelled"].map(|id| json!({"payload": id, "id": id})));
    released.import("q", ["head", "next"].map(|payload| json!({"payload": payload, "key": "k"})));
    let old = Server::start(released);
    let by_payload = |job: Value| (job["payload"].as_str().unwrap().to_owned(), job);
    let jobs: BTreeMap<_, _> = old.claim("q", 11).await.into_iter().map(by_payload).collect();
    let id = |payload: &str| jobs[payload]["id"].as_str().unwrap();
    assert_eq!(old.settle(&jobs["settled"], json!({"outcome": "done"})).await, "ok");
    released.ok("send q successor --id replaced --replace");
    released.ok("cancel q cancelled");

    let mut new = Server::start(current);
    // A plain job is found by its id alone, even while it runs.
    assert_eq!(current.json(&format!("get q {}", id("done")))["state"], "running");
    assert_eq!(current.ok(&format!("cancel q {}", id("dropped"))).trim(), "was_running");
    let verdicts = [
        ("settled", json!({"outcome": "done"}), "stale"),
        ("done", json!({"outcome": "done"}), "ok"),
        ("done", json!({"outcome": "done"}), "stale"),
        ("retried", json!({"outcome": "retry", "error": "not yet", "in": "3h"}), "ok"),
        ("released", json!({"outcome": "release"}), "ok"),
        ("renewed", json!({"outcome": "renew"}), "ok"),
        ("renewed", json!({"outcome": "done"}), "ok"),
        ("dead", json!({"outcome": "dead", "error": "never"}), "ok"),
        ("dropped", json!({"outcome": "renew"}), "cancelled"),
        ("cancelled", json!({"outcome": "renew"}), "cancelled"),
        ("cancelled", json!({"outcome": "retry", "error": "stopped"}), "ok"),
        ("replaced", json!({"outcome": "done"}), "ok"),
        ("head", json!({"outcome": "done"}), "ok"),
    ];
    for (payload, verdict, result) in verdicts {
        assert_eq!(
            new.settle(&jobs[payload], verdict.clone()).await,
            result,
            "{payload} {verdict}"
        );
    }
    new.running.stop();

    let later = Traveller::connect(store).await;
    assert_eq!(sorted(later.drain("q").await), ["next", "released", "successor"]);
    later.clock.advance(HOUR);
    // A receiver must know its second attempt for a repeat of the first.
    let lapsed = later.queue("q").get(id("lapsed")).await.unwrap().unwrap();
    assert_eq!(lapsed.idempotency_key, jobs["lapsed"]["idempotency_key"]);
    assert_eq!(later.drain("q").await, ["lapsed"]);
    later.clock.advance(HOUR * 2);
    assert_eq!(later.drain("q").await, ["retried"]);
    assert_eq!(current.counts("q"), [0, 0, 0, 1]);
}

async fn a_released_binary_that_starts_later_says_to_upgrade(store: &Store) {
    store.released.ok("send q hello");
    store.upgrade();
    let migrated = store.contents();
    let lines = [
        "send q more",
        "send fresh more",
        "recv q",
        "work q -- true",
        "serve --listen 127.0.0.1:0",
        "stats",
        "topic bind news q",
    ];
    for line in lines {
        store.released.says_to_upgrade(line);
    }
    store.assert_holds(&migrated, "after the released commands");
}
