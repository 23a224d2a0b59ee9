//! Tokens, and where the dashboard is mounted.

use crate::browser::{Browser, ENTER};
use crate::site::{HOUR, Site, http, serve};
use axum::Router;
use duely_server::{Auth, Role, Token};
use serde_json::Value;

#[tokio::test]
async fn a_token_signs_in_and_sees_only_the_actions_of_its_roles() {
    let site = Site::new().await;
    site.queue("mail").send("hello").after(HOUR).await.unwrap();
    let tokens = [
        Token::new("reader", [Role::Read]),
        Token::new("sender", [Role::Read, Role::Send]),
        Token::new("worker", [Role::Work]),
    ];
    let port = serve(site.router(Auth::tokens(tokens.map(Result::unwrap)).unwrap())).await;
    let browser = Browser::open(&format!("http://127.0.0.1:{port}/#/queues/mail")).await;
    browser.sees("Sign in").await;
    browser.press(&format!("wrong{ENTER}")).await;
    browser.sees("did not accept that token").await;
    browser.portray("sign-in").await;

    for (token, words, buttons) in [
        ("reader", "hello", &[][..]),
        ("sender", "hello", &["Run now", "Reschedule", "Cancel"]),
        ("worker", "needs the `read` role", &[]),
    ] {
        browser.fill("Token", &format!("{token}{ENTER}")).await;
        browser.sees(words).await;
        browser.client.refresh().await.unwrap();
        browser.sees(words).await;
        assert_eq!(browser.texts("main button").await, buttons);
        browser.click("Sign out").await;
        browser.sees("Sign in").await;
        assert_eq!(browser.eval("sessionStorage.length").await, 0);
    }
}

#[tokio::test]
async fn it_works_under_any_path() {
    let site = Site::new().await;
    site.queue("mail").send("hello").await.unwrap();
    let router = || site.router(Auth::loopback());
    let app = Router::new().nest("/ops/jobs", router()).nest_service("/other", router());
    let port = serve(app).await;
    let browser = Browser::open("about:blank").await;
    for path in ["ops/jobs", "other", "other/"] {
        browser.client.goto(&format!("http://127.0.0.1:{port}/{path}")).await.unwrap();
        browser.click("mail").await;
        browser.sees("hello").await;
    }
    assert_eq!(browser.errors().await, serde_json::json!([]));
}

#[tokio::test]
async fn a_token_for_some_queues_learns_nothing_of_the_others() {
    let site = Site::new().await;
    for name in ["mail", "payroll"] {
        site.queue(name).send("x").await.unwrap();
    }
    let token = Token::new("mailer", [Role::Read]).unwrap().queues(["mail"]).unwrap();
    let port = serve(site.router(Auth::tokens([token]).unwrap())).await;
    let get = async |path| {
        let request = http().get(format!("http://127.0.0.1:{port}{path}"));
        request.bearer_auth("mailer").send().await.unwrap()
    };
    let overview: Value = get("/v1/overview").await.json().await.unwrap();
    assert_eq!(overview["queues"].as_array().unwrap().len(), 1);
    assert_eq!(overview["queues"][0]["name"], "mail");
    assert_eq!(get("/v1/overview?queue=payroll").await.status(), 403);
    assert_eq!(get("/v1/doctor").await.status(), 403);
    let page = get("/").await;
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
}
