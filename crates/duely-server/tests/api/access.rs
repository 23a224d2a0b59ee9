use crate::client::{Api, each};
use duely_server::{Auth, Role, Server, Token};
use serde_json::json;

const ROLES: [(&str, Role); 4] =
    [("send", Role::Send), ("work", Role::Work), ("read", Role::Read), ("admin", Role::Admin)];

/// A token named after each role, and `limited`, an admin of `mine` and `mine.*`.
async fn guarded() -> Api {
    let tokens = ROLES.map(|(name, role)| Token::new(name, [role]).unwrap());
    let limited = Token::new("limited", [Role::Admin]).unwrap().queues(["mine", "mine.*"]).unwrap();
    let auth = Auth::tokens(tokens.into_iter().chain([limited.name("shop")])).unwrap();
    Api::start("memory://", |duely| Server::new(duely, auth)).await
}

#[tokio::test]
async fn every_route_needs_the_role_and_the_queue_that_its_document_names() {
    let api = guarded().await;
    let document = api.get("/openapi.json").await.is(200);
    let mut open = Vec::new();
    for (route, item) in document["paths"].as_object().unwrap() {
        let path = route.replace(['{', '}'], "");
        for (method, operation) in item.as_object().unwrap().iter().filter(|it| it.1.is_object()) {
            let method = method.to_uppercase();
            let Some(needs) = operation["security"][0]["token"].as_array() else {
                open.push(route);
                continue;
            };
            api.call(&method, &path, "").await.refused(401, "Bearer");
            api.bearing("admin2").call(&method, &path, "").await.refused(401, "no such token");
            for (role, _) in ROLES {
                let allowed = role == "admin" || needs.iter().all(|needed| needed == role);
                let status = api.bearing(role).call(&method, &path, "").await.status;
                assert_eq!(![401, 403].contains(&status), allowed, "{role}: {method} {path}");
            }
            if route.contains("{queue}") {
                api.bearing("limited").call(&method, &path, "").await.refused(403, "limited");
            }
        }
    }
    assert_eq!(open, ["/healthz", "/readyz"]);
}

#[tokio::test]
async fn a_limited_token_neither_sees_nor_reaches_other_queues() {
    let api = guarded().await;
    let admin = api.bearing("admin");
    let limited = api.bearing("limited");
    for queue in ["mine", "mine.too", "minefield"] {
        admin.post(&format!("/v1/queues/{queue}/jobs"), "").await.is(201);
        admin.call("PUT", &format!("/v1/topics/all/queues/{queue}"), "").await.is(204);
        admin.call("PUT", &format!("/v1/schedules/{queue}/s"), r#"{"every":"1d"}"#).await.is(200);
    }
    let queues = limited.get("/v1/queues").await.is(200);
    assert_eq!(each(&queues["queues"], "name"), json!(["mine", "mine.too"]));
    for path in ["/v1/topics", "/v1/schedules", "/metrics"] {
        let text = limited.get(path).await.text;
        assert!(text.contains("mine.too") && !text.contains("minefield"), "{text}");
    }
    limited.get("/v1/doctor").await.refused(403, "limited");
    assert!(admin.get("/v1/doctor").await.text.contains("minefield"));
    limited.get("/v1/schedules?queue=minefield").await.refused(403, "limited");
    limited.call("PUT", "/v1/topics/other/queues/mine", "").await.refused(403, "limited");

    limited.post("/v1/topics/all/jobs", "").await.refused(403, "may not send");
    admin.call("DELETE", "/v1/topics/all/queues/minefield", "").await.is(204);
    limited.post("/v1/topics/all/jobs", "").await.is(201);
}

#[tokio::test]
async fn a_caller_learns_what_it_may_do() {
    let api = guarded().await;
    let me = api.bearing("limited").get("/v1/me").await.is(200);
    assert_eq!(
        json!([me["name"], me["roles"], me["queues"]]),
        json!(["shop", ["send", "work", "read", "admin"], ["mine", "mine.*"]])
    );
    let me = api.bearing("read").get("/v1/me").await.is(200);
    assert_eq!(json!([me["roles"], me["queues"]]), json!([["read"], null]));
    assert_eq!(api.get("/v1/me").await.headers["www-authenticate"], "Bearer");
}

#[tokio::test]
async fn a_foreign_host_is_refused_unless_a_token_is_needed() {
    let api = Api::open("memory://").await;
    for host in ["shop.example", "localhost.shop.example", "127.0.0.1.shop.example:8090", ""] {
        for path in ["/", "/healthz", "/v1/queues"] {
            api.with("host", host).get(path).await.refused(403, "only to localhost");
        }
    }
    for host in ["localhost", "LOCALHOST:8090", "127.0.0.2", "[::1]:8090"] {
        api.with("host", host).get("/v1/queues").await.is(200);
    }
    guarded().await.bearing("read").with("host", "shop.example").get("/v1/queues").await.is(200);
}

#[tokio::test]
async fn a_cross_site_request_is_refused_with_or_without_a_token() {
    for api in [Api::open("memory://").await, guarded().await.bearing("admin")] {
        for (name, value) in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "https://shop.example"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
        ] {
            let page = api.with(name, value).with("sec-fetch-dest", "document");
            page.post("/v1/queues/q/jobs", "").await.refused(403, "another site");
            page.get("/v1/queues").await.refused(403, "another site");
        }
        assert_eq!(api.queue("q").stats().await.unwrap().ready, 0);
        let own = api.with("origin", &format!("http://{}", api.address));
        own.post("/v1/queues/q/jobs", "").await.is(201);
        api.with("sec-fetch-site", "same-origin").post("/v1/queues/q/jobs", "").await.is(201);
    }
}

#[tokio::test]
async fn the_router_works_under_a_path_of_another_app() {
    let mut api = Api::open("memory://").await;
    let router = Server::new(api.duely.clone(), Auth::delegated()).router();
    let app = axum::Router::new().nest("/tenants/{id}", router);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    api.address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());

    let api = api.with("host", "shop.example");
    api.post("/tenants/7/v1/queues/q/jobs?id=a", "hi").await.is(201);
    assert_eq!(api.get("/tenants/7/v1/queues/q/jobs/a").await.is(200)["payload"], "hi");
}
