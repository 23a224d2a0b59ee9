//! Logins and permissions.

use super::*;
use std::collections::BTreeSet;
use std::path::Path;

const MANUAL: &str = include_str!("../../../../../docs/redis.md");

/// The arguments of the manual's `ACL SETUSER`.
fn documented_rules() -> Vec<&'static str> {
    let (_, rest) = MANUAL.split_once("ACL SETUSER").expect("the manual has the command");
    rest.split_whitespace().take_while(|word| *word != "```").collect()
}

pub(super) fn add_user(server: &Redis, more: &str) {
    server
        .run::<()>("ACL", ("SETUSER", documented_rules(), Vec::from_iter(more.split_whitespace())));
}

pub(super) fn as_user(url: &str) -> String {
    url.replace("://", "://duely:s3cret@")
}

/// The source in a folder, without its unit tests.
fn text_under(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = std::fs::read_to_string(path).unwrap();
            text.split("\nmod tests {").next().unwrap().into()
        }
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
    // The manual lists `cluster` apart, and `readonly` is the code of an error. The rest need no
    // permission, or are only tried when another command is refused.
    let others = ["cluster", "readonly", "hello", "ping", "config", "role"];
    let granted = granted.chain(others).map(String::from).collect();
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
    add_user(&server, "");
    let rules = "+sentinel|get-master-addr-by-name +subscribe &+switch-master";
    assert!(MANUAL.contains(&rules.replace('|', "\\|")));
    let users = format!("user default off\nuser watcher on >a+b {rules}\n");
    let sentinel = Redis::sentinel_of(server.port(), &users);
    let url = as_user(&format!("redis+sentinel://127.0.0.1:{}/duely", sentinel.port()));
    refused(Duely::connect(&url).await, ErrorKind::Store, &["sentinel_password"]);
    carries_a_job(&format!("{url}?sentinel_user=watcher&sentinel_password=a+b")).await;
}
