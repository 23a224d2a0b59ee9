//! Today's build on a store that a later release has written to.

use crate::binary::WAIT_FOR_GO;
use crate::server::Server;
use crate::store::{FORMAT_KEY, Store, key_of};
use duely::{Duely, Job, JobState, Listener, Settings, Settle};
use duely_testbed::wait_until;
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};

on_stores!([sqlite, redis, cluster]: [
    a_connected_worker_stops_at_a_later_format,
    a_connected_server_stops_at_a_later_format,
    what_it_does_not_know_is_never_rewritten,
]);

/// Marks the store as a migration to this format would.
fn set_format(store: &Store, format: u32) {
    if store.is_sqlite() {
        return store.database().pragma_update(None, "user_version", format).unwrap();
    }
    store.server_of(FORMAT_KEY).run::<()>("SET", (FORMAT_KEY, format));
    // Only on a Cluster can a queue's script not see the namespace's key.
    if store.url.starts_with("redis+cluster") {
        for key in store.keys().iter().filter(|key| key.ends_with(":meta")) {
            store.server_of(key).run::<()>("HSET", (key, "counters", format!("format {format}")));
        }
    }
}

async fn a_connected_worker_stops_at_a_later_format(store: &Store) {
    let current = &store.current;
    current.ok("queue set q --lease 1h");
    current.import("q", (0..50).map(|n| json!({"payload": n})));
    let mut worker = current.work("q", WAIT_FOR_GO);
    wait_until("the first job runs", || current.lines("started").len() == 1);

    set_format(store, 3);
    let migrated = store.contents();
    current.write("go", "");
    worker.wait_for_log("upgrade Duely");
    worker.stop();
    store.assert_holds(&migrated, "after the worker has tried to settle and claim");
    assert!(current.lines("started").len() < 50);
}

async fn a_connected_server_stops_at_a_later_format(store: &Store) {
    let current = &store.current;
    current.ok("queue set q --lease 1h");
    current.ok("topic bind news q");
    current.ok("schedule add ticks often --every 200ms");
    current.ok("send q running");
    let mut server = Server::start(current);
    let job = server.claim("q", 1).await.remove(0);
    current.ok("send q waiting --id waiting");
    wait_until("the server ticks", || current.counts("ticks")[1] >= 2);

    set_format(store, 3);
    let migrated = store.contents();
    let mut reasons = server.refusals(&job).await;
    let on_the_namespace = [
        "POST /queues/fresh/jobs",
        "PUT /topics/news/queues/fresh",
        "PUT /topics/news/queues/q",
        "DELETE /topics/news/queues/q",
        "GET /topics",
        "GET /queues",
        "GET /schedules",
        "GET /queues/q/workers",
    ];
    for request in on_the_namespace {
        let (status, reason) = server.ask(request, "").await;
        assert_eq!(status, 500, "{request}: {reason}");
        reasons.push(reason);
    }
    for reason in reasons {
        assert!(reason.contains("format 3") && reason.contains("upgrade Duely"), "{reason}");
    }
    server.running.wait_for_log("upgrade Duely");
    server.running.stop();
    current.says_to_upgrade("send q more");
    store.assert_holds(&migrated, "after the server has tried everything");
}

/// A queue's stored `document` or `rules`.
fn read(store: &Store, queue: &str, what: &str) -> String {
    if !store.is_sqlite() {
        let key = key_of(queue, "meta");
        return store.server_of(&key).run("HGET", (&key, what));
    }
    let select = format!("SELECT {what} FROM queues JOIN documents ON queue = id WHERE name = ?");
    store.database().query_row(&select, [format!("default/{queue}")], |row| row.get(0)).unwrap()
}

fn write(store: &Store, queue: &str, what: &str, text: &str) {
    if !store.is_sqlite() {
        let key = key_of(queue, "meta");
        return store.server_of(&key).run("HSET", (&key, what, text));
    }
    let update = match what {
        "rules" => "UPDATE queues SET rules = ?2 WHERE name = ?1",
        _ => {
            "UPDATE documents SET document = ?2 WHERE queue = (SELECT id FROM queues WHERE name = ?1)"
        }
    };
    store.database().execute(update, [&format!("default/{queue}"), text]).unwrap();
}

/// It stops after two jobs, which its own schedule makes.
fn listener(queue: &str) -> Listener {
    let listener = Listener::new(queue, |_: Job<()>| async {});
    listener.every(Duration::from_millis(50)).attempts(1).stop_after(2)
}

async fn run(duely: &Duely, listener: Listener) -> duely::Result<()> {
    duely.worker().listen(listener).run_until(std::future::pending::<()>()).await
}

async fn what_it_does_not_know_is_never_rewritten(store: &Store) {
    // A queue for each place where a later release may add a field.
    let places = [
        ("document", "document", ""),
        ("build", "document", "/builds/0"),
        ("build-setting", "document", "/builds/0/settings"),
        ("listener-setting", "document", "/listener"),
        ("declared-setting", "document", "/declared"),
        ("operator-setting", "document", "/operator"),
        ("rule", "rules", ""),
    ];
    for (name, what, pointer) in places {
        let earlier = Duely::connect(&store.url).await.unwrap();
        run(&earlier, listener(name)).await.unwrap();
        store.current.ok(&format!("queue set {name} --delay 9h"));
        let mut stored: Value = serde_json::from_str(&read(store, name, what)).unwrap();
        stored.pointer_mut(pointer).unwrap()["from_the_future"] = "7".into();
        write(store, name, what, &stored.to_string());
        let written = ["document", "rules"].map(|what| read(store, name, what));

        let duely = Duely::connect(&store.url).await.unwrap();
        assert_changes_are_refused(&duely, name).await;
        assert_work_goes_on(&duely, name).await;
        assert_eq!(["document", "rules"].map(|what| read(store, name, what)), written, "{name}");
    }
}

async fn assert_changes_are_refused(duely: &Duely, name: &str) {
    let queue = duely.queue::<()>(name);
    let results = [
        queue.set(Settings::new().attempts(5)).await,
        queue.unset(&["delay"]).await,
        queue.pause().await,
        queue.declare(Settings::new().capacity(5)).await,
        run(duely, listener(name).rate("5/1s")).await,
    ];
    for result in results {
        let error = result.expect_err(name).to_string();
        assert!(error.contains("upgrade Duely"), "{name}: {error}");
    }
}

async fn assert_work_goes_on(duely: &Duely, name: &str) {
    // A worker or a sender that has nothing new to declare can start.
    run(duely, listener(name)).await.expect(name);
    run(duely, listener(name).guest()).await.expect(name);
    let queue = listener(name).queue::<String>(duely);
    let sent = queue.send("delayed").await.expect(name);
    assert!(sent.due > SystemTime::now() + Duration::from_secs(8 * 3600), "{name}: `delay`");

    let tick = queue.claim(1, Duration::from_secs(60)).await.unwrap().remove(0);
    let verdict = Settle::Retry { after: None, error: "failed".into() };
    queue.settle([(tick.token, verdict)]).await.unwrap();
    let state = queue.get(&tick.job.id).await.unwrap().unwrap().state;
    assert_eq!(state, JobState::Dead, "{name}: `attempts`");
}
