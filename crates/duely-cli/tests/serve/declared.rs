//! What a config file declares holds until an operator says otherwise.

use crate::rig::{Served, Site, answer, hook, posts, run, succeeds};
use duely_testbed::{Process, Redis, eventually};
use serde_json::{Value, json};

async fn queue_names(server: &Served) -> Value {
    let (_, text) = answer(server.request("GET", "/v1/queues")).await;
    let listing: Value = serde_json::from_str(&text).unwrap();
    let queues = listing["queues"].as_array().into_iter().flatten();
    queues.map(|queue| queue["name"].clone()).collect()
}

#[tokio::test]
async fn after_redis_restarts_empty_the_limits_hold_and_idle_workers_queues_are_listed() {
    let redis = Redis::start_with(&["--appendonly", "no"]);
    let hook = hook();
    let site = Site::with_config(format!(
        "store = '{}'
        queues.small.capacity = 1
        queues.untouched.capacity = 1
        queues.hooks.deliver = {{ kind = 'webhook', url = '{}' }}",
        redis.url(),
        hook.url("/")
    ));
    let server = site.start(&[]);
    let _idle = Process::spawn(&mut site.duely("work idle -- true"));
    let all = json!(["hooks", "idle", "small", "untouched"]);
    eventually("all are listed", async || queue_names(&server).await == all).await;
    server.post("/v1/queues/small/jobs?id=lost", "").await;

    redis.restart();
    let send = async |id| server.post(&format!("/v1/queues/small/jobs?id={id}"), "").await.0;
    eventually("a send is taken", async || send("first").await < 300).await;
    assert_eq!(send("second").await, 429);

    eventually("all are listed again", async || queue_names(&server).await == all).await;
    // Another process knows nothing of the file's limits, and must find them in the store.
    succeeds(&mut site.duely("send untouched x"));
    let (code, printed) = run(&mut site.duely("send untouched x"));
    assert!(code == 1 && printed.contains("is full"), "{printed}");
}

#[tokio::test]
async fn resume_ends_a_pause_of_the_config_file_and_unset_admits_that_it_cannot() {
    let hook = hook();
    let config = |paused: bool| {
        let url = hook.url("/");
        format!("[queues.q]\npaused = {paused}\ndeliver = {{ kind = 'webhook', url = '{url}' }}")
    };
    let site = Site::with_config(config(true));
    let mut server = site.start(&[]);
    server.post("/v1/queues/q/jobs?id=a", "a").await;
    assert_eq!(server.get("/v1/queues/q/jobs/a/why").await["reason"], "paused");

    let (code, printed) = run(&mut site.duely("queue unset q paused"));
    assert!(code == 1 && printed.contains("stays true"), "{printed}");
    assert_eq!(succeeds(&mut site.duely("queue resume q")), "resumed q\n");
    eventually("it is delivered", async || posts(&hook) == ["/ a"]).await;

    // The resume outlasts a restart, and does not override the file's next pause.
    for (in_file, in_force) in [(true, false), (false, false), (true, true)] {
        server.stop();
        site.write("duely.toml", config(in_file));
        server = site.start(&[]);
        assert_eq!(server.get("/v1/queues/q").await["paused"], in_force);
    }
}
