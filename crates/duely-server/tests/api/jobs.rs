use crate::client::{Api, each};
use serde_json::{Value, json};

crate::on_each_store!(
    a_job_keeps_its_options_and_its_bytes,
    a_taken_id_is_kept_or_replaced,
    any_text_can_be_addressed_as_an_id,
    a_job_is_moved_explained_and_cancelled,
    a_listing_pages_through_every_job_once,
    a_filter_changes_only_the_jobs_that_match,
    a_full_queue_says_when_to_try_again,
    an_export_is_imported_whole,
    a_bad_row_is_named_and_those_before_it_are_counted,
    a_secret_header_reaches_the_worker_and_no_listing,
);

async fn a_job_keeps_its_options_and_its_bytes(api: Api) {
    let options = "id=a&at=2099-01-02T08:00:00+08:00&key=k&priority=high&header=x=1=2&header=y=中";
    let sent = api.post(&format!("/v1/queues/q/jobs?{options}"), "a+b=%20\r\n").await.is(201);
    assert_eq!(sent, json!({"id": "a", "due": "2099-01-02T00:00:00.000Z", "outcome": "created"}));
    let job = api.get("/v1/queues/q/jobs/a").await.is(200);
    assert_eq!(
        json!([job["payload"], job["key"], job["priority"], job["headers"], job["state"]]),
        json!(["a+b=%20\r\n", "k", "high", {"x": "1=2", "y": "中"}, "scheduled"])
    );

    api.post("/v1/queues/q/jobs?id=b&expires-in=1h", vec![0xff, 0]).await.is(201);
    let job = api.get("/v1/queues/q/jobs/b").await.is(200);
    assert_eq!(job["payload_base64"], "/wA=");
    assert!(job["expires_at"].is_string());

    let local = api.post("/v1/queues/q/jobs?at=2099-01-02 08:00:00&tz=Asia/Shanghai", "").await;
    assert_eq!(local.is(201)["due"], sent["due"]);
}

#[tokio::test]
async fn a_time_from_another_program_is_read_whether_or_not_its_plus_is_encoded() {
    let api = Api::open("memory://").await;
    for time in [
        "2099-06-01 09:00:00 +0800",
        "2099-06-01 09:00:00.000 +0800 CST m=+0.001",
        "2099-06-01 05:00:00 +0400 +04",
        "2099-05-31 20:00:00 -0500",
        "2099-06-01T09:00+08:00[Asia/Shanghai]",
        "Mon Jun 01 01:00:00 UTC 2099",
        "Mon Jun 01 2099 09:00:00 GMT+0800 (China Standard Time)",
        "Mon, 01 Jun 2099 01:00:00 GMT",
    ] {
        for time in [time, &time.replace('+', "%2B")] {
            let sent = api.post(&format!("/v1/queues/q/jobs?at={time}"), "").await.is(201);
            assert_eq!(sent["due"], "2099-06-01T01:00:00.000Z", "{time}");
        }
    }
}

async fn a_taken_id_is_kept_or_replaced(api: Api) {
    api.post("/v1/queues/q/jobs?id=a&in=1h", "one").await.is(201);
    assert_eq!(api.post("/v1/queues/q/jobs?id=a", "two").await.is(200)["outcome"], "kept");
    let replaced = api.post("/v1/queues/q/jobs?id=a&replace", "three").await.is(200);
    assert_eq!(replaced["outcome"], "replaced");
    assert_eq!(api.get("/v1/queues/q/jobs/a").await.is(200)["payload"], "three");
    api.post("/v1/queues/q/jobs?id=a&replace=true&key=k", "").await.refused(409, "key");

    api.post("/v1/queues/q/jobs?unique", "same").await.is(201);
    assert_eq!(api.post("/v1/queues/q/jobs?unique=1", "same").await.is(200)["outcome"], "kept");
}

async fn any_text_can_be_addressed_as_an_id(api: Api) {
    for id in ["a/b", "a/why", "%", "%2F", "a b+c?d#e", "订单", "-", ".", ".."] {
        let encoded: String = id.bytes().map(|byte| format!("%{byte:02X}")).collect();
        api.post(&format!("/v1/queues/q/jobs?id={encoded}"), "").await.is(201);
        if !id.starts_with('.') {
            assert_eq!(api.get(&format!("/v1/queues/q/jobs/{encoded}")).await.is(200)["id"], id);
        }
        api.get(&format!("/v1/queues/q/jobs/-/why?id={encoded}")).await.is(200);
        let cancelled = api.call("DELETE", &format!("/v1/queues/q/jobs/-?id={encoded}"), "").await;
        assert_eq!(cancelled.is(200), json!({"id": id, "outcome": "cancelled"}));
    }
}

