use crate::rig::{Rig, assert_says, numbered, parse, python};
use duely::{JobState, Reason, Settings};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Endpoint, Response, eventually};
use std::convert::identity;
use std::time::{Duration, SystemTime};

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
const NEXT_SECRET: &str = "whsec_bmV4dC1uZXh0LW5leHQtbmV4dC1uZXh0LW5leHQ=";

/// An endpoint that gives these answers, and then 204.
async fn hooked(answers: Vec<Response>, more: fn(Delivery) -> Delivery) -> (Rig, Endpoint) {
    let mut answers = answers.into_iter();
    let hook = Endpoint::start(move |_| answers.next().unwrap_or(Response::new(204, "")));
    let mut rig = Rig::new().await;
    rig.start(&more(Delivery::new(Kind::Webhook).url(hook.url("/hook")).secret(SECRET))).await;
    (rig, hook)
}

#[tokio::test]
async fn the_reference_verifier_accepts_each_secret_of_a_rotation_and_no_other() {
    let rotate = |it: Delivery| it.secret(format!("{SECRET} {NEXT_SECRET}"));
    let (mut rig, hook) = hooked(vec![], rotate).await;
    let body = "{ \"order\":  \"订单 7\" }\n";
    rig.job(body).await.unwrap();
    rig.run_for(1).await;

    let request = &hook.requests()[0];
    let headers = serde_json::to_string(&request.headers).unwrap();
    let verify = |secret| python("verify_webhook.py", &[secret, &headers, body]);
    assert_eq!(request.body, body.as_bytes());
    assert_eq!(
        [SECRET, NEXT_SECRET, "whsec_b3RoZXIx"].map(verify),
        ["valid\n", "valid\n", "invalid\n"]
    );
}

#[tokio::test]
async fn the_id_is_the_same_on_every_retry_and_new_when_a_jobs_id_is_reused() {
    let (mut rig, hook) =
        hooked(vec![Response::new(500, ""), Response::new(400, "")], identity).await;
    for _ in 0..2 {
        rig.job("paid").id("order.7").await.unwrap();
        rig.run_for(60).await;
    }
    let ids: Vec<_> = hook.requests().iter().map(|it| it.headers["webhook-id"].clone()).collect();
    assert!(ids.len() == 4 && ids[0] == ids[1] && ids[1] == ids[2] && ids[2] != ids[3], "{ids:?}");
}

#[tokio::test]
async fn the_content_type_is_the_jobs_own_or_else_follows_the_payload() {
    let (mut rig, hook) = hooked(vec![], |it| it.header("Authorization", "Bearer abc")).await;
    rig.send("lane", ["{}", "text"]).await;
    rig.queue.send(&b"\xff"[..]).key("lane").await.unwrap();
    rig.job("a,b")
        .key("lane")
        .header("Content-Type", "text/csv")
        .header("x-own", "1")
        .await
        .unwrap();
    rig.run_for(1).await;

    let requests = hook.requests();
    assert_eq!(
        requests.iter().map(|it| &it.headers["content-type"]).collect::<Vec<_>>(),
        ["application/json", "text/plain; charset=utf-8", "application/octet-stream", "text/csv"]
    );
    assert_eq!(requests[3].headers["authorization"], "Bearer abc");
    assert!(!requests[3].headers.contains_key("x-own"));
}

#[tokio::test]
async fn retry_after_is_honoured_and_a_429_that_has_it_costs_no_attempt() {
    let later = SystemTime::now() + Duration::from_hours(2);
    let date = httpdate::fmt_http_date(later);
    let unix_time = later.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    for (status, header, seconds, attempts) in [
        (429, "120", 120..=120, 1),
        (429, "60.5", 60..=60, 1),
        (503, "120", 120..=120, 2),
        (503, &date, 6600..=7200, 2),
        (429, &date.replace("GMT", "-0000"), 6600..=7200, 1),
        (429, &duely_syntax::format_time(later), 6600..=7200, 1),
        (429, &unix_time.to_string(), 6600..=7200, 1),
        (429, &format!("{unix_time}000"), 6600..=7200, 1),
        (429, "Sun Nov  6 08:49:37 1994", 1..=1, 1),
        (429, "Sunday, 06-Nov-94 08:49:37 GMT", 1..=1, 1),
        (429, "60, 120", 120..=120, 1),
        (429, "90s", 90..=90, 1),
        (429, "0", 1..=1, 1),
        (429, "-5", 1..=1, 1),
        (429, "NaN", 0..=2, 2),
        (429, "18446744073709551615", 86_400..=86_400, 1),
        (429, "soon", 0..=2, 2),
    ] {
        let answer = Response::new(status, "").header("retry-after", header);
        let (mut rig, _hook) = hooked(vec![answer], identity).await;
        rig.job("x").await.unwrap();
        rig.run_for(100_000).await;

        let job = &rig.jobs(JobState::Done).await[0];
        let waited = job.ended_at.unwrap().duration_since(job.sent_at).unwrap().as_secs();
        assert!(seconds.contains(&waited) && job.attempt == attempts, "{header}: {job:?}");
    }
}

#[tokio::test]
async fn why_quotes_the_429_that_holds_a_job_with_a_key_or_without() {
    for (key, reason) in [(None, Reason::Retrying), (Some("k"), Reason::Throttled)] {
        let answer = Response::new(429, "slow down").header("retry-after", "120");
        let (mut rig, _hook) = hooked(vec![answer], identity).await;
        let job = rig.job("x").id("held");
        key.into_iter().fold(job, |job, key| job.key(key)).await.unwrap();
        rig.run_for(60).await;

        let why = rig.queue.why("held").await.unwrap().unwrap();
        assert_eq!(why.reason, reason);
        assert_says(why, "Z, after: HTTP 429 Too Many Requests: slow down");
    }
}

