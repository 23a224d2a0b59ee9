use crate::rig::{Served, Site, answer, hook, posts};
use duely_testbed::{Endpoint, RabbitMq, Redis, Response, eventually};
use serde_json::json;

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_key_or_a_url_outside_allow_is_refused_on_every_way_in() {
    let hook = hook();
    let url = hook.url("");
    let site = Site::with_config(format!(
        "[queues.q.deliver]
        kind = 'webhook'
        allow = ['{url}/open']
        to.ops.url = '{url}/ops'
        to.dev.url = '{url}/dev'"
    ));
    let server = site.start(&[]);
    answer(server.request("PUT", "/v1/topics/t/queues/q")).await;
    let row = |mut row: serde_json::Value| {
        row["payload"] = json!([3]);
        format!("\u{feff}{row}\r\n")
    };
    let closed = format!("{url}/closed");
    let outside = "outside";
    let unknown = "unknown key";
    for (path, body, cause) in [
        (format!("queues/q/jobs?url={closed}"), String::new(), outside),
        (format!("queues/q/jobs?url={url}/open/../closed"), String::new(), outside),
        (format!("queues/q/jobs?header=secret-url={closed}"), String::new(), outside),
        (format!("topics/t/jobs?header=secret-url={closed}"), String::new(), outside),
        (format!("topics/t/jobs?url={url}/open"), String::new(), "for one queue"),
        ("queues/q/import".into(), row(json!({"url": closed})), outside),
        ("queues/q/import".into(), row(json!({"headers": {"secret-url": closed}})), outside),
        ("queues/q/import".into(), format!("\n{}", row(json!({"key": 7}))), "line 2"),
        ("queues/q/jobs?key=opz".into(), String::new(), unknown),
        ("topics/t/jobs?key=opz".into(), String::new(), unknown),
    ] {
        let (status, text) = server.post(&format!("/v1/{path}"), body).await;
        assert!(status == 400 && text.contains(cause), "{path}: {text}");
    }
    let schedule = server.request("PUT", "/v1/schedules/q/s").body(r#"{"every":"1s","key":"opz"}"#);
    assert!(answer(schedule).await.1.contains(unknown));
    assert_eq!(server.get("/v1/queues/q/jobs").await["jobs"], json!([]));

    server.post("/v1/queues/q/jobs?key=ops", "1").await;
    server.post(&format!("/v1/queues/q/jobs?url={url}/open/a"), "2").await;
    server.post("/v1/queues/q/import", row(json!({"url": format!("{url}/open/b")}))).await;
    server.post("/v1/topics/t/jobs?key=dev", "4").await;
    eventually("all four arrive", async || posts(&hook).len() == 4).await;
    assert_eq!(posts(&hook), ["/dev 4", "/open/a 2", "/open/b [3]", "/ops 1"]);
}

async fn unfinished(server: &Served) -> u64 {
    let counts = server.get("/v1/queues/q").await;
    ["scheduled", "ready", "running"].map(|state| counts[state].as_u64().unwrap()).iter().sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn two_servers_on_one_redis_deliver_each_job_once_though_one_restarts() {
    let redis = Redis::start();
    let hook = hook();
    let site = Site::with_config(format!(
        "store = '{}'\n[queues.q.deliver]\nkind = 'webhook'\nurl = '{}/'\nconcurrency = 4",
        redis.url(),
        hook.url("")
    ));
    let mut first = site.start(&[]);
    let second = site.start(&[]);
    let rows: String = (100..400).map(|n| format!("{{\"payload\": {n}}}\n")).collect();
    assert_eq!(first.post("/v1/queues/q/import", rows).await.0, 200);
    eventually("delivery is under way", async || posts(&hook).len() >= 30).await;
    first.stop();
    let first = site.start(&[]);
    eventually("all are settled", async || unfinished(&first).await == 0).await;

    assert_eq!(posts(&hook), (100..400).map(|n| format!("/ {n}")).collect::<Vec<_>>());
    let metrics = second.get("/metrics").await;
    assert!(metrics.as_str().unwrap().contains(r#"duely_lateness_seconds_bucket{queue="q",le="#));
}

/// As in a container that holds nothing but the program.
fn without_ca_roots(url: &str) -> Site {
    let site =
        Site::with_config(format!("queues.q.deliver = {{ kind = 'webhook', url = '{url}' }}"));
    site.write("none.pem", "");
    site.variable("SSL_CERT_FILE", "none.pem")
}

#[tokio::test]
async fn plain_http_needs_no_ca_roots() {
    let hook = hook();
    let site = without_ca_roots(&hook.url("/"));
    let server = site.start(&[]);
    server.post("/v1/queues/q/jobs", "1").await;
    eventually("it arrives", async || posts(&hook) == ["/ 1"]).await;
}

// Other systems keep their roots where no variable hides them.
#[cfg(target_os = "linux")]
#[test]
fn https_without_ca_roots_is_refused_with_the_remedy() {
    let (code, printed) = without_ca_roots("https://127.0.0.1/").check(&[]);
    assert!(code == 2 && printed.contains("install the system's CA certificates"), "{printed}");
}

#[tokio::test]
async fn a_200_that_fails_success_is_logged_without_the_credential_that_it_repeats() {
    let hook = Endpoint::start(|request| {
        let message = format!("bad login {}", request.headers["authorization"]);
        Response::new(200, json!({ "code": 500, "msg": message }))
    });
    let url = hook.url("/").replace("://", "://me:hunter2@");
    let table = format!("kind = 'webhook', url = '{url}', success = {{ code = [0, 200] }}");
    let site = Site::with_config(format!("[queues.q]\nattempts = 1\ndeliver = {{ {table} }}"));
    let mut server = site.start(&[]);
    server.post("/v1/queues/q/jobs", "1").await;
    eventually("it is dead", async || server.get("/v1/queues/q").await["dead"] == 1).await;

    let log = server.stop();
    let credential = hook.requests()[0].headers["authorization"].replace("Basic ", "");
    assert!(log.contains("code 500: bad login …") && !log.contains(&credential), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn on_every_store_the_jobs_that_a_pause_put_off_arrive_at_their_first_attempt() {
    let redis = Redis::start();
    let broker = RabbitMq::start();
    for store in ["sqlite://duely.db".into(), redis.url(), broker.url()] {
        let mut refusal = Some(Response::new(429, "").header("retry-after", "2.5"));
        let hook = Endpoint::start(move |_| refusal.take().unwrap_or(Response::new(204, "")));
        let table = format!("kind = 'webhook', url = '{}', concurrency = 4", hook.url("/"));
        let site = Site::with_config(format!("[queues.q]\nattempts = 1\ndeliver = {{ {table} }}"));
        let mut server = site.start(&["--store", &store]);
        let rows: String = (0..100).map(|n| format!("{{\"payload\": {n}}}\n")).collect();
        assert_eq!(server.post("/v1/queues/q/import", rows).await.0, 200);
        eventually("all arrive", async || posts(&hook).len() == 101).await;

        let mut distinct = posts(&hook);
        distinct.dedup();
        assert_eq!(distinct.len(), 100, "{store}");
        let log = server.stop();
        assert!(log.contains("pausing its jobs") && !log.contains("a job failed"), "{log}");
    }
}
