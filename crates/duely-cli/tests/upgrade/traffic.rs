//! An upgrade in the midst of work, on the real clock.

use crate::binary::millis;
use crate::server::Server;
use crate::store::Store;
use duely_testbed::{eventually, wait_until};
use futures_util::future::join_all;
use std::collections::BTreeMap;

on_stores!([sqlite, redis, cluster]: [every_accepted_job_runs_in_order_and_none_early]);

/// A name for each sender, and the options of its jobs.
const SENDERS: [(&str, &str); 4] =
    [("plain", ""), ("delayed", "in=700ms"), ("lane-a", "key=a"), ("lane-b", "key=b")];

async fn every_accepted_job_runs_in_order_and_none_early(store: &Store) {
    let Store { released, current, .. } = store;
    // Notes when each job starts.
    let script = r#"echo "$(date +%s%3N) $(cat)" >>started"#;
    released.ok("queue set q --lease 5s");
    let server = Server::start(released);
    let mut old_worker = released.work("q --concurrency 3", script);

    let sending =
        join_all(SENDERS.map(|(name, options)| send_until_refused(&server, name, options)));
    let upgrading = async {
        eventually("the released worker is busy", async || released.lines("started").len() >= 40)
            .await;
        current.work("q --concurrency 3", script)
    };
    let (sent, mut new_worker) = tokio::join!(sending, upgrading);
    let mut dues: BTreeMap<_, _> = sent.into_iter().flatten().collect();
    for (name, _) in &SENDERS[2..] {
        let sent = current.json(&format!("send q {name}/last --key {}", &name["lane-".len()..]));
        dues.insert(format!("{name}/last"), millis(&sent["due"]));
    }
    wait_until("the queue is empty", || current.counts("q") == [0; 4]);
    old_worker.stop();
    new_worker.stop();

    // A job that the released worker could not settle ran twice.
    let mut first_runs = Vec::new();
    for line in released.lines("started") {
        let (time, payload) = line.split_once(' ').unwrap();
        let due = dues.get(payload).unwrap_or_else(|| panic!("{payload} was refused, yet ran"));
        assert!(time.parse::<i64>().unwrap() >= *due, "{payload} ran early");
        if !first_runs.iter().any(|it| it == payload) {
            first_runs.push(payload.to_owned());
        }
    }
    let lost: Vec<_> = dues.keys().filter(|payload| !first_runs.contains(payload)).collect();
    assert!(lost.is_empty(), "{lost:?} never ran");
    for lane in ["lane-a", "lane-b"] {
        let order: Vec<_> = first_runs.iter().filter(|it| it.starts_with(lane)).collect();
        assert!(order.is_sorted(), "{order:?}");
    }
}

/// Returns the payload and the due time of each job that was accepted.
async fn send_until_refused(server: &Server, name: &str, options: &str) -> Vec<(String, i64)> {
    let request = format!("POST /queues/q/jobs?{options}");
    let mut accepted = Vec::new();
    loop {
        let payload = format!("{name}/{:06}", accepted.len());
        let (status, answer) = server.ask(&request, &payload).await;
        if status != 201 {
            assert_eq!(status, 500, "{answer}");
            return accepted;
        }
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        accepted.push((payload, millis(&answer["due"])));
        // Each job costs the workers a process, so an unpaced sender would leave them far behind.
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
}
