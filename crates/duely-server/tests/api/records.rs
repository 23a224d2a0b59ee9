//! One id with several records, and actions that must reach the right one.

use crate::client::{Api, each};
use serde_json::{Value, json};

crate::on_each_store!(
    each_dead_record_of_an_id_is_reached_by_its_address,
    a_successor_is_moved_and_cancelled_apart_from_the_job_that_runs,
    a_held_job_that_is_moved_to_now_runs,
    a_failure_says_whether_it_spent_an_attempt,
    a_claim_has_each_field_once,
);

fn path_of(job: &Value) -> String {
    format!("/v1/queues/q/jobs/{}", job["address"].as_str().unwrap())
}

async fn listed(api: &Api, state: &str) -> Value {
    api.get(&format!("/v1/queues/q/jobs?state={state}")).await.is(200)["jobs"].take()
}

async fn each_dead_record_of_an_id_is_reached_by_its_address(api: Api) {
    for price in ["10", "11", "12"] {
        let job = api.start_job("id=x", price).await;
        api.settle(&job, json!({"outcome": "dead", "error": price})).await;
    }
    let dead = listed(&api, "dead").await;
    let oldest = path_of(&dead[0]);
    assert_eq!(api.get("/v1/queues/q/jobs/x").await.is(200), dead[2]);
    assert_eq!(api.get(&oldest).await.is(200), dead[0]);
    assert!(api.get(&format!("{oldest}/why")).await.text.contains(": 10"));

    api.post(&format!("{oldest}/discard"), "").await.is(200);
    api.post(&format!("{oldest}/discard"), "").await.refused(404, "no dead job");
    api.get(&oldest).await.is(404);
    api.post(&format!("{}/retry", path_of(&dead[1])), "").await.is(200);
    assert_eq!(each(&listed(&api, "ready").await, "payload"), json!(["11"]));
    assert_eq!(each(&listed(&api, "dead").await, "payload"), json!(["12"]));

    // A dead record's address must not reach the live job of its id.
    api.call("DELETE", &path_of(&dead[2]), "").await.is(404);
    api.call("PATCH", &path_of(&dead[2]), r#"{"in": "1h"}"#).await.is(404);
    assert_eq!(api.claim("q").await[0]["address"], dead[1]["address"]);
}

async fn a_successor_is_moved_and_cancelled_apart_from_the_job_that_runs(api: Api) {
    let running = api.start_job("id=x", "old").await;
    api.post("/v1/queues/q/jobs?id=x&replace&in=1h", "new").await.is(200);
    let successor = path_of(&listed(&api, "scheduled").await[0]);

    api.call("PATCH", &path_of(&running), r#"{"in": "2h"}"#).await.refused(409, "running");
    let moved = api.call("PATCH", &successor, r#"{"in": "2h"}"#).await.is(200);
    assert_eq!(api.get(&successor).await.is(200)["due"], moved["due"]);
    assert_eq!(api.call("DELETE", &successor, "").await.is(200)["outcome"], "cancelled");
    assert_eq!(listed(&api, "scheduled").await, json!([]));
    api.settle(&running, json!({"outcome": "renew"})).await;
}

async fn a_held_job_that_is_moved_to_now_runs(api: Api) {
    let head = api.start_job("id=head&key=k", "head").await;
    api.post("/v1/queues/q/jobs?key=k", "behind").await.is(201);
    api.settle(&head, json!({"outcome": "hold", "in": "1h"})).await;
    assert_eq!(api.claim("q").await, json!([]));

    api.call("PATCH", "/v1/queues/q/jobs/head?in=0", "").await.is(200);
    let claimed = api.claim("q").await;
    assert_eq!(each(&claimed, "payload"), json!(["head"]));
    api.settle(&claimed[0], json!({"outcome": "done"})).await;
    assert_eq!(each(&api.claim("q").await, "payload"), json!(["behind"]));
}

async fn a_failure_says_whether_it_spent_an_attempt(api: Api) {
    let job = api.start_job("id=x", "x").await;
    api.settle(&job, json!({"outcome": "retry", "in": "0s", "error": "no"})).await;
    let job = &api.claim("q").await[0];
    api.settle(job, json!({"outcome": "snooze", "in": "1h", "error": "later"})).await;
    let job = api.get("/v1/queues/q/jobs/x").await.is(200);
    assert_eq!(each(&job["errors"], "spent_attempt"), json!([true, false]));
}

async fn a_claim_has_each_field_once(api: Api) {
    api.post("/v1/queues/q/jobs?id=x", "").await.is(201);
    let waiting = api.get("/v1/queues/q/jobs/x").await.is(200);
    let claim = api.post("/v1/queues/q/claim", "").await;
    for field in ["idempotency_key", "address"] {
        assert_eq!(claim.text.matches(&format!("\"{field}\"")).count(), 1, "{}", claim.text);
        assert_eq!(claim.is(200)["jobs"][0][field], waiting[field]);
    }
}
