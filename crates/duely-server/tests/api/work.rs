use crate::client::{Api, each, read_to_end};
use duely_testbed::{Proxy, Redis, eventually};
use serde_json::{Value, json};
use std::time::Duration;

crate::on_each_store!(
    a_long_poll_gets_a_job_once_it_is_due,
    each_outcome_takes_effect,
    the_idempotency_key_outlasts_a_retry_but_not_the_reuse_of_an_id,
    a_spent_token_is_stale_and_a_cancelled_job_says_so,
    shutdown_answers_a_long_poll_instead_of_waiting_for_it,
);

async fn claim_one(api: &Api) -> Value {
    api.post("/v1/queues/q/claim?wait=60s", "").await.is(200)["jobs"][0].clone()
}

async fn settle(api: &Api, job: &Value, mut how: Value) -> Value {
    how["id"] = job["id"].clone();
    how["token"] = job["token"].clone();
    let answer = api.post("/v1/queues/q/settle", json!([how]).to_string()).await.is(200);
    assert_eq!(each(&answer["results"], "id"), json!([job["id"]]));
    answer["results"][0]["result"].clone()
}

async fn until_polled(api: &Api) {
    eventually("the poll begins", async || !api.queue("q").workers().await.unwrap().is_empty())
        .await;
}

async fn a_long_poll_gets_a_job_once_it_is_due(api: Api) {
    assert_eq!(api.post("/v1/queues/q/claim", "").await.is(200), json!({"jobs": []}));
    let (job, sent) = tokio::join!(claim_one(&api), api.post("/v1/queues/q/jobs?in=200ms", "hi"));
    let now = api.get("/v1/queues/q").await.is(200)["at"].clone();
    assert!(now.as_str() >= sent.is(201)["due"].as_str());
    assert_eq!(json!([job["payload"], job["attempt"], job["state"]]), json!(["hi", 1, "running"]));
}

async fn each_outcome_takes_effect(api: Api) {
    for (id, how, state, attempt, error) in [
        ("a", json!({"outcome": "retry", "in": "1h", "error": "no"}), "scheduled", 1, json!("no")),
        ("b", json!({"outcome": "snooze", "in": "1h"}), "scheduled", 0, json!(null)),
        ("c", json!({"outcome": "hold", "in": "1h"}), "scheduled", 0, json!(null)),
        ("bb", json!({"outcome": "snooze", "in": "1h", "error": "b"}), "scheduled", 0, json!("b")),
        ("cc", json!({"outcome": "hold", "in": "1h", "error": "c"}), "scheduled", 0, json!("c")),
        ("d", json!({"outcome": "dead", "error": "never"}), "dead", 1, json!("never")),
        ("e", json!({"outcome": "renew"}), "running", 1, json!(null)),
        ("f", json!({"outcome": "release"}), "ready", 0, json!(null)),
    ] {
        api.post(&format!("/v1/queues/q/jobs?id={id}&key={id}"), "").await.is(201);
        assert_eq!(settle(&api, &claim_one(&api).await, how).await, "ok");
        let job = api.get(&format!("/v1/queues/q/jobs/{id}")).await.is(200);
        let found = json!([job["state"], job["attempt"], job["last_error"]]);
        assert_eq!(found, json!([state, attempt, error]), "{id}");
    }
    assert_eq!(settle(&api, &claim_one(&api).await, json!({"outcome": "done"})).await, "ok");
    api.get("/v1/queues/q/jobs/f").await.refused(404, "only for `keep_done`");
}

async fn the_idempotency_key_outlasts_a_retry_but_not_the_reuse_of_an_id(api: Api) {
    let done = json!({"outcome": "done"});
    let mut keys = Vec::new();
    for how in [json!({"outcome": "retry", "in": "0s"}), done.clone(), done] {
        api.post("/v1/queues/q/jobs?id=a", "").await;
        let job = claim_one(&api).await;
        settle(&api, &job, how).await;
        keys.push(job["idempotency_key"].clone());
    }
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

async fn a_spent_token_is_stale_and_a_cancelled_job_says_so(api: Api) {
    api.post("/v1/queues/q/jobs?id=a", "").await.is(201);
    let job = claim_one(&api).await;
    api.call("DELETE", "/v1/queues/q/jobs/a", "").await.is(200);
    assert_eq!(settle(&api, &job, json!({"outcome": "renew"})).await, "cancelled");
    assert_eq!(settle(&api, &job, json!({"outcome": "done"})).await, "ok");
    assert_eq!(settle(&api, &job, json!({"outcome": "done"})).await, "stale");
}

async fn shutdown_answers_a_long_poll_instead_of_waiting_for_it(api: Api) {
    let stopping = async {
        until_polled(&api).await;
        api.stop().await;
        api.queue("q").send(&b"late"[..]).await.unwrap();
    };
    let (polled, ()) = tokio::join!(api.post("/v1/queues/q/claim?wait=60s", ""), stopping);
    assert_eq!(polled.is(200), json!({"jobs": []}));
}

#[tokio::test]
async fn jobs_on_their_way_to_a_client_that_has_gone_are_handed_back() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let api = Api::open(&format!("redis://127.0.0.1:{}", proxy.port())).await;
    let direct = duely::Duely::connect(redis.url()).await.unwrap().queue::<String>("q");
    api.call("PATCH", "/v1/queues/q", r#"{"lease": "1h"}"#).await.is(200);
    let poll = "POST /v1/queues/q/claim?wait=60s HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let client = api.write(poll).await;
    until_polled(&api).await;

    proxy.delay(Duration::from_secs(2));
    direct.send("job").id("a").await.unwrap();
    eventually("it is claimed", async || direct.stats().await.unwrap().running == 1).await;
    drop(client);
    eventually("it is back", async || direct.stats().await.unwrap().ready == 1).await;
    assert_eq!(direct.get("a").await.unwrap().unwrap().attempt, 0);
}

#[tokio::test]
async fn shutdown_answers_a_send_that_waits_for_room() {
    let api = Api::open("memory://").await;
    api.call("PATCH", "/v1/queues/q", r#"{"capacity": 1}"#).await.is(200);
    // The second request is read as soon as the first is answered.
    let send = "POST /v1/queues/q/jobs?wait=60s HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let answers = api.write(&send.repeat(2)).await;
    answers.peek(&mut [0]).await.unwrap();
    api.get("/v1/queues/q").await.is(200);
    api.stop().await;
    let answers = read_to_end(answers).await;
    assert!(answers.contains("201 Created") && answers.contains("waited for room"), "{answers}");
}
