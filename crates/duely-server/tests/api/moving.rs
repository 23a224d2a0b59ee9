//! A queue that is exported and imported behaves as the old one would have.

use crate::client::{Api, each};
use duely_server::{Addressing, Auth, Gate, Role, Server, Token};
use serde_json::json;

crate::on_each_store!(
    a_held_head_stays_in_front_and_keeps_its_idempotency_key,
    a_job_that_was_cancelled_while_it_ran_stays_cancelled,
    an_id_stays_taken_for_dedupe_for,
    a_key_with_no_job_left_is_still_limited,
);

/// Copies queue `q` to queue `new`.
async fn move_queue(api: &Api) {
    let export = api.get("/v1/queues/q/export").await;
    assert_eq!(export.status, 200, "{}", export.text);
    api.post("/v1/queues/new/import", export.text).await.is(200);
}

async fn set_on_both(api: &Api, settings: &'static str) {
    for queue in ["/v1/queues/q", "/v1/queues/new"] {
        api.call("PATCH", queue, settings).await.is(200);
    }
}

async fn a_held_head_stays_in_front_and_keeps_its_idempotency_key(api: Api) {
    let head = api.start_job("id=head&key=k", "head").await;
    api.post("/v1/queues/q/jobs?key=k", "behind").await.is(201);
    api.settle(&head, json!({"outcome": "hold", "in": "1h"})).await;
    move_queue(&api).await;
    assert_eq!(api.claim("new").await, json!([]));

    api.call("PATCH", "/v1/queues/new/jobs/head?in=0", "").await.is(200);
    let claimed = api.claim("new").await;
    assert_eq!(each(&claimed, "idempotency_key"), json!([head["idempotency_key"]]));
}

async fn a_job_that_was_cancelled_while_it_ran_stays_cancelled(api: Api) {
    api.start_job("id=cancelled", "a").await;
    api.start_job("id=wanted", "b").await;
    api.call("DELETE", "/v1/queues/q/jobs/cancelled", "").await.is(200);
    move_queue(&api).await;
    assert_eq!(each(&api.claim("new").await, "id"), json!(["wanted"]));
}

