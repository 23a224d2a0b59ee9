//! A store that is not there at start-up.

use crate::stores::counts;
use duely::{Duely, ErrorKind, Job, Listener};
use duely_testbed::{Redis, eventually, free_port};
use std::time::Duration;

#[tokio::test]
async fn connecting_to_a_server_that_is_down_says_where_and_keeps_the_password() {
    for (scheme, path) in
        [("redis", ""), ("redis+cluster", ""), ("amqp", ""), ("redis+sentinel", "/group")]
    {
        let host = format!("127.0.0.1:{}", free_port());
        let error = Duely::connect(format!("{scheme}://me:s3cret@{host}{path}")).await.unwrap_err();
        let text = format!("{error:?}");
        assert_eq!(error.kind(), ErrorKind::Unavailable, "{text}");
        assert!(text.contains(&host) && !text.contains("s3cret"), "{text}");
    }
}

#[tokio::test]
async fn a_database_that_cannot_be_opened_is_named_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (notes, text) = (folder.path().join("notes.txt"), "not a database\n".repeat(100));
    std::fs::write(&notes, &text).unwrap();
    for path in [&folder.path().join("missing/duely.db"), &notes] {
        let path = path.display().to_string();
        let error = Duely::connect(format!("sqlite://{path}")).await.unwrap_err();
        assert!(error.to_string().starts_with(&format!("cannot open sqlite://{path}")), "{error}");
    }
    assert_eq!(std::fs::read_to_string(notes).unwrap(), text);
}

#[tokio::test]
async fn a_worker_that_starts_while_its_store_is_down_waits_and_then_works() {
    let redis = Redis::start();
    let duely = Duely::connect(redis.url()).await.unwrap();
    let queue = duely.queue::<String>("q");
    queue.send("sent before").await.unwrap();
    redis.kill();
    let refused = async || queue.stats().await.is_err_and(|it| it.kind() == ErrorKind::Unavailable);
    eventually("calls are refused", refused).await;

    let outage = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        redis.restart();
        eventually("the job is done", async || counts(&queue).await == [0; 4]).await;
    };
    let listener = Listener::new("q", |_: Job<String>| async {});
    duely.worker().listen(listener).run_until(outage).await.unwrap();
    assert_eq!(counts(&queue).await, [0; 4]);
}
