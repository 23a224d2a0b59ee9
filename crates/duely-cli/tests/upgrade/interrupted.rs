//! A migration that is killed, or shared by several processes, ends just as one that is left alone.

use crate::binary::{Binary, PATIENCE, Running, count};
use crate::server::Server;
use crate::store::{Backup, Contents, FORMAT_KEY, Store, rows};
use crate::time_travel::Traveller;
use crate::turnstile::Turnstile;
use duely::{Settle, Settled};
use duely_testbed::wait_until;
use serde_json::{Value, json};
use std::fs;
use std::process::Stdio;
use std::time::Duration;

on_stores!([sqlite, redis, cluster]: [several_processes_can_migrate_at_once]);

/// More than one step of a migration takes on Redis.
const MANY: usize = 520;
/// Each queue, and how many it has of schedules, of idle lanes, and of each kind of running job.
const QUEUES: [(&str, usize); 4] = [("large", MANY), ("a", 3), ("b", 3), ("c", 3)];

/// A store of the released format, and what an undisturbed migration makes of it.
struct Scene {
    backup: Backup,
    before: Contents,
    after: Contents,
}

impl Scene {
    async fn new(store: &Store) -> Self {
        let mut server = Server::start(&store.released);
        let mut running = Vec::new();
        for (queue, count) in QUEUES {
            running.push(fill(&store.released, &server, queue, count).await);
        }
        server.running.stop();
        let backup = store.back_up();
        let before = store.contents();
        store.upgrade();
        let after = store.contents();

        // The tests compare with `after`, so it must be right.
        let later = Traveller::connect(store).await;
        for ((name, count), jobs) in QUEUES.into_iter().zip(running) {
            let queue = later.queue(name);
            assert_eq!(queue.schedules().await.unwrap().len(), count);
            for jobs in jobs.chunks(500) {
                let verdicts =
                    jobs.iter().map(|job| (job["token"].as_str().unwrap(), Settle::Done));
                assert_eq!(queue.settle(verdicts).await.unwrap(), vec![Settled::Ok; jobs.len()]);
            }
            queue.send("too soon").key("idle-0").await.unwrap();
            assert_eq!(later.drain(name).await, vec!["successor"; count]);
        }
        Self { backup, before, after }
    }
}

/// Returns the jobs that it leaves running.
async fn fill(released: &Binary, server: &Server, queue: &str, count: usize) -> Vec<Value> {
    released.ok(&format!("queue set {queue} --lease 9h --key-gap 9h"));
    released.import(queue, (0..count).map(|n| json!({"payload": "", "key": format!("idle-{n}")})));
    let finish = |job: &Value| json!({"token": job["token"], "outcome": "done"});
    let verdicts: Value = server.claim(queue, count).await.iter().map(finish).collect();
    server.ok(&format!("POST /queues/{queue}/settle"), verdicts).await;

    released.import(queue, (0..count).map(|_| json!({"payload": "plain"})));
    released.import(queue, (0..count).map(|n| json!({"payload": "", "key": n})));
    released.import(queue, (0..count).map(|n| json!({"payload": "", "id": n})));
    let mut running = Vec::new();
    while running.len() < 3 * count {
        let rest = 3 * count - running.len();
        running.extend(server.claim(queue, rest.min(40)).await);
    }
    let successor = |n| json!({"payload": "successor", "id": n, "replace": true});
    released.import(queue, (0..count).map(successor));
    for n in 0..count {
        server.ok(&format!("PUT /schedules/{queue}/{n}"), json!({"every": "9h"})).await;
    }
    running
}

fn start_migrating(binary: &Binary) -> Running {
    Running::start(binary.command("topic list").stdout(Stdio::null()))
}

