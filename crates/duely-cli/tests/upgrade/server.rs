//! `duely serve`, of either build.

use crate::binary::{Binary, Running};
use reqwest::Client;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

pub(crate) struct Server {
    pub running: Running,
    url: String,
    http: Client,
}

impl Server {
    pub(crate) fn start(binary: &Binary) -> Self {
        let mut command = binary.command("serve --listen 127.0.0.1:0");
        let mut running = Running::start(command.stdout(Stdio::piped()));
        let stdout = running.process.child().stdout.take().unwrap();
        let line = BufReader::new(stdout).lines().next();
        let line = line.unwrap_or_else(|| panic!("{}", running.log())).unwrap();
        let url = format!("{}/v1", &line[line.find("http://").unwrap()..]);
        let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { running, url, http }
    }

    /// The status and the body of the answer to a request such as `GET /queues`.
    pub(crate) async fn ask(&self, request: &str, body: impl ToString) -> (u16, String) {
        let (method, path) = request.split_once(' ').unwrap();
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        let response = request.body(body.to_string()).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub(crate) async fn ok(&self, request: &str, body: impl ToString) -> Value {
        let (status, text) = self.ask(request, body).await;
        assert!(status < 300, "{request}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Claims exactly this many jobs.
    pub(crate) async fn claim(&self, queue: &str, count: usize) -> Vec<Value> {
        let mut jobs = Vec::new();
        while jobs.len() < count {
            let request = format!("POST /queues/{queue}/claim?max={}&wait=60s", count - jobs.len());
            let answer = self.ok(&request, "").await;
            let claimed = answer["jobs"].as_array().unwrap();
            assert!(!claimed.is_empty(), "{queue} gave {} jobs of {count}", jobs.len());
            jobs.extend_from_slice(claimed);
        }
        jobs
    }

    /// Settles a claimed job with a verdict that lacks only its token, and returns the result.
    pub(crate) async fn settle(&self, job: &Value, mut verdict: Value) -> String {
        verdict["token"] = job["token"].clone();
        let request = format!("POST /queues/{}/settle", job["queue"].as_str().unwrap());
        let answer = self.ok(&request, json!([verdict])).await;
        answer["results"][0]["result"].as_str().unwrap().into()
    }

    /// Tries every kind of change to queue `q`, where `job` is running and job `waiting` waits.
    /// Checks that the store refuses each, and returns the reasons.
    pub(crate) async fn refusals(&self, job: &Value) -> Vec<String> {
        let verdict = |outcome| json!([{"token": job["token"], "outcome": outcome}]).to_string();
        let requests = [
            ("POST /queues/q/jobs", "plain".into()),
            ("POST /queues/q/jobs?id=new&key=lane", "keyed".into()),
            ("POST /queues/q/jobs?id=waiting&replace=true", "replacement".into()),
            ("POST /queues/q/import", json!({"payload": "imported"}).to_string()),
            ("POST /topics/news/jobs", "published".into()),
            ("POST /queues/q/claim", String::new()),
            ("POST /queues/q/settle", verdict("done")),
            ("POST /queues/q/settle", verdict("renew")),
            ("POST /queues/q/settle", verdict("release")),
            ("DELETE /queues/q/jobs/waiting", String::new()),
            ("PATCH /queues/q/jobs/waiting", json!({"in": "5h"}).to_string()),
            ("POST /queues/q/retry?state=dead", String::new()),
            ("POST /queues/q/purge", String::new()),
            ("PATCH /queues/q", json!({"paused": true}).to_string()),
            ("PUT /schedules/q/new", json!({"every": "1h"}).to_string()),
            ("DELETE /schedules/ticks/often", String::new()),
            // A look can change a queue too, as it ends the leases that have lapsed.
            ("GET /queues/q", String::new()),
            ("GET /queues/q/jobs", String::new()),
            ("GET /queues/q/keys", String::new()),
        ];
        let mut reasons = Vec::new();
        for (request, body) in requests {
            let (status, reason) = self.ask(request, body).await;
            assert_eq!(status, 500, "{request}: {reason}");
            reasons.push(reason);
        }
        reasons
    }
}
