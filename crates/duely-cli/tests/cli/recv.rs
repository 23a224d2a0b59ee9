//! `duely recv` settles what its reader has taken, and nothing else.

use crate::store::{PATIENCE, Store, closed_pipe, millis};
use duely::{Bytes, Duely, Job, Listener};
use duely_testbed::{Process, wait_until};
use serde_json::{Value, json};
use std::fs::File;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

on_each_store! {
    it_takes_no_more_than_its_count,
    a_job_that_cannot_be_written_stays_as_it_was,
    a_stalled_reader_costs_no_job_and_tears_no_line,
    head_takes_only_the_jobs_that_it_prints,
    head_takes_only_its_jobs_from_a_socket_too,
    a_line_that_is_not_read_to_its_end_stays_a_job,
    a_line_that_is_left_in_a_socket_stays_a_job,
    a_reader_slower_than_the_timeout_gets_each_job_once,
    a_sleeping_process_hears_of_a_job_and_is_not_early,
}

fn it_takes_no_more_than_its_count(store: &Store) {
    store.import((0..2000).map(|n| json!({ "payload": n })));
    let expected: Vec<_> = (0..1500).map(|n| n.to_string()).collect();
    assert_eq!(store.column("recv q --count 1500", "payload"), expected);
    assert_eq!(store.counts(), [0, 500, 0, 0]);
}

fn a_job_that_cannot_be_written_stays_as_it_was(store: &Store) {
    store.import((0..3).map(|n| json!({ "payload": n })));
    let before = store.ok("export q");
    let quiet = store.command("recv q").stdout(closed_pipe()).output().unwrap();
    assert_eq!((quiet.status.code(), &*quiet.stderr), (Some(0), &b""[..]));

    let full = File::create("/dev/full").unwrap();
    let loud = store.command("recv q").stdout(full).output().unwrap();
    assert_eq!(loud.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&loud.stderr).contains("No space left"));
    assert_eq!(store.ok("export q"), before);
}

fn a_stalled_reader_costs_no_job_and_tears_no_line(store: &Store) {
    store.import((0..3000).map(|n| json!({ "payload": n })));
    let mut recv = Process::spawn(store.command("recv q").stdout(Stdio::piped()));
    let mut stdout = recv.child().stdout.take().unwrap();
    let mut written = vec![0];
    stdout.read_exact(&mut written).unwrap();
    recv.signal("TERM");
    assert!(recv.wait(PATIENCE).success());
    stdout.read_to_end(&mut written).unwrap();

    let written = serde_json::Deserializer::from_slice(&written).into_iter().map(Result::unwrap);
    let ids = written.chain(store.rows("list q")).map(|job| job["id"].to_string());
    assert_eq!(ids.collect::<std::collections::HashSet<_>>().len(), 3000);
}

/// What `duely recv q | head OPTION` prints, once both have ended.
fn through_head(store: &Store, option: &str) -> String {
    let mut recv = Process::spawn(store.command("recv q").stdout(Stdio::piped()));
    let pipe = recv.child().stdout.take().unwrap();
    let head = Command::new("head").arg(option).stdin(pipe).output().unwrap();
    assert!(recv.wait(PATIENCE).success());
    String::from_utf8(head.stdout).unwrap()
}

/// Starts `duely recv q` as Node's `spawn` would, and gives the reader's end of its output.
fn into_socket(store: &Store) -> (Process, UnixStream) {
    let (reader, writer) = UnixStream::pair().unwrap();
    (Process::spawn(store.command("recv q").stdout(OwnedFd::from(writer))), reader)
}

fn through_socket_and_head(store: &Store, option: &str) -> String {
    let (mut recv, reader) = into_socket(store);
    let head = Command::new("head").arg(option).stdin(OwnedFd::from(reader)).output().unwrap();
    assert!(recv.wait(PATIENCE).success());
    String::from_utf8(head.stdout).unwrap()
}

fn head_takes_only_the_jobs_that_it_prints(store: &Store) {
    drain_by_heads(store, through_head);
}

fn head_takes_only_its_jobs_from_a_socket_too(store: &Store) {
    drain_by_heads(store, through_socket_and_head);
}