async fn a_job_is_moved_explained_and_cancelled(api: Api) {
    let job = "/v1/queues/q/jobs/a";
    api.post("/v1/queues/q/jobs?id=a", "").await.is(201);
    let moved = api.call("PATCH", job, r#"{"at": 4070995200}"#).await.is(200);
    assert_eq!(moved, json!({"id": "a", "due": "2099-01-02T00:00:00.000Z"}));
    assert_eq!(api.get(&format!("{job}/why")).await.is(200)["reason"], "not_due");
    api.call("PATCH", &format!("{job}?in=0s"), "").await.is(200);
    assert_eq!(api.get(&format!("{job}/why")).await.is(200)["reason"], "no_worker");
    api.call("PATCH", job, "").await.refused(400, "`in` or `at`");

    api.post("/v1/queues/q/claim", "").await.is(200);
    api.call("PATCH", job, r#"{"in": "1h"}"#).await.refused(409, "running");
    assert_eq!(api.call("DELETE", job, "").await.is(200)["outcome"], "was_running");
    api.call("DELETE", "/v1/queues/q/jobs/b", "").await.refused(404, "no unfinished job \"b\"");
}

async fn a_listing_pages_through_every_job_once(api: Api) {
    for id in 0..5 {
        api.post(&format!("/v1/queues/q/jobs?id={id}&in=1h"), "").await.is(201);
    }
    api.post("/v1/queues/q/jobs?id=ready", "").await.is(201);
    let path = "/v1/queues/q/jobs?state=scheduled&limit=3";
    let first = api.get(path).await.is(200);
    let second = api.get(&format!("{path}&cursor={}", first["next"].as_str().unwrap())).await;
    let second = second.is(200);
    assert_eq!(each(&first["jobs"], "id"), json!(["0", "1", "2"]));
    assert_eq!(each(&second["jobs"], "id"), json!(["3", "4"]));
    assert_eq!(second["next"], json!(null));
}

async fn a_filter_changes_only_the_jobs_that_match(api: Api) {
    for key in ["a", "b", "c", "d", "e"] {
        api.post(&format!("/v1/queues/q/jobs?key={key}&id={key}"), "").await.is(201);
    }
    let claimed = api.post("/v1/queues/q/claim?max=5", "").await.is(200);
    let tokens = claimed["jobs"].as_array().unwrap().iter();
    let dead: Vec<_> =
        tokens.map(|job| json!({"token": job["token"], "outcome": "dead"})).collect();
    api.post("/v1/queues/q/settle", json!(dead).to_string()).await.is(200);

    let count = async |path, body| {
        api.post(&format!("/v1/queues/q/{path}"), body).await.is(200)["count"].clone()
    };
    api.post("/v1/queues/q/jobs/a/retry", "").await.is(200);
    api.post("/v1/queues/q/jobs/b/discard", "").await.is(200);
    api.post("/v1/queues/q/jobs/a/discard", "").await.refused(404, "no dead job");
    assert_eq!(count("retry?key=c", "").await, 1);
    assert_eq!(count("reschedule?state=ready", r#"{"in":"1h"}"#).await, 2);
    assert_eq!(count("cancel?key=a", "").await, 1);
    api.post("/v1/queues/q/purge", r#"{"state":"dead"}"#).await.refused(400, "in the query");
    api.post("/v1/queues/q/purge?key=", "").await.refused(400, "empty");
    assert_eq!(count("purge?state=dead", "").await, 2);
    assert_eq!(each(&api.get("/v1/queues/q/jobs").await.is(200)["jobs"], "id"), json!(["c"]));
}

async fn a_full_queue_says_when_to_try_again(api: Api) {
    api.call("PATCH", "/v1/queues/q", r#"{"capacity": 1}"#).await.is(200);
    api.post("/v1/queues/q/jobs?id=a", "").await.is(201);
    let refusal = api.post("/v1/queues/q/jobs", "").await;
    assert_eq!(refusal.refused(429, "full")["code"], "full");
    assert_eq!(refusal.headers["retry-after"], "1");

    let (waited, _) = tokio::join!(
        api.post("/v1/queues/q/jobs?wait=60s", ""),
        api.call("DELETE", "/v1/queues/q/jobs/a", "")
    );
    waited.is(201);
}

async fn an_export_is_imported_whole(api: Api) {
    let row = |id| json!({"id": id, "in": "1h", "payload": [id], "headers": {"secret-x": "y"}});
    let rows: String = (0..2500).map(|id| format!("{}\r\n", row(id))).collect();
    let imported = api.post("/v1/queues/q/import", format!("\u{feff}{rows}\n")).await.is(200);
    assert_eq!(imported, json!({"created": 2500, "kept": 0, "replaced": 0}));

    let export = api.get("/v1/queues/q/export").await.text;
    assert_eq!(export.lines().filter(|line| line.contains(r#"{"secret-x":"y"}"#)).count(), 2500);
    api.post("/v1/queues/copy/import", export.clone()).await.is(200);
    let copy = api.get("/v1/queues/copy/export").await.text;
    assert!(wherever(&copy) == wherever(&export));
}

/// The lines of an export, without the fields that say where each job was.
fn wherever(export: &str) -> Vec<Value> {
    let read = |line| {
        let mut job: Value = serde_json::from_str(line).unwrap();
        job["queue"].take();
        job["address"].take();
        job
    };
    export.lines().map(read).collect()
}

async fn a_bad_row_is_named_and_those_before_it_are_counted(api: Api) {
    let rows = "{\"payload\": 1}\n{\"payload\": 2, \"kee\": \"k\"}\n{\"payload\": 3}";
    let reply = api.post("/v1/queues/q/import", rows).await;
    assert_eq!(
        reply.refused(400, "line 2: unknown field \"kee\"; did you mean `key`")["stored"],
        1
    );
    assert_eq!(api.get("/v1/queues/q").await.is(200)["ready"], 1);

    let endless = format!("{{\"payload\": 4}}\n{}", " ".repeat(6 * (1 << 20) + (257 << 10)));
    let reply = api.post("/v1/queues/q/import", endless).await;
    assert_eq!(reply.refused(413, "line 2: it is over the limit")["stored"], 1);
}

async fn a_secret_header_reaches_the_worker_and_no_listing(api: Api) {
    api.post("/v1/queues/q/jobs?id=a&header=secret-token=hunter2", "").await.is(201);
    for path in ["/v1/queues/q/jobs", "/v1/queues/q/jobs/a"] {
        assert!(api.get(path).await.text.contains(r#""secret-token":"***""#));
    }
    let claimed = api.post("/v1/queues/q/claim", "").await.is(200);
    assert_eq!(claimed["jobs"][0]["headers"], json!({"secret-token": "hunter2"}));
}
