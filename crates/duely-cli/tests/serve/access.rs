use crate::rig::{Site, answer, hook};
use duely_testbed::{Redis, eventually};

#[tokio::test]
async fn with_no_token_a_foreign_host_and_a_cross_site_request_are_refused() {
    let site = Site::new();
    let server = site.start(&[]);
    let send = || server.request("POST", "/v1/queues/q/jobs");
    assert_eq!(answer(send().header("host", "shop.example")).await.0, 403);
    assert_eq!(answer(send().header("origin", "https://shop.example")).await.0, 403);
    assert_eq!(answer(send().header("sec-fetch-site", "cross-site")).await.0, 403);
    assert_eq!(answer(send()).await.0, 201);
    assert_eq!(server.get("/v1/queues/q").await["ready"], 1);
    assert!(site.folder.path().join("duely.db").exists());
}

#[tokio::test]
async fn a_token_has_only_its_roles_and_queues() {
    let config = "[[tokens]]\ntoken = '${SHOP}'\nroles = ['send']\nqueues = ['q']";
    let site = Site::with_config(config).variable("SHOP", "shop\n").variable("DUELY_TOKEN", "root");
    let server = site.start(&[]);
    for (token, path, status) in [
        ("shop", "q/jobs", 201),
        ("shop", "other/jobs", 403),
        ("shop", "q/claim", 403),
        ("root", "q/claim", 200),
        ("nobody", "q/jobs", 401),
    ] {
        let request = server.request("POST", &format!("/v1/queues/{path}")).bearer_auth(token);
        assert_eq!(answer(request).await.0, status, "{token} on {path}");
    }
}

#[test]
fn an_address_beyond_loopback_needs_a_token_and_a_named_store() {
    let open = "--listen=0.0.0.0:8090";
    let store = "--store=memory://";
    let with_token = |token| Site::new().variable("DUELY_TOKEN", token);
    for ((code, printed), expected, cause) in [
        (Site::new().check(&[open, store]), 2, "needs a token"),
        (with_token("").check(&[open, store]), 2, "DUELY_TOKEN: the token is empty"),
        (with_token("root").check(&[open]), 2, "needs a store that was named"),
        (with_token("root").check(&[open, store]), 0, "valid"),
    ] {
        assert!(code == expected && printed.contains(cause), "{code}: {printed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_log_error_listing_or_metric_shows_a_secret() {
    let redis = Redis::start_with(&["--requirepass", "hushStore"]);
    let hook = hook();
    let port = redis.port();
    let hook = hook.url("");
    let site = Site::with_config(format!(
        "store = 'redis://:hushStore@127.0.0.1:{port}'
        [queues.q]
        attempts = 1
        [queues.q.deliver]
        kind = 'webhook'
        url = '{hook}/broken/hushPathToken?token=hushQuery'
        secret = 'whsec_hushSigningKeyhushSigningKey0000'
        allow = ['{hook}/broken']"
    ));
    let site = site.variable("DUELY_TOKEN", "hushToken").variable("DUELY_LOG", "trace");
    let mut server = site.start(&["--json"]);
    let call = async |method, path: &str| {
        answer(server.request(method, path).bearer_auth("hushToken")).await.1
    };
    let mut shown = answer(server.request("GET", "/v1/me").bearer_auth("hushWrong")).await.1;
    let own = format!("url={hook}/broken/own%3Ftoken=hushOwn");
    for options in ["id=a", &format!("id=b&{own}"), &format!("url={hook}/hushRefused")] {
        shown += &call("POST", &format!("/v1/queues/q/jobs?{options}")).await;
    }
    eventually("both fail", async || call("GET", "/v1/queues/q").await.contains(r#""dead":2"#))
        .await;
    for path in ["", "/jobs", "/jobs/a/why", "/jobs/b", "/jobs/b/why", "/keys", "/workers"] {
        shown += &call("GET", &format!("/v1/queues/q{path}")).await;
    }
    for path in ["/v1/me", "/v1/doctor", "/metrics"] {
        shown += &call("GET", path).await;
    }
    redis.kill();
    shown += &call("POST", &format!("/v1/queues/q/jobs?{own}")).await;
    shown += &call("GET", "/readyz").await;
    let log = server.stop();

    assert!(shown.contains(r#"duely_outcomes_total{queue="q",outcome="dead"} 2"#), "{shown}");
    assert!(shown.contains(r#""status":503"#) && log.contains("/v1/queues/{queue}/jobs"));
    for line in log.lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).is_ok(), "{line}");
    }
    assert_eq!(shown.lines().chain(log.lines()).find(|line| line.contains("hush")), None);
}
