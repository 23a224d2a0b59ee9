use crate::rig::{PATIENCE, Site, answer};
use duely_testbed::{RabbitMq, Redis, eventually};
use serde_json::{Value, json};

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_answers_the_long_polls_and_keeps_the_jobs() {
    let site = Site::new();
    let mut server = site.start(&[]);
    server.post("/v1/queues/q/jobs?id=a&in=1h", "later").await;
    let poll = tokio::spawn(answer(server.request("POST", "/v1/queues/q/claim?wait=60s")));
    let polled = async || server.get("/v1/queues/q/workers").await["workers"] != json!([]);
    eventually("the poll begins", polled).await;

    let log = server.stop();
    assert_eq!(poll.await.unwrap(), (200, r#"{"jobs":[]}"#.into()));
    assert!(log.contains("stopping") && !log.contains("WARN"), "{log}");
    assert_eq!(site.start(&[]).get("/v1/queues/q/jobs/a").await["payload"], "later");
}

#[tokio::test]
async fn two_servers_share_their_claims_and_make_one_job_a_tick() {
    let redis = Redis::start();
    let site = Site::new().variable("DUELY_STORE", &redis.url());
    let first = site.start(&[]);
    let second = site.start(&[]);
    for server in [&first, &second] {
        answer(server.request("PUT", "/v1/schedules/q/s").body(r#"{"every": "100ms"}"#)).await;
    }
    eventually("it ticks", async || first.get("/v1/queues/q").await["ready"].as_u64() > Some(9))
        .await;
    let claimed = first.post("/v1/queues/q/claim?max=10", "").await.1;
    let claimed: Value = serde_json::from_str(&claimed).unwrap();
    let jobs = claimed["jobs"].as_array().unwrap();
    assert!(jobs.is_sorted_by(|a, b| a["due"].as_str() < b["due"].as_str()), "{claimed}");

    let done = json!([{"token": jobs[0]["token"], "outcome": "done"}]).to_string();
    assert!(second.post("/v1/queues/q/settle", done).await.1.contains(r#""result":"ok""#));
}

#[test]
fn a_part_that_cannot_start_ends_the_server_with_its_reason() {
    let broker = RabbitMq::start();
    let site =
        Site::with_config("queues.q.deliver = { kind = 'webhook', url = 'http://127.0.0.1/' }");
    // That is shorter than the time that a delivery may take.
    let mut server = site.start(&["--store", &format!("{}?consumer_timeout=1m", broker.url())]);
    assert_eq!(server.process.wait(PATIENCE).code(), Some(1));
    assert!(server.log().contains("takes a job back after 1m"), "{}", server.log());
}

#[tokio::test]
async fn on_rabbitmq_jobs_flow_and_what_a_broker_cannot_do_is_no_server_error() {
    let broker = RabbitMq::start();
    let site = Site::new();
    let mut server = site.start(&["--store", &broker.url()]);
    server.get("/readyz").await;
    assert_eq!(server.post("/v1/queues/q/jobs?in=200ms", "hi").await.0, 201);
    let claimed = server.post("/v1/queues/q/claim?wait=60s", "").await.1;
    let job = serde_json::from_str::<Value>(&claimed).unwrap()["jobs"][0].take();
    assert_eq!(job["payload"], "hi");
    let done = json!([{"token": job["token"], "outcome": "done"}]).to_string();
    assert!(server.post("/v1/queues/q/settle", done).await.1.contains(r#""result":"ok""#));
    assert_eq!(server.get("/v1/queues/q").await["ready"], 0);

    for (method, path) in [("GET", ""), ("DELETE", "/q/jobs/a"), ("POST", "/q/jobs?key=k")] {
        let (status, text) = answer(server.request(method, &format!("/v1/queues{path}"))).await;
        assert!(status == 422 && text.contains("unsupported"), "{path}: {text}");
    }
    assert!(server.get("/metrics").await.as_str().unwrap().contains("duely_store_up 1"));
    let log = server.stop();
    assert!(!log.contains("WARN"), "{log}");
}