fn drain_by_heads(store: &Store, through_head: fn(&Store, &str) -> String) {
    store.import((0..1000).map(|n| json!({ "payload": n })));
    let mut taken = 0;
    // The last reader leaves when no job is left to write.
    for count in [1, 1, 7, 300, 691] {
        let payload = |line| serde_json::from_str::<Value>(line).unwrap()["payload"].take();
        let printed = through_head(store, &format!("-n{count}"));
        let expected: Vec<_> = (taken..taken + count).map(|n| n.to_string()).collect();
        assert_eq!(printed.lines().map(payload).collect::<Vec<_>>(), expected);
        taken += count;
        assert_eq!(store.counts(), [0, 1000 - taken, 0, 0]);
    }
}

fn a_line_that_is_not_read_to_its_end_stays_a_job(store: &Store) {
    store.import([json!({ "payload": "x".repeat(200_000) }), json!({ "payload": "short" })]);
    let before = store.ok("export q");
    assert_eq!(through_head(store, "-c100000").len(), 100_000);
    assert_eq!(store.ok("export q"), before);

    let mut unread = Process::spawn(store.command("recv q").stdout(Stdio::piped()));
    wait_until("it is printing", || store.counts()[2] > 0);
    unread.signal("TERM");
    assert!(unread.wait(PATIENCE).success());
    assert_eq!(store.ok("export q"), before);
    assert_eq!(store.column("recv q --count 1", "payload")[0].len(), 200_000);
}

fn a_line_that_is_left_in_a_socket_stays_a_job(store: &Store) {
    store.import((0..3).map(|n| json!({ "payload": n })));
    let before = store.ok("export q");
    let (mut recv, mut reader) = into_socket(store);
    reader.read_exact(&mut [0]).unwrap();
    drop(reader);
    assert!(recv.wait(PATIENCE).success());
    assert_eq!(store.ok("export q"), before);
}

#[test]
fn a_socket_that_cannot_say_what_was_read_is_refused() {
    let store = Store::sqlite();
    store.ok("send q x");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let ran = store.command("recv q").stdout(OwnedFd::from(socket)).output().unwrap();
    assert_eq!(ran.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ran.stderr).contains("write to a pipe or a file"));
    assert_eq!(store.counts(), [0, 1, 0, 0]);
}

fn a_reader_slower_than_the_timeout_gets_each_job_once(store: &Store) {
    store.ok("queue set q --timeout 1ms --attempts 1");
    store.import((0..3).map(|n| json!({ "payload": n })));
    let mut recv = Process::spawn(store.command("recv q --count 3").stdout(Stdio::piped()));
    wait_until("it holds one job", || store.counts() == [0, 2, 1, 0]);
    let mut printed = String::new();
    recv.child().stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    assert_eq!(printed.lines().count(), 3);
    assert_eq!(store.counts(), [0; 4]);
}

fn a_sleeping_process_hears_of_a_job_and_is_not_early(store: &Store) {
    store.ok("send q later --in 1h");
    let out = File::create(store.path("out")).unwrap();
    let mut recv = Process::spawn(store.command("recv q --count 1").stdout(out));
    wait_until("it listens", || store.column("workers", "status") == ["listening"]);
    let sent = store.json("send q sooner --in 700ms");
    let line = store.wait_for_lines("out", 1);
    assert!(jiff::Timestamp::now().as_millisecond() >= millis(&sent["due"]));
    assert!(line[0].contains("sooner") && recv.wait(PATIENCE).success());
}

#[tokio::test]
async fn a_guest_leaves_the_listeners_settings_alone() {
    let store = Store::sqlite();
    let duely = Duely::connect(format!("sqlite://{}", store.path("duely.db").display())).await;
    let listener = Listener::new("q", |_: Job<Bytes>| async {}).attempts(3);
    let queue = listener.queue::<String>(&duely.unwrap());
    queue.send("for recv").await.unwrap();
    store.ok("recv q --count 1");
    let _worker = store.work("", "true");
    queue.send("for work").await.unwrap();
    store.wait_for_counts([0; 4]);
    assert_eq!(store.json("queue show q")["settings"]["attempts"], "3");
}
