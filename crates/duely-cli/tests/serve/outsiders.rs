//! Clients that know only the manual or the OpenAPI document.

use crate::rig::{Site, answer, in_repository, run};
use duely_testbed::{Process, Redis, eventually};
use serde_json::json;
use std::fs::{self, File};
use std::process::{Command, Stdio};

/// The code blocks of one language in a page, joined.
pub(crate) fn blocks(page: &str, language: &str) -> String {
    let page = fs::read_to_string(in_repository(page)).unwrap();
    page.split("```").filter_map(|block| block.strip_prefix(&format!("{language}\n"))).collect()
}

fn tool(site: &Site, name: &str) -> Command {
    site.command(in_repository(".cache/venv/bin").join(name))
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let (code, printed) = run(command);
    assert_eq!(code, 0, "{printed}");
    printed
}

#[tokio::test]
async fn the_manual_s_curl_commands_work() {
    let site = Site::new();
    let server = site.start(&[]);
    let strict = "set -euo pipefail; curl() { command curl -sS --fail-with-body \"$@\"; }\n";
    let script = strict.to_owned() + &blocks("docs/http.md", "sh");
    let printed =
        succeeds(site.command("bash").args(["-c", &script]).env("DUELY_URL", &server.url));

    assert!(printed.contains(r#"{"results":[{"id":"welcome-8","result":"ok"}]}"#), "{printed}");
    let mail = server.get("/v1/queues/mail").await;
    assert_eq!(json!([mail["scheduled"], mail["ready"], mail["paused"]]), json!([1, 1, true]));
}

#[tokio::test]
async fn the_manual_s_python_worker_is_clean_and_settles_jobs() {
    let site = Site::new().variable("DUELY_TOKEN", "root");
    site.write("worker.py", blocks("docs/http.md", "python"));
    succeeds(tool(&site, "ruff").args(["check", "worker.py"]));
    succeeds(tool(&site, "ruff").args(["format", "--diff", "worker.py"]));
    succeeds(tool(&site, "mypy").args(["--strict", "worker.py"]));

    let (server, output) = (site.start(&[]), site.folder.path().join("output"));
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
    let mut command = tool(&site, "schemathesis");
    command.args(["run", &format!("{}/openapi.json", server.url), "--checks", checks]);
    command.args(["--header", "Authorization: Bearer root", "--request-timeout", "120"]);
    command.args(["--phases", "examples,coverage,fuzzing", "--max-examples", "20", "--seed", "1"]);
    succeeds(command.args(["--suppress-health-check", "all", "--no-color"]));
    assert!(!server.log().contains("panicked"), "{}", server.log());
}
