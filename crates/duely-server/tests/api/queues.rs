use crate::client::{Api, each};
use duely_testbed::{Redis, eventually};
use serde_json::{Value, json};

crate::on_each_store!(
    settings_are_set_and_taken_back,
    a_paused_queue_gives_no_job,
    a_resume_ends_a_declared_pause_and_no_later_one,
    a_queue_shows_its_counts_keys_workers_and_timeline,
    a_topic_copies_to_the_queues_that_are_bound,
    a_schedule_ticks_with_no_worker,
    metrics_show_depth_and_age,
);

fn setting(queue: &Value, name: &str) -> Value {
    let found = queue["settings"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    json!([found["value"], found["source"]])
}

async fn settings_are_set_and_taken_back(api: Api) {
    let change = async |body| api.call("PATCH", "/v1/queues/q", body).await;
    let queue = change(r#"{"attempts": 3, "key_rate": "20/1m"}"#).await.is(200);
    assert_eq!(setting(&queue, "attempts"), json!(["3", "operator"]));

    change(r#"{"attempts": null, "leese": "5s"}"#).await.refused(400, "did you mean `lease`");
    change(r#"{"attempts": 4, "leese": null}"#).await.refused(400, "did you mean `lease`");
    let queue = change(r#"{"key_rate": null}"#).await.is(200);
    assert_eq!(setting(&queue, "attempts"), json!(["3", "operator"]));
    assert_eq!(setting(&queue, "key_rate"), json!(["off", "default"]));
}

#[tokio::test]
async fn the_document_describes_each_setting_with_an_example_that_works() {
    let api = Api::open("memory://").await;
    let document = api.get("/openapi.json").await.is(200);
    let queue = api.get("/v1/queues/q").await.is(200);
    for name in each(&queue["settings"], "name").as_array().unwrap() {
        let name = name.as_str().unwrap();
        let example =
            &document["components"]["schemas"]["Changes"]["properties"][name]["examples"][0];
        let changed = api.call("PATCH", "/v1/queues/q", json!({ name: example }).to_string()).await;
        assert_eq!(setting(&changed.is(200), name), json!([example, "operator"]));
    }
}

async fn a_paused_queue_gives_no_job(api: Api) {
    api.post("/v1/queues/q/jobs", "a").await.is(201);
    let queue = api.call("PATCH", "/v1/queues/q", r#"{"paused": true}"#).await.is(200);
    assert_eq!(queue["paused"], true);
    assert_eq!(api.post("/v1/queues/q/claim", "").await.is(200)["jobs"], json!([]));
    api.call("PATCH", "/v1/queues/q", r#"{"paused": false}"#).await.is(200);
    assert_eq!(api.post("/v1/queues/q/claim", "").await.is(200)["jobs"][0]["payload"], "a");
}

async fn a_resume_ends_a_declared_pause_and_no_later_one(api: Api) {
    let resume = async || api.call("PATCH", "/v1/queues/q", r#"{"paused": false}"#).await.is(200);
    resume().await;
    api.queue("q").declare(duely::Settings::new().setting("paused", true)).await.unwrap();
    assert_eq!(api.get("/v1/queues/q").await.is(200)["paused"], true);
    assert_eq!(resume().await["paused"], false);
}

async fn a_queue_shows_its_counts_keys_workers_and_timeline(api: Api) {
    for options in ["key=a", "key=b", "key=c&in=5h"] {
        api.post(&format!("/v1/queues/q/jobs?{options}"), "").await.is(201);
    }
    api.post("/v1/queues/q/claim", "").await.is(200);
    api.get("/readyz").await.is(200);
    let queues = api.get("/v1/queues").await.is(200)["queues"].clone();
    let counts = ["name", "scheduled", "ready", "running"].map(|field| each(&queues, field));
    assert_eq!(json!(counts), json!([["q"], [1], [1], [1]]));

    let keys = api.get("/v1/queues/q/keys?limit=2").await.is(200);
    assert_eq!(json!([each(&keys["keys"], "key"), keys["next"]]), json!([["a", "b"], "c"]));
    assert_eq!(api.get("/v1/queues/q/keys?from=c&limit=1").await.is(200)["next"], json!(null));

    let steps = api.get("/v1/queues/q/timeline").await.is(200)["steps"].clone();
    assert_eq!(steps[0], json!({"within": "0s", "jobs": 1}));
    assert_eq!(steps[4], json!({"within": "6h", "jobs": 1}));
    eventually("the claim is reported", async || {
        each(&api.get("/v1/queues/q/workers").await.is(200)["workers"], "stopped") == json!([false])
    })
    .await;
}

async fn a_topic_copies_to_the_queues_that_are_bound(api: Api) {
    api.post("/v1/topics/t/jobs", "").await.refused(404, "no queue is bound");
    for queue in ["a", "b", "c"] {
        api.call("PUT", &format!("/v1/topics/t/queues/{queue}"), "").await.is(204);
    }
    api.call("DELETE", "/v1/topics/t/queues/c", "").await.is(204);
    api.call("DELETE", "/v1/topics/t/queues/c", "").await.refused(404, "not bound");
    let topics = api.get("/v1/topics").await.is(200);
    assert_eq!(topics, json!({"topics": [{"name": "t", "queues": ["a", "b"]}]}));

    api.post("/v1/topics/t/jobs?id=x", "news").await.is(201);
    assert_eq!(
        api.post("/v1/topics/t/jobs?id=x", "").await.is(200)["queues"]["a"]["outcome"],
        "kept"
    );
    assert_eq!(api.get("/v1/queues/b/jobs/x").await.is(200)["payload"], "news");
    api.get("/v1/queues/c/jobs/x").await.is(404);
}

async fn a_schedule_ticks_with_no_worker(api: Api) {
    let rule = r#"{"every": "100ms", "payload": {"n": 12345678901234567890123}}"#;
    api.call("PUT", "/v1/schedules/q/often", rule).await.is(200);
    let rule = r#"{"cron": "0 6 1 1 *", "tz": "Asia/Shanghai"}"#;
    api.call("PUT", "/v1/schedules/other/yearly", rule).await.is(200);
    let all = api.get("/v1/schedules").await.is(200);
    assert_eq!(each(&all["schedules"], "name"), json!(["yearly", "often"]));

    eventually("it ticks", async || api.queue("q").stats().await.unwrap().ready >= 3).await;
    let page = api.get("/v1/queues/q/jobs").await.is(200);
    assert_eq!(page["jobs"][0]["payload"], r#"{"n": 12345678901234567890123}"#);
    api.call("DELETE", "/v1/schedules/q/often", "").await.is(204);
    assert_eq!(api.get("/v1/schedules?queue=q").await.is(200), json!({"schedules": []}));
}

async fn metrics_show_depth_and_age(api: Api) {
    api.post("/v1/queues/q/jobs", "").await.is(201);
    api.post("/v1/queues/q/jobs?in=1h", "").await.is(201);
    let text = api.get("/metrics").await.text;
    for line in [r#"duely_jobs{queue="q",state="scheduled"} 1"#, "duely_store_up 1"] {
        assert!(text.lines().any(|it| it == line), "{text}");
    }
    eventually("the ready job ages", async || {
        let text = api.get("/metrics").await.text;
        let age =
            text.lines().find_map(|it| it.strip_prefix("duely_oldest_due_seconds{queue=\"q\"} "));
        age.unwrap().parse::<f64>().unwrap() > 0.0
    })
    .await;
}

#[tokio::test]
async fn a_store_that_is_away_is_a_503_until_it_is_back() {
    let redis = Redis::start();
    let api = Api::open(&redis.url()).await;
    api.post("/v1/queues/q/jobs", "").await.is(201);
    redis.kill();
    let (sent, ready, metrics) =
        tokio::join!(api.post("/v1/queues/q/jobs", ""), api.get("/readyz"), api.get("/metrics"));
    sent.refused(503, "");
    ready.refused(503, "the store does not answer");
    assert!(metrics.text.contains("duely_store_up 0"));
    api.get("/healthz").await.is(200);

    redis.restart();
    eventually("it is ready", async || api.get("/readyz").await.status == 200).await;
    api.post("/v1/queues/q/jobs", "").await.is(201);
}
