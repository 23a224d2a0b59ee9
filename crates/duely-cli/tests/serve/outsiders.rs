//! Clients that know only the manual or the OpenAPI document.

use crate::manual::Page;
use crate::rig::{Site, answer, succeeds};
use duely_testbed::{Process, Redis, eventually};
use serde_json::json;
use std::fs::{self, File};
use std::process::Stdio;

#[tokio::test]
async fn the_manual_s_curl_commands_work() {
    let site = Site::new();
    let server = site.start(&[]);
    let strict = "set -euo pipefail; curl() { command curl -sS --fail-with-body \"$@\"; }\n";
    let script = strict.to_owned() + &Page::read("docs/http.md").code("sh").concat();
    let printed =
        succeeds(site.command("bash").args(["-c", &script]).env("DUELY_URL", &server.url));

    assert!(printed.contains(r#"{"results":[{"id":"welcome-8","result":"ok"}]}"#), "{printed}");
    let mail = server.get("/v1/queues/mail").await;
    assert_eq!(json!([mail["scheduled"], mail["ready"], mail["paused"]]), json!([1, 1, true]));
}

#[tokio::test]
async fn the_manual_s_python_worker_settles_jobs() {
    let site = Site::new().variable("DUELY_TOKEN", "root");
    site.write("worker.py", Page::read("docs/http.md").code("python").concat());

    let server = site.start(&[]);
    let output = site.folder.path().join("output");
    let mut python = site.command("python3");
    python.args(["-S", "worker.py"]).env("DUELY_URL", &server.url).stderr(Stdio::null());
    let _worker = Process::spawn(python.stdout(File::create(&output).unwrap()));
    let call = async |method, path: &str, body: &'static str| {
        let request = server.request(method, &format!("/v1/queues/mail{path}"));
        answer(request.bearer_auth("root").body(body)).await
    };
    call("POST", "/jobs?id=bad", "{}").await;
    call("POST", "/jobs?id=good&in=200ms", r#"{"user": "李"}"#).await;
    eventually("the good job is done", async || call("GET", "/jobs/good", "").await.0 == 404).await;
    assert_eq!(fs::read_to_string(output).unwrap(), "welcome, user 李\n");
    assert!(call("GET", "/jobs/bad", "").await.1.contains("KeyError('user')"));
}

#[tokio::test]
async fn schemathesis_meets_no_server_error_and_no_answer_that_the_document_lacks() {
    let redis = Redis::start();
    let site = Site::new().variable("DUELY_TOKEN", "root");
    let server = site.start(&["--store", &redis.url()]);
    // The document's examples name these, so that answers are not all empty.
    let rows = r#"{"id": "order-7", "key": "k", "payload": "a", "expires_in": "1d"}
        {"payload_base64": "/w==", "state": "dead", "attempt": 1, "last_error": "no"}"#;
    let import = server.request("POST", "/v1/queues/orders/import").bearer_auth("root").body(rows);
    assert_eq!(answer(import).await.0, 200);

    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
                  response_schema_conformance,unsupported_method,ignored_auth";
    let mut command = site.tool("schemathesis");
    command.args(["run", &format!("{}/openapi.json", server.url), "--checks", checks]);
    command.args(["--header", "Authorization: Bearer root", "--request-timeout", "120"]);
    command.args(["--phases", "examples,coverage,fuzzing", "--max-examples", "20", "--seed", "1"]);
    succeeds(command.args(["--suppress-health-check", "all", "--no-color"]));
    assert!(!server.log().contains("panicked"), "{}", server.log());
}
