//! On RabbitMQ both builds have one layout, and so share a queue.

use crate::binary::{Binary, millis};
use crate::server::Server;
use duely_testbed::{RabbitMq, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_build_runs_the_jobs_of_the_other() {
    let broker = RabbitMq::start();
    let folder = TempDir::new().unwrap();
    let released = Binary::released(folder.path(), &broker.url());
    let current = Binary::current(folder.path(), &broker.url());
    hand_over("forward", &released, &current).await;
    hand_over("back", &current, &released).await;

    released.ok("topic publish news-forward delayed --in 500ms");
    assert_eq!(receive(&current, "forward")["payload"], "delayed");
    // Today's delayed publish waits on the ladder, where a released worker cannot tell its topic.
    // That is why workers are upgraded before publishers. The message is set aside, and not lost.
    current.ok("topic publish news-forward misplaced --in 500ms");
    assert_eq!(receive(&released, "unaddressed")["payload"], "misplaced");
}

#[track_caller]
fn receive(binary: &Binary, queue: &str) -> Value {
    binary.json(&format!("recv {queue} --count 1 --timeout 2m"))
}

/// `first` makes the queue, and each job passes between the two.
async fn hand_over(queue: &str, first: &Binary, second: &Binary) {
    let sent = first.json(&format!("send {queue} hello --id 7 --in 1500ms --header trace=abc"));
    let job = receive(second, queue);
    assert!(jiff::Timestamp::now().as_millisecond() >= millis(&sent["due"]), "it ran early");
    assert_eq!([&job["id"], &job["payload"], &job["headers"]["trace"]], ["7", "hello", "abc"]);
    assert_eq!(job["due"], sent["due"]);

    first.ok(&format!("topic bind news-{queue} {queue}"));
    second.ok(&format!("topic publish news-{queue} published"));
    assert_eq!(receive(first, queue)["payload"], "published");

    second.ok(&format!("send {queue} failing --id 8"));
    let retry = json!({"outcome": "retry", "in": "100ms", "error": "not yet"});
    let first_attempt = attempt(first, queue, retry).await;
    let second_attempt = attempt(second, queue, json!({"outcome": "dead", "error": "never"})).await;
    assert_eq!(second_attempt["attempt"], 2);
    assert_eq!(second_attempt["last_error"], "not yet");
    assert_eq!(second_attempt["idempotency_key"], first_attempt["idempotency_key"]);

    wait_until("the job is dead", || first.json(&format!("stats {queue}"))["dead"] == 1);
    assert_eq!(first.json(&format!("list {queue} --state dead"))["last_error"], "never");
    first.ok(&format!("retry {queue} 8"));
    assert_eq!(receive(second, queue)["payload"], "failing");
}

/// Claims a job through a server of its own, settles it, and returns it.
async fn attempt(binary: &Binary, queue: &str, verdict: Value) -> Value {
    let mut server = Server::start(binary);
    let job = server.claim(queue, 1).await.remove(0);
    assert_eq!(server.settle(&job, verdict).await, "ok");
    server.running.stop();
    job
}