async fn an_id_stays_taken_for_dedupe_for(api: Api) {
    set_on_both(&api, r#"{"dedupe_for": "1h"}"#).await;
    api.settle(&api.start_job("id=paid", "a").await, json!({"outcome": "done"})).await;
    move_queue(&api).await;
    assert_eq!(api.post("/v1/queues/new/jobs?id=paid", "a").await.is(200)["outcome"], "kept");
    assert_eq!(api.get("/v1/queues/new/jobs").await.is(200)["jobs"], json!([]));
}

async fn a_key_with_no_job_left_is_still_limited(api: Api) {
    set_on_both(&api, r#"{"key_rate": "1/1h"}"#).await;
    api.settle(&api.start_job("key=spent", "a").await, json!({"outcome": "done"})).await;
    move_queue(&api).await;
    for key in ["spent", "fresh"] {
        api.post(&format!("/v1/queues/new/jobs?key={key}"), "").await.is(201);
    }
    assert_eq!(each(&api.claim("new").await, "key"), json!(["fresh"]));
}

struct KnownKeys;

impl Gate for KnownKeys {
    fn admit(&self, job: &mut Addressing) -> Result<(), String> {
        match job.key.as_deref() {
            Some("ops" | "dev") => Ok(()),
            _ => Err("unknown key".into()),
        }
    }
}

#[tokio::test]
async fn a_gate_lets_all_of_an_export_through_but_a_job_that_it_would_refuse() {
    let server = |duely| Server::new(duely, Auth::loopback()).gate("new", KnownKeys);
    let api = Api::start("memory://", server).await;
    set_on_both(&api, r#"{"key_rate": "1/1h", "rate": "4/1h", "dedupe_for": "1h"}"#).await;
    for (options, how) in [
        ("id=done&key=dev", json!({"outcome": "done"})),
        ("id=dead&key=gone", json!({"outcome": "dead"})),
        ("id=remembered", json!({"outcome": "done"})),
        ("id=held&key=ops", json!({"outcome": "hold", "in": "1h"})),
    ] {
        api.settle(&api.start_job(options, "x").await, how).await;
    }
    move_queue(&api).await;
    let copy = api.get("/v1/queues/new/export").await.text;
    for part in ["holding", "key_pace", "rate_starts", r#""state":"remembered""#, "gone"] {
        assert!(copy.contains(part), "{part} in {copy}");
    }
    // With no unfinished job to carry them, the queue's starts get a line of their own.
    api.call("DELETE", "/v1/queues/q/jobs/held", "").await.is(200);
    move_queue(&api).await;

    let stray = r#"{"payload": 1, "key": "gone", "state": "ready"}"#;
    api.post("/v1/queues/new/import", stray).await.refused(400, "unknown key");
}

/// A caller with only the `send` role, and an admin.
async fn sender_and_admin() -> (Api, Api) {
    let sender = Token::new("sender", [Role::Send]).unwrap();
    let admin = Token::new("admin", [Role::Admin]).unwrap();
    let auth = Auth::tokens([sender, admin]).unwrap();
    let api = Api::start("memory://", |duely| Server::new(duely, auth).gate("gated", KnownKeys));
    let api = api.await;
    (api.bearing("sender"), api.bearing("admin"))
}

#[tokio::test]
async fn only_an_admin_imports_a_jobs_history() {
    let (sender, admin) = sender_and_admin().await;
    for path in ["/v1/queues/q/import", "/v1/queues/gated/import"] {
        for (field, value) in [
            ("state", json!("dead")),
            ("sent_at", json!(1_600_000_000)),
            ("attempt", json!(1)),
            ("standing", json!("holding")),
            ("idempotency_key", json!("taken")),
            ("once", json!(true)),
            ("key_pace", json!({"held_until": 4_070_995_200_000_u64, "ends": []})),
            ("rate_starts", json!([[1_600_000_000_000_u64, 9]])),
        ] {
            let new = json!({"payload": 1, "key": "ops"});
            let old = json!({"payload": 2, "key": "ops", "id": field, field: value});
            let reply = sender.post(path, format!("{new}\n{old}\n")).await;
            let problem = reply.refused(403, &format!("line 2: `{field}`"));
            assert_eq!(json!([problem["code"], problem["stored"]]), json!(["forbidden", 1]));
            assert_eq!(admin.post(path, old.to_string()).await.is(200)["created"], 1);
        }
    }
}

#[tokio::test]
async fn a_sender_can_set_no_reserved_header_pass_no_capacity_and_jump_no_lane() {
    let (sender, admin) = sender_and_admin().await;
    admin.call("PUT", "/v1/topics/t/queues/q", "").await.is(204);
    admin.call("PATCH", "/v1/queues/q", r#"{"capacity": 6}"#).await.is(200);
    let jobs = "/v1/queues/q/jobs";
    let topic = "/v1/topics/t/jobs";
    let import = "/v1/queues/q/import";

    for path in [jobs, topic] {
        sender.post(&format!("{path}?header=Duely-Id=1"), "").await.refused(400, "reserved");
    }
    let reserved = r#"{"payload": 1, "headers": {"duely-id": 1}}"#;
    sender.post(import, reserved).await.refused(400, "reserved");
    let value_in_name = format!("{jobs}?header=secret-token:dG9rZW4=");
    sender.post(&value_in_name, "").await.refused(400, "its value in its name");

    sender.post(&format!("{jobs}?key=k"), "first").await.is(201);
    for path in [jobs, topic] {
        sender.post(&format!("{path}?key=k&at=1600000000"), "").await.is(201);
    }
    sender.post(import, r#"{"payload": "", "key": "k", "due": 1600000000}"#).await.is(200);
    for id in ["moved", "replaced"] {
        sender.post(&format!("{jobs}?key=k&in=1h&id={id}"), "").await.is(201);
    }
    sender.call("PATCH", &format!("{jobs}/moved?at=1600000000"), "").await.is(200);
    sender.post(&format!("{jobs}?key=k&id=replaced&replace&at=1600000000"), "").await.is(200);

    for path in [jobs, topic, import] {
        sender.post(path, r#"{"payload": 1}"#).await.refused(429, "full");
    }
    assert_eq!(each(&admin.claim("q").await, "payload"), json!(["first"]));
}
