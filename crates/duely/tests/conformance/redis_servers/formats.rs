//! The check of the format in every call, and what a later release may leave in a namespace.

use super::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const META: &str = "duely:{default/jobs}:meta";

/// Asserts that each kind of call is refused, and that none writes anything.
async fn assert_fenced(server: &Redis, fixture: &Clocked) {
    let digest = || server.run::<String>("DEBUG", "DIGEST");
    let before = digest();
    let queue = &fixture.queue;
    let results = [
        queue.send("plain").await.map(drop),
        queue.send("named").id("named").await.map(drop),
        queue.claim(1, Duration::ZERO).await.map(drop),
        queue.cancel("a").await.map(drop),
        queue.stats().await.map(drop),
        queue.pause().await,
        queue.schedules().await.map(drop),
        queue.workers().await.map(drop),
    ];
    for result in results {
        refused(result, ErrorKind::Store, &["format 3", "upgrade"]);
    }
    assert_eq!(digest(), before);
}

#[tokio::test]
async fn a_connected_process_stops_when_its_namespace_or_queue_gets_a_newer_format() {
    let server = Redis::start_with(&["--enable-debug-command", "local"]);
    let fixture = Clocked::open(&server.url()).await;
    fixture.send_to("k", "a").await;

    server.run::<()>("SET", ("duely:{default}:format", 3));
    assert_fenced(&server, &fixture).await;
    assert_fenced(&server, &fixture.with_queue("new")).await;
    refused(
        fixture.duely.topic::<String>("news").bind("jobs").await,
        ErrorKind::Store,
        &["upgrade"],
    );

    server.run::<()>("SET", ("duely:{default}:format", 2));
    for marker in ["format 3, migrating", "format 3"] {
        server.run::<()>("HSET", (META, "counters", marker));
        assert_fenced(&server, &fixture).await;
    }
}

#[tokio::test]
async fn rules_that_hold_an_unknown_field_are_obeyed_and_never_rewritten() {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    fixture.set("capacity=1").await;
    let rules = server.run::<String>("HGET", (META, "rules")).replacen('{', r#"{"later":1,"#, 1);
    server.run::<()>("HSET", (META, "rules", &rules));

    refused(fixture.queue.pause().await, ErrorKind::Store, &["a rule", "upgrade"]);
    assert_eq!(server.run::<String>("HGET", (META, "rules")), rules);
    fixture.send("a").await;
    refused(fixture.queue.send("b").await, ErrorKind::Full, &[]);
}

#[tokio::test]
async fn a_record_keeps_a_field_that_this_release_does_not_know() -> anyhow::Result<()> {
    let server = Redis::start();
    let fixture = Clocked::open(&server.url()).await;
    fixture.queue.send("a").id("a").await?;
    let jobs = "duely:{default/jobs}:jobs";
    let record: Vec<u8> = server.run("HGET", (jobs, "a"));
    // With no key and no error, the extras' length lies here.
    let start = &record[..41];
    let rest = &record[45..];
    let extra = b"z\0\0\0\x05later";
    server.run::<()>("HSET", (jobs, "a", [start, &[0, 0, 0, 10], extra, rest].concat()));

    fixture.fail("a").await;
    fixture.queue.reschedule("a", Duration::ZERO).await?;
    let record: Vec<u8> = server.run("HGET", (jobs, "a"));
    assert!(record.windows(extra.len()).any(|part| part == extra));
    assert_eq!(fixture.drain().await, "a");
    Ok(())
}

/// Returns the port of a relay that, like a hosted cluster's proxy, never says that it is a cluster.
async fn disguise(node: &Redis) -> u16 {
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = relay.local_addr().unwrap().port();
    let target = ("127.0.0.1", node.port());
    tokio::spawn(async move {
        while let Ok((client, _)) = relay.accept().await {
            let (mut requests, mut to_client) = client.into_split();
            let (replies, mut to_node) = TcpStream::connect(target).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut requests, &mut to_node).await });
            tokio::spawn(async move {
                let mut replies = BufReader::new(replies);
                let mut line = Vec::new();
                while replies.read_until(b'\n', &mut line).await? > 0 {
                    if let Some(start) = line.strip_suffix(b"cluster\r\n") {
                        line = [start, b"unknown\r\n"].concat();
                    }
                    to_client.write_all(&std::mem::take(&mut line)).await?;
                }
                std::io::Result::Ok(())
            });
        }
    });
    port
}

#[tokio::test]
async fn a_cluster_behind_one_address_works_without_the_check_of_the_namespace() {
    let bus = duely_testbed::free_port();
    let node = Redis::member(&format!("cluster-enabled yes\ncluster-port {bus}\n"));
    make_cluster_of_one(&node);
    carries_a_job(&format!("redis://127.0.0.1:{}", disguise(&node).await)).await;
}

#[tokio::test]
async fn a_report_brings_a_queue_and_the_format_back_to_an_emptied_server() {
    let server = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    let _idle = fixture.listen(|it| it).await;
    server.run::<()>("DEL", ("duely:{default}:format", "duely:{default}:queues"));

    let is_listed = async || fixture.duely.queues().await.is_ok_and(|queues| queues == ["jobs"]);
    eventually("the queue is listed again", is_listed).await;
    assert_eq!(server.run::<u64>("GET", "duely:{default}:format"), 2);
}