async fn several_processes_can_migrate_at_once(store: &Store) {
    let scene = Scene::new(store).await;
    for round in 0..5 {
        let store = if store.is_sqlite() { &Store::sqlite() } else { store };
        store.restore(&scene.backup);
        for mut running in [(); 4].map(|()| start_migrating(&store.current)) {
            assert!(running.process.wait(PATIENCE).success(), "{}", running.log());
        }
        store.assert_holds(&scene.after, &format!("in round {round}"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn on_redis_it_can_be_killed_after_any_script() {
    let store = Store::redis();
    let scene = Scene::new(&store).await;
    let turnstile = Turnstile::start(store.server_of(FORMAT_KEY).port());
    let behind_turnstile = Binary::current(store.folder(), &turnstile.url);
    for scripts in 0.. {
        store.restore(&scene.backup);
        turnstile.allow(scripts);
        let mut running = start_migrating(&behind_turnstile);
        wait_until("it is held back, or has finished", || {
            turnstile.has_held_one_back() || !running.process.is_running()
        });
        running.process.kill();
        if !turnstile.has_held_one_back() {
            assert!(scripts > 20, "it took only {scripts} scripts: {}", running.log());
            store.assert_holds(&scene.after, "when left to finish");
            return;
        }

        if scripts == 0 {
            store.assert_holds(&scene.before, "before the first script");
        } else {
            store.released.says_to_upgrade("stats");
        }
        store.upgrade();
        store.assert_holds(&scene.after, &format!("when killed after {scripts} scripts"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn on_sqlite_it_can_be_killed_at_any_time() {
    let scene = Scene::new(&Store::sqlite()).await;
    let mut kills = 0;
    for calls in (0..).step_by(15) {
        let store = Store::sqlite();
        store.restore(&scene.backup);
        let mut running = start_migrating(&store.current);
        while running.process.is_running() && reads_and_writes(running.process.id()) < calls {
            std::thread::sleep(Duration::from_micros(100));
        }
        if !running.process.is_running() {
            break;
        }
        running.process.kill();
        kills += 1;
        assert_all_or_nothing(&store, &scene, &format!("when killed after {calls} calls"));
    }
    assert!(kills > 0);
}

/// A kill from outside seldom lands among the few writes of the commit. A limit on the size of
/// files does: the kernel kills the process at the write that would pass it.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn on_sqlite_it_can_die_at_any_write() {
    let scene = Scene::new(&Store::sqlite()).await;
    let mut torn_logs = 0;
    // In blocks of 512 bytes, so most limits fall within a page.
    for blocks in (0..).step_by(27) {
        let store = Store::sqlite();
        store.restore(&scene.backup);
        let script = format!(r#"ulimit -c 0; ulimit -f {blocks}; exec "$0" topic list"#);
        store.current.shell(&script).output().unwrap();
        let log = fs::metadata(store.folder().join("duely.db-wal")).map_or(0, |log| log.len());
        if assert_all_or_nothing(&store, &scene, &format!("with a limit of {blocks} blocks")) {
            break;
        }
        torn_logs += usize::from(log > 0);
    }
    assert!(torn_logs >= 5, "only {torn_logs} deaths came halfway");
}

/// Checks the file that a killed process left, and that the next one finishes. Returns whether the
/// first had committed.
#[track_caller]
fn assert_all_or_nothing(store: &Store, scene: &Scene, when: &str) -> bool {
    assert_eq!(rows(&store.database(), "PRAGMA integrity_check"), [r#"[Text("ok")]"#], "{when}");
    let has_committed = store.contents() != scene.before;
    if has_committed {
        store.assert_holds(&scene.after, when);
    } else {
        store.released.ok("topic list");
    }
    store.upgrade();
    store.assert_holds(&scene.after, when);
    has_committed
}

/// The system calls of these two kinds that a process has made.
fn reads_and_writes(process: u32) -> u64 {
    let counts = fs::read_to_string(format!("/proc/{process}/io")).unwrap_or_default();
    count(&counts, "syscr").unwrap_or(0) + count(&counts, "syscw").unwrap_or(0)
}
