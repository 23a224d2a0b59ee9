//! Logins, permissions and TLS.

use super::*;
use duely_testbed::{Certificates, free_port};
use std::collections::BTreeSet;
use std::path::Path;

const MANUAL: &str = include_str!("../../../../../docs/redis.md");

/// The arguments of the manual's `ACL SETUSER`.
fn documented_rules() -> Vec<&'static str> {
    let (_, rest) = MANUAL.split_once("ACL SETUSER").expect("the manual has the command");
    rest.split_whitespace().take_while(|word| *word != "```").collect()
}

pub(super) fn add_user(server: &Redis, more: &str) {
    server.run::<()>("ACL", ("SETUSER", documented_rules(), Vec::from_iter(more.split(' '))));
}

pub(super) fn as_user(url: &str) -> String {
    url.replace("://", "://duely:s3cret@")
}

fn text_under(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn the_manual_grants_exactly_the_commands_that_the_store_names() {
    let known: BTreeSet<String> = Redis::start().run("COMMAND", "LIST");
    let source = text_under(Path::new("src/store/redis"));
    let quoted =
        source.split(['\'', '"']).filter(|it| it.bytes().all(|it| it.is_ascii_uppercase()));
    let used: BTreeSet<_> = quoted.map(str::to_lowercase).filter(|it| known.contains(it)).collect();
    let granted = documented_rules().into_iter().filter_map(|rule| rule.strip_prefix('+'));
    // Two that the manual lists apart, and the code of an error.
    let granted = granted.chain(["wait", "cluster", "readonly"]).map(String::from).collect();
    let differing: Vec<_> = used.symmetric_difference(&granted).collect();
    assert!(differing.is_empty(), "docs/redis.md and the store differ on {differing:?}");
}

#[tokio::test]
async fn a_user_can_be_kept_to_one_namespace() {
    let server = Redis::start();
    add_user(&server, "resetkeys resetchannels ~duely:{shop[/}]* &duely:{shop/* +select");
    let url = as_user(&server.url());
    carries_a_job(&format!("{url}/3?namespace=shop")).await;
    assert_eq!(server.run::<Vec<redis::Value>>("ACL", "LOG"), []);
    refused(Duely::connect(format!("{url}?namespace=shop2")).await, ErrorKind::Store, &["perm"]);
}

#[tokio::test]
async fn a_user_who_may_not_publish_is_refused_before_any_send() {
    let server = Redis::start();
    add_user(&server, "resetchannels");
    refused(Duely::connect(as_user(&server.url())).await, ErrorKind::Store, &["&duely:*"]);
}

#[tokio::test]
async fn a_password_may_hold_any_character_and_no_refusal_shows_it() {
    let server = Redis::start_with(&["--requirepass", "s3cret:@/#+密"]);
    let login = |server: &Redis, password| server.url().replace("//", &format!("//:{password}@"));
    carries_a_job(&login(&server, "s3cret:%40%2F#+密")).await;
    refused(Duely::connect(server.url()).await, ErrorKind::Store, &["asks for a password"]);

    // It quotes the arguments of a command that it does not know.
    let old = Redis::start_with(&["--rename-command", "HELLO", ""]);
    for (server, cause) in [(&server, "password"), (&old, "HELLO")] {
        let result = Duely::connect(login(server, "s3cret")).await;
        let error = refused(result, ErrorKind::Store, &[cause]);
        assert!(!format!("{error:?}").contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn sentinels_have_a_login_of_their_own() {
    let server = Redis::start();
    add_user(&server, "+wait");
    let rules = "+sentinel|get-master-addr-by-name +subscribe &+switch-master";
    assert!(MANUAL.contains(&rules.replace('|', "\\|")));
    let users = format!("user default off\nuser watcher on >a+b {rules}\n");
    let sentinel = Redis::sentinel_of(server.port(), &users);
    let url = as_user(&format!("redis+sentinel://127.0.0.1:{}/duely", sentinel.port()));
    refused(Duely::connect(&url).await, ErrorKind::Store, &["sentinel_password"]);
    carries_a_job(&format!("{url}?sentinel_user=watcher&sentinel_password=a+b")).await;
}

#[tokio::test]
async fn tls_works_in_every_layout_and_trusts_only_the_named_authority() {
    let (ours, foreign) = (Certificates::make(), Certificates::make());
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|file| ours.path(file));
    let tls = |port| {
        format!(
            "tls-port {port}\ntls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}\n\
             tls-replication yes\ntls-cluster yes\n"
        )
    };
    let [single, sentinel, cluster, bus] = [(); 4].map(|()| free_port());
    let _servers = (Redis::member(&tls(single)), Redis::sentinel_of(single, &tls(sentinel)));
    let node = Redis::member(&format!("{}cluster-enabled yes\ncluster-port {bus}\n", tls(cluster)));
    make_cluster_of_one(&node);

    for url in [
        format!("rediss://127.0.0.1:{single}"),
        format!("rediss+sentinel://127.0.0.1:{sentinel}/duely"),
        format!("rediss+cluster://127.0.0.1:{cluster}"),
    ] {
        let url = format!("{url}?cert={cert}&key={key}");
        carries_a_job(&format!("{url}&ca={ca}")).await;
        refused(Duely::connect(&url).await, ErrorKind::Store, &["unknown authority", "?ca="]);
        let result = Duely::connect(format!("{url}&ca={}", foreign.path("ca.pem"))).await;
        refused(result, ErrorKind::Store, &["certificate"]);
    }
}
