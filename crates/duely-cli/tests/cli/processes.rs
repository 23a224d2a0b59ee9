//! Promises that hold across processes.

use crate::store::{PATIENCE, Store, millis};
use duely_testbed::{Process, wait_until};
use serde_json::{Value, json};
use std::fs::File;

on_each_store! {
    a_frozen_worker_is_taken_over_and_changes_nothing,
    key_limits_and_order_hold_through_a_kill,
    the_queues_rate_holds_through_a_kill,
    three_processes_make_one_job_a_tick,
}

fn a_frozen_worker_is_taken_over_and_changes_nothing(store: &Store) {
    store.ok("queue set q --lease 3s --attempts 1 --keep-done 1h");
    store.ok("send q x --id a");
    let mut first = store.work("", "echo >> began; until [ -e gate ]; do sleep 0.05; done; false");
    store.wait_for_lines("began", 1);
    // Frozen inside a transaction, it would hold SQLite's lock: then let it go on, and try again.
    wait_until("it is frozen between two calls to the store", || {
        first.signal("STOP");
        let free = store.run("send other x").code == Some(0);
        if !free {
            first.signal("CONT");
        }
        free
    });
    assert_eq!(store.json("recv q --count 1")["attempt"], 1);
    let done = store.json("get q a");
    store.touch("gate");
    first.signal("CONT");
    first.signal("TERM");
    assert!(first.wait(PATIENCE).success());
    assert_eq!((store.json("get q a"), &done["state"]), (done.clone(), &json!("done")));
}

/// One run of a job, as its command saw it.
struct Start {
    millis: i64,
    key: String,
    number: u32,
}

/// Drains `count` jobs over three keys with three workers, one of them killed and started again.
fn drain_through_a_kill(store: &Store, count: u32) -> Vec<Start> {
    store.ok("queue set q --lease 3s");
    store.import((0..count).map(|n| json!({ "payload": n, "key": n % 3 })));
    let script = r#"echo "$(date +%s%3N) $DUELY_KEY $(cat)" >> starts; sleep 0.05"#;
    let mut workers = [(); 3].map(|()| store.work("--concurrency 2", script));
    store.wait_for_lines("starts", count as usize / 3);
    workers[0] = store.work("--concurrency 2", script);
    store.wait_for_counts([0; 4]);
    let read = |line: &String| {
        let [millis, key, number] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        // A command that outlived its worker for an instant may have had no payload.
        Some(Start {
            millis: millis.parse().unwrap(),
            key: key.into(),
            number: number.parse().ok()?,
        })
    };
    let starts: Vec<_> = store.lines("starts").iter().filter_map(read).collect();
    for key in 0..3 {
        let lane = starts.iter().filter(|start| start.key == key.to_string());
        let mut order: Vec<_> = lane.map(|start| start.number).collect();
        // The job of the killed worker runs again, and before the next.
        order.dedup();
        assert_eq!(order, (key..count).step_by(3).collect::<Vec<_>>());
    }
    starts
}

fn key_limits_and_order_hold_through_a_kill(store: &Store) {
    store.ok("queue set q --key-rate 3/1s");
    let starts = drain_through_a_kill(store, 36);
    for key in ["0", "1", "2"] {
        let times: Vec<_> = starts.iter().filter(|it| it.key == key).map(|it| it.millis).collect();
        assert!(times.windows(4).all(|four| four[3] - four[0] >= 1000), "{times:?}");
    }
}

fn the_queues_rate_holds_through_a_kill(store: &Store) {
    const LIMIT: usize = 5;
    store.ok("queue set q --rate 5/1s");
    let began = jiff::Timestamp::now().as_millisecond();
    let starts = drain_through_a_kill(store, 30);
    // The rate counts claims, which a command reads the clock too late to see. Each claim lies
    // between the start of the job before it in its lane and its own start.
    let bounds = starts.iter().enumerate().map(|(index, start)| {
        let before = starts[..index].iter().rfind(|earlier| earlier.key == start.key);
        (before.map_or(began, |earlier| earlier.millis), start.millis)
    });
    let bounds: Vec<_> = bounds.collect();
    for &(from, _) in &bounds {
        let inside = bounds.iter().filter(|claim| claim.0 >= from && claim.1 < from + 1000);
        assert!(inside.count() <= LIMIT, "{bounds:?}");
    }
    let mut times: Vec<_> = starts.iter().map(|start| start.millis).collect();
    times.sort_unstable();
    for (index, time) in times.iter().enumerate() {
        assert!(time - began >= (index / LIMIT * 1000) as i64, "{times:?}");
    }
}

fn three_processes_make_one_job_a_tick(store: &Store) {
    let receive = || {
        let out = File::options().create(true).append(true).open(store.path("ticks")).unwrap();
        Process::spawn(store.command("recv q").stdout(out))
    };
    let mut workers = [(); 3].map(|()| receive());
    wait_until("all listen", || store.rows("workers q").len() == 3);
    let first = millis(&store.json("schedule add q beat --every 200ms")["next"]);
    store.wait_for_lines("ticks", 5);
    workers[0].signal("TERM");
    workers[0].wait(PATIENCE);
    workers[0] = receive();
    let due = |line: &String| millis(&serde_json::from_str::<Value>(line).unwrap()["due"]);
    let mut ticks: Vec<_> = store.wait_for_lines("ticks", 15).iter().map(due).collect();
    ticks.sort_unstable();
    assert!(ticks.iter().all(|tick| (tick - first) % 200 == 0), "{ticks:?}");
    assert!(ticks[0] == first && ticks.is_sorted_by(|a, b| a < b), "{ticks:?}");
}
