use crate::client::{Api, read_to_end};
use duely_server::{Auth, Server};
use std::time::Duration;
use tokio::io::AsyncReadExt;

#[tokio::test]
async fn a_mistake_is_refused_with_its_cause_and_stores_nothing() {
    let api = Api::open("memory://").await;
    for (path, body, cause) in [
        ("jobs?prority=high", "", "unknown field `prority`; did you mean `priority`?"),
        ("jobs?priority=hihg", "", "did you mean `high`?"),
        ("jobs?delay=5s", "", "expected one of `in`"),
        ("jobs?in=5", "", "in `in` of the query: invalid duration `5`: a number needs a unit"),
        ("jobs?in=5s&in=6s", "", "`in`"),
        ("jobs?in=5s&at=1798902245", "", "not both"),
        ("jobs?at=01/02/2027", "", "either way round"),
        ("jobs?at=2099-01-02&tz=Mars", "", "no zone has that name"),
        ("jobs?id=", "", "the id is empty"),
        ("jobs?id=%FF", "", "not percent-encoded UTF-8"),
        ("jobs?header=x", "", "NAME=VALUE"),
        ("jobs?unique=maybe", "", "`true` or `false`"),
        ("jobs?url=http://127.0.0.1/", "", "no `deliver` table"),
        ("jobs?wait=61s", "", "at most 60s"),
        ("claim?wait=2m", "", "at most 60s"),
        ("claim?max=1001", "", "from 1 to 1000"),
        ("claim", r#"{"max": 5}"#, "in the query"),
        ("settle?x=1", "[]", "unknown field `x`"),
        ("settle", "[", "EOF"),
        ("settle", r#"{"token": "1-0-1", "outcome": "done"}"#, "expected an array"),
        ("settle", "[] []", "trailing characters"),
        ("settle", r#"[{"tokn": "1-0-1"}]"#, "did you mean `token`?"),
        ("settle", r#"[{"token": "1-0-1", "outcome": "doen"}]"#, "did you mean `done`?"),
        ("settle", r#"[{"token": "1-0-1", "outcome": "snooze"}]"#, "need `in`"),
        ("settle", r#"[{"token": "?", "outcome": "done"}]"#, "not a token"),
        ("jobs/%FF/retry", "", "UTF-8"),
    ] {
        api.post(&format!("/v1/queues/q/{path}"), body).await.refused(400, cause);
    }
    api.post("/v1/queues/a%20b/jobs", "").await.refused(400, "invalid queue name");
    assert_eq!(api.duely.queues().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_wrong_path_or_method_is_a_problem_too() {
    let api = Api::open("memory://").await;
    api.get("/v1/queue").await.refused(404, "/openapi.json");
    let reply = api.get("/v1/queues/q/claim").await;
    reply.refused(405, "GET");
    assert_eq!(reply.headers["allow"], "POST");
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_has_all_arrived() {
    let api = Api::open("memory://?max_payload=10").await;
    api.post("/v1/queues/q/jobs", "0123456789").await.is(201);
    for (path, rest, cause) in [
        ("jobs", "Content-Length: 11\r\n\r\n", "is 11 bytes, and the limit is 10"),
        ("jobs", "Transfer-Encoding: chunked\r\n\r\nb\r\n0123456789a\r\n", "at least 11 bytes"),
        ("settle", "Content-Length: 9999999\r\n\r\n", "the limit is 2097152"),
    ] {
        let request = format!("POST /v1/queues/q/{path} HTTP/1.1\r\nHost: localhost\r\n{rest}");
        let answer = read_to_end(api.write(&request).await).await;
        assert!(answer.starts_with("HTTP/1.1 413") && answer.contains(cause), "{answer}");
    }
}

#[tokio::test]
async fn a_client_that_writes_all_of_a_refused_body_still_reads_the_refusal() {
    let api = Api::open("memory://").await;
    let body = "x".repeat(20 << 20);
    let head = "POST /v1/queues/q/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length:";
    let client = api.write(&format!("{head} {}\r\n\r\n{body}", body.len())).await;
    assert!(read_to_end(client).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_client_that_stalls_is_cut_off_and_makes_room_for_the_next() {
    let two = |duely| Server::new(duely, Auth::loopback()).max_connections(2.try_into().unwrap());
    let api = Api::start("memory://", two).await;
    let in_head = api.write("GET /healthz HTTP/1.1\r\n").await;
    let send = "POST /v1/queues/q/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n.";
    let in_body = api.write(send).await;
    let mut next = api.write("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").await;
    assert!(tokio::time::timeout(Duration::from_millis(300), next.read_u8()).await.is_err());

    assert_eq!(read_to_end(in_head).await, "");
    assert!(read_to_end(in_body).await.starts_with("HTTP/1.1 408"));
    assert_eq!(next.read_u8().await.unwrap(), b'H');
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off_and_makes_room_for_the_next() {
    let one = |duely| Server::new(duely, Auth::loopback()).max_connections(1.try_into().unwrap());
    let api = Api::start("memory://?max_payload=32000000", one).await;
    // Far more than the sockets' buffers take.
    api.queue("q").send(vec![b'x'; 32_000_000]).await.unwrap();
    let deaf = api.write("GET /v1/queues/q/export HTTP/1.1\r\nHost: localhost\r\n\r\n").await;
    deaf.peek(&mut [0]).await.unwrap();

    let next = tokio::time::timeout(Duration::from_secs(300), api.get("/healthz"));
    next.await.expect("the only connection is still taken").is(200);
    assert!(read_to_end(deaf).await.len() < 32_000_000);
}