#[tokio::test]
async fn by_default_a_job_outlasts_an_outage_of_three_days() {
    let (mut rig, _hook) = hooked(vec![Response::new(500, ""); 100], identity).await;
    rig.job("x").await.unwrap();
    rig.run_for(3 * 86_400).await;
    assert_eq!(rig.jobs(JobState::Scheduled).await.len(), 1);
    rig.run_for(2 * 86_400).await;
    assert_eq!(rig.reasons().await, ["HTTP 500 Internal Server Error"]);
}

#[tokio::test]
async fn success_says_what_the_body_of_a_200_must_be() {
    for (success, body, is_done) in [
        ("{ code = 0 }", r#"{"code":0,"data":null}"#, true),
        ("{ code = 0 }", "\u{feff}{\"code\":\"0\"}\r\n", true),
        ("{ code = [0, 200] }", r#"{"code":200}"#, true),
        ("{ code = 200 }", r#"{"code":200.0}"#, true),
        ("{ result.ok = true }", r#"{"result":{"ok":true}}"#, true),
        ("'SUCCESS'", "SUCCESS\n", true),
        ("{ code = 0 }", r#"{"code":500,"msg":"系统繁忙"}"#, false),
        ("{ code = 0, ok = true }", r#"{"code":0}"#, false),
        ("{ code = 0 }", "<html>Log in</html>", false),
        ("{ code = 0 }", "", false),
        ("'SUCCESS'", "NO SUCCESS", false),
    ] {
        let hook = Endpoint::start(move |_| Response::new(200, body));
        let mut rig = Rig::new().await;
        rig.start(&parse(&format!("kind = 'webhook'\nsuccess = {success}")).url(hook.url("/")))
            .await;
        rig.job("x").await.unwrap();
        rig.run_for(0).await;

        let state = if is_done { JobState::Done } else { JobState::Scheduled };
        let [job] = &rig.jobs(state).await[..] else { panic!("{success}: {body}") };
        if body.contains("500") {
            assert_says(job.last_error().unwrap(), "`success`: HTTP 200 OK: code 500: 系统繁忙");
        }
    }
}

#[tokio::test]
async fn gone_is_dead_at_once() {
    let (mut rig, hook) = hooked(vec![Response::new(410, "unsubscribed")], identity).await;
    rig.job("x").await.unwrap();
    rig.run_for(600).await;
    assert_eq!(
        (rig.reasons().await, hook.requests().len()),
        (vec!["HTTP 410 Gone: unsubscribed".into()], 1)
    );
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let elsewhere = Endpoint::start(|_| Response::new(200, ""));
    let moved = Response::new(307, "").header("location", elsewhere.url("/"));
    let (mut rig, _hook) = hooked(vec![moved], identity).await;
    rig.queue.set(Settings::new().attempts(1)).await.unwrap();
    rig.job("x").await.unwrap();
    rig.run_for(1).await;
    assert_says(&rig.reasons().await[0], "307 Temporary Redirect: redirects are not followed");
    assert_eq!(elsewhere.requests().len(), 0);
}

#[tokio::test]
async fn a_silent_endpoint_times_out() {
    let silence = Response::new(200, "").after(Duration::from_hours(1));
    let (mut rig, _hook) = hooked(vec![silence], |it| it.timeout(Duration::from_millis(50))).await;
    rig.job("x").await.unwrap();
    rig.run_for(0).await;
    assert_eq!(rig.jobs(JobState::Scheduled).await[0].last_error(), Some("no reply within 50ms"));
}

#[tokio::test]
async fn an_endless_reply_is_read_only_at_its_start() {
    use tokio::io::AsyncWriteExt;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let writer = tokio::spawn(async move {
        let mut socket = listener.accept().await.unwrap().0;
        let mut written = 0;
        socket.readable().await.unwrap();
        socket.write_all(b"HTTP/1.1 500 Oops\r\n\r\n\x1b[31m\n").await.unwrap();
        while socket.write_all(&[b'x'; 1 << 16]).await.is_ok() {
            written += 1 << 16;
        }
        written
    });
    let mut rig = Rig::new().await;
    rig.start(&Delivery::new(Kind::Webhook).url(url)).await;
    rig.job("x").await.unwrap();
    rig.run_for(0).await;

    let error = rig.jobs(JobState::Scheduled).await[0].last_error().unwrap().to_owned();
    assert_eq!(error, "HTTP 500 Internal Server Error");
    assert!(writer.await.unwrap() < 64 << 20);
}

#[tokio::test]
async fn jobs_with_no_key_run_side_by_side_and_those_of_a_key_in_turn() {
    let silence = Response::new(200, "").after(Duration::from_hours(1));
    let (mut rig, hook) =
        hooked(vec![silence; 100], |it| it.timeout(Duration::from_hours(1))).await;
    rig.send("customer-7", numbered(5)).await;
    for alert in numbered(20) {
        rig.job(alert).await.unwrap();
    }
    let queue = rig.queue.clone();
    tokio::select! {
        () = rig.run_for(0) => panic!("no request was answered"),
        () = eventually("21 requests", async || hook.requests().len() == 21) => {}
    }
    assert_eq!(queue.stats().await.unwrap().ready, 4);
}
