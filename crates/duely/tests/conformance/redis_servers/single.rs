//! One server: its URL, its memory, and the cost of a send.

use super::*;
use std::collections::BTreeMap;

/// How often each command has run.
pub(super) fn calls(server: &Redis) -> BTreeMap<String, u32> {
    let count = |line: &str| {
        let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
        Some((name.into(), rest.split(',').next()?.parse().ok()?))
    };
    server.run::<String>("INFO", "commandstats").lines().filter_map(count).collect()
}

#[tokio::test]
async fn a_send_is_one_command() {
    let server = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    fixture.send("first").await;
    server.run::<()>("CONFIG", "RESETSTAT");
    for _ in 0..10 {
        fixture.queue.send("job").await.unwrap();
    }
    let calls = calls(&server);
    assert_eq!(calls["evalsha"], 10);
    assert!(["eval", "wait", "hello", "ping", "sadd"].iter().all(|it| !calls.contains_key(*it)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_full_server_refuses_sends_and_a_worker_that_starts_then_drains_it() {
    let server = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    fixture.send("a b c").await;
    // Full however much is removed.
    server.run::<()>("CONFIG", ("SET", "maxmemory", 1));
    server.run::<()>("SCRIPT", "FLUSH");
    refused(fixture.queue.send("plain").await, ErrorKind::Full, &["maxmemory"]);
    refused(fixture.queue.send("named").id("1").await, ErrorKind::Full, &["maxmemory"]);

    let late = fixture.elsewhere().await;
    let mut probe = late.listen(|it| it.concurrency(3).attempts(3).topic("news")).await;
    let runs = [probe.next().await, probe.next().await, probe.next().await];
    // It can connect again, too.
    server.run::<()>("CLIENT", ("KILL", "USER", "default"));
    drop(runs);
    fixture.until("it is drained", |counts| counts.ready + counts.running == 0).await;

    server.run::<()>("CONFIG", ("SET", "maxmemory", 0));
    until_subscribed(&server, "jobs").await;
    fixture.send("d").await;
    assert_eq!(probe.finish(1).await, "d");
}

#[tokio::test]
async fn a_server_that_may_evict_jobs_is_refused_with_the_cure() {
    let server = Redis::start_with(&["--maxmemory-policy", "allkeys-lfu"]);
    let words = ["allkeys-lfu", "CONFIG SET maxmemory-policy noeviction"];
    refused(Duely::connect(server.url()).await, ErrorKind::Store, &words);
    server.run::<()>("CONFIG", ("SET", "maxmemory-policy", "volatile-lru"));
    carries_a_job(&server.url()).await;
}

#[tokio::test]
async fn urls_as_other_clients_write_them_reach_the_database_that_they_name() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock").display().to_string();
    let server = Redis::start_with(&["--unixsocket", &socket]);
    access::add_user(&server, "+select");
    let host = format!("127.0.0.1:{}", server.port());
    for (db, url) in [
        (1, format!("valkey://{host}/1")),
        (2, format!("redis://{host}?db=2")),
        (3, format!("redis://{host}/?db=3&username=duely&password=s3cret")),
        (4, format!("unix://{socket}?db=4")),
        (5, format!("unix://duely:s3cret@{socket}?db=5")),
        (6, format!("redis+unix://{socket}?db=6&user=duely&pass=s3cret")),
        (7, format!("REDIS://{host}/7?db=7")),
    ] {
        carries_a_job(&url).await;
        assert!(server.says("INFO", "keyspace", &format!("db{db}:")), "{url}");
    }
    assert!(!server.says("INFO", "keyspace", "db0:"));
    let wrong = format!("unix://{socket}?user=duely&pass=wrong");
    refused(Duely::connect(wrong).await, ErrorKind::Store, &["password"]);
}

#[tokio::test]
async fn a_mistake_in_a_url_is_named_and_its_password_is_not() {
    let port = duely_testbed::free_port();
    for (url, cause) in [
        ("redis://:s3cret@HOST,HOST", "redis+cluster://"),
        ("redis://:s3cret@HOST/jobs", "the database must be a number"),
        ("redis://:s3cret@HOST/1?db=2", "the database twice"),
        ("redis://:s3cret@HOST?password=other", "the password twice"),
        ("redis://HOST?password=a&s3cret", "%26"),
        ("unix://", "name the socket"),
        ("redis://:s3cret@HOST?replicas=all", "replicas must be a number"),
        ("redis://:s3cret@HOST?replica=1", "did you mean `replicas`"),
        ("redis://:s3cret@HOST?ca=ca.pem", "rediss"),
        ("redis://:s3cret@HOST?sentinel_password=s3cret", "needs redis+sentinel://"),
        ("redis://user:s3cret", "name:port"),
        ("rediss://:s3cret@HOST?ca=missing.pem", "missing.pem"),
        ("rediss://:s3cret@HOST?ca=Cargo.toml", "PEM"),
        ("rediss://:s3cret@HOST?cert=cert.pem", "both `cert` and `key`"),
        ("redis+cluster://:s3cret@HOST,", "name:port"),
        ("redis+sentinel://:s3cret@HOST", "name the group"),
        ("redis+sentinel://HOST/group?sentinel_password=a&s3cret", "%26"),
    ] {
        let result = Duely::connect(url.replace("HOST", &format!("127.0.0.1:{port}"))).await;
        let error = refused(result, ErrorKind::Invalid, &[cause]);
        assert!(!error.to_string().contains("s3cret"), "{error}");
    }
}
