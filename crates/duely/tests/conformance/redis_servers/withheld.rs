//! Servers and proxies that withhold commands.

use super::*;
use crate::doctor::says;
use duely_testbed::Twemproxy;

const NO_INFO: [&str; 3] = ["--rename-command", "INFO", ""];

#[tokio::test]
async fn a_server_without_info_works_and_doctor_says_what_it_cannot_see() {
    let renamed = Redis::start_with(&NO_INFO);
    let forbidding = Redis::start();
    access::add_user(&forbidding, "-info");
    for url in [renamed.url(), access::as_user(&forbidding.url())] {
        carries_a_job(&url).await;
        let duely = Fixture::open(&url).await.duely;
        says(&duely, "server", Level::Warning, "refuses INFO").await;
        says(&duely, "version", Level::Ok, ".").await;
    }
    let duely = Fixture::open(&access::as_user(&forbidding.url())).await.duely;
    says(&duely, "eviction", Level::Warning, "does not tell").await;
    says(&duely, "replicas", Level::Warning, "cannot tell").await;
}

#[tokio::test]
async fn a_server_without_info_is_still_checked_for_eviction() {
    let server = Redis::start_with(&NO_INFO);
    server.run::<()>("CONFIG", ("SET", "maxmemory-policy", "allkeys-lru"));
    refused(Duely::connect(server.url()).await, ErrorKind::Store, &["allkeys-lru"]);
}

#[tokio::test]
async fn without_info_a_replica_is_still_known_and_awaited() {
    let (primary, replica) = super::replicas::pair();
    for server in [&primary, &replica] {
        access::add_user(server, "-info +role");
    }
    let result = Duely::connect(access::as_user(&replica.url())).await;
    refused(result, ErrorKind::Unavailable, &["is a replica"]);
    let fixture = Fixture::open(&access::as_user(&primary.url())).await;
    replica.freeze();
    refused(fixture.queue.send("a").await, ErrorKind::Uncertain, &["0 of 1 replicas"]);
}

#[tokio::test]
async fn twemproxy_is_named_as_the_cause() {
    for (password, login) in [(None, ""), (Some("s3cret"), ":s3cret@")] {
        let server = Redis::start_with(&["--requirepass", password.unwrap_or_default()]);
        let proxy = Twemproxy::start(&server, password);
        let result = Duely::connect(format!("redis://{login}127.0.0.1:{}", proxy.port())).await;
        refused(result, ErrorKind::Store, &["HELLO", "twemproxy"]);
    }
}
