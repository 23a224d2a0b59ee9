//! `duely work` and the commands that it runs.

use crate::store::{PATIENCE, Store};
use duely_testbed::{Process, wait_until};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

on_each_store! {
    a_command_gets_the_payload_and_the_jobs_variables,
    attempts_share_an_idempotency_key_and_the_log_says_which_was_the_last,
    a_failure_keeps_the_status_and_the_end_of_stderr,
    a_cancel_stops_all_that_the_command_started,
    a_timeout_stops_all_that_the_command_started,
    the_end_of_grace_stops_the_command_and_hands_its_job_back,
    a_killed_worker_loses_nothing_and_takes_its_command_along,
    sigterm_finishes_the_running_job_and_keeps_the_scheduled,
}

/// Ignores SIGTERM, and starts a child that does too.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $! >> child; wait";
/// Runs until the test lets it end.
const GATED: &str = "echo >> began; until [ -e gate ]; do sleep 0.05; done; echo >> ended";

fn wait_for_the_child_to_die(store: &Store) {
    let stat = format!("/proc/{}/stat", store.wait_for_lines("child", 1)[0]);
    wait_until("the child is dead", || {
        std::fs::read_to_string(&stat).ok().is_none_or(|stat| stat.contains(") Z "))
    });
}

fn a_command_gets_the_payload_and_the_jobs_variables(store: &Store) {
    store.import([json!({ "id": "a\0b\n$(c)", "key": "键", "payload_base64": "/wAK" })]);
    let script = r#"cat > payload; echo "$DUELY_QUEUE $DUELY_ATTEMPT $DUELY_KEY" > variables
        printenv DUELY_JOB_ID >> variables"#;
    let _worker = store.work("", script);
    store.wait_for_counts([0; 4]);
    assert_eq!(std::fs::read(store.path("payload")).unwrap(), b"\xff\0\n");
    assert_eq!(store.lines("variables"), ["q 1 键", "a\\0b", "$(c)"]);
}

fn attempts_share_an_idempotency_key_and_the_log_says_which_was_the_last(store: &Store) {
    store.ok("queue set q --attempts 2 --backoff 10ms");
    let _worker = store.work("", "echo $DUELY_IDEMPOTENCY_KEY >> keys; exit 1");
    for dead in 1..=2 {
        store.ok("send q x --id a");
        store.wait_for_counts([0, 0, 0, dead]);
    }
    let keys = store.lines("keys");
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    let failures = store.lines("stderr").into_iter().filter(|line| line.contains("a job failed"));
    let dead: Vec<_> = failures.map(|line| line.contains("and is dead")).collect();
    assert_eq!(dead, [false, true, false, true]);
}

fn a_failure_keeps_the_status_and_the_end_of_stderr(store: &Store) {
    store.ok("queue set q --attempts 2 --backoff 10ms");
    store.ok("send q x --id a");
    let _worker = store.work("", "seq 5000 >&2; echo 第$DUELY_ATTEMPT次 >&2; exit 3");
    store.wait_for_counts([0, 0, 0, 1]);
    let job = store.json("get q a");
    let error = job["last_error"].as_str().unwrap();
    assert!(error.starts_with("exit status 3: ") && error.ends_with("5000\n第2次"), "{error}");
    assert!(store.lines("stderr").contains(&"第1次".into()));
}

fn a_cancel_stops_all_that_the_command_started(store: &Store) {
    store.ok("send q x --id a");
    let _worker = store.work("", STUBBORN);
    store.wait_for_lines("child", 1);
    assert_eq!(store.ok("cancel q a"), "was_running\n");
    wait_for_the_child_to_die(store);
    store.wait_for_counts([0; 4]);
}

fn a_timeout_stops_all_that_the_command_started(store: &Store) {
    store.ok("queue set q --attempts 1 --timeout 3s");
    store.ok("send q x --id a");
    let _worker = store.work("", STUBBORN);
    wait_for_the_child_to_die(store);
    store.wait_for_counts([0, 0, 0, 1]);
    assert_eq!(store.json("get q a")["last_error"], "timed out after 3s");
}

fn the_end_of_grace_stops_the_command_and_hands_its_job_back(store: &Store) {
    store.ok("send q x");
    let mut worker = store.work("--grace 100ms", STUBBORN);
    store.wait_for_lines("child", 1);
    worker.signal("TERM");
    assert!(worker.wait(PATIENCE).success());
    wait_for_the_child_to_die(store);
    assert_eq!(store.json("recv q --count 1")["attempt"], 1);
}

fn a_killed_worker_loses_nothing_and_takes_its_command_along(store: &Store) {
    store.ok("queue set q --lease 2s");
    store.import((0..5).map(|n| json!({ "payload": n })));
    let mut worker = store.work("--concurrency 2", STUBBORN);
    store.wait_for_lines("child", 2);
    worker.kill();
    wait_for_the_child_to_die(store);
    let mut payloads = store.column("recv q --count 5", "payload");
    payloads.sort();
    assert_eq!(payloads, ["0", "1", "2", "3", "4"]);
}

fn sigterm_finishes_the_running_job_and_keeps_the_scheduled(store: &Store) {
    store.import((0..21).map(|n| json!({ "payload": n, "in": if n == 0 { "0" } else { "1h" } })));
    let mut worker = store.work("--grace 9m", GATED);
    store.wait_for_lines("began", 1);
    worker.signal("TERM");
    assert_eq!(store.counts(), [20, 0, 1, 0]);
    store.touch("gate");
    assert!(worker.wait(PATIENCE).success());
    assert_eq!((store.lines("ended").len(), store.counts()), (1, [20, 0, 0, 0]));
    store.ok("reschedule q --all --in 0");
    assert_eq!(store.rows("recv q --count 20").len(), 20);
}

/// As a terminal does, signals the worker's whole process group.
fn press_ctrl_c(worker: &Process) {
    let script = r#"read -r _ _ _ _ group _ < /proc/$0/stat; kill -s INT -- "-$group""#;
    let sent = Command::new("sh").args(["-c", script, &worker.id().to_string()]).status();
    assert!(sent.unwrap().success());
}

#[test]
fn ctrl_c_lets_a_running_command_finish() {
    let store = Store::sqlite();
    store.ok("send q x");
    let mut worker = store.work("--grace 9m", GATED);
    store.wait_for_lines("began", 1);
    press_ctrl_c(&worker);
    store.touch("gate");
    assert!(worker.wait(PATIENCE).success());
    assert_eq!((store.lines("ended").len(), store.counts()), (1, [0; 4]));
}

#[test]
fn ctrl_c_again_ends_it_at_once() {
    let store = Store::sqlite();
    store.ok("send q x");
    let mut worker = store.work("--grace 9m", STUBBORN);
    store.wait_for_lines("child", 1);
    wait_until("the worker ends", || {
        let kill = format!("kill -s INT {}", worker.id());
        Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status().unwrap();
        !worker.is_running()
    });
    wait_for_the_child_to_die(&store);
    assert_eq!(store.rows("list q").len(), 1);
}

#[test]
fn no_use_of_its_pipes_stalls_a_command() {
    let store = Store::sqlite();
    let scripts =
        ["true", "head -c 1000000 /dev/zero >&2; [ $(wc -c) = 1048576 ]", "exec 3<&0; sleep 60 &"];
    for script in scripts {
        store.feed("send q", vec![b'x'; 1 << 20]).ok();
        let _worker = store.work("", script);
        store.wait_for_counts([0; 4]);
    }
}

#[test]
fn a_command_that_cannot_start_costs_no_attempt() {
    let store = Store::sqlite();
    store.run("work q -- no-such-command").fails(1, &["cannot start `no-such-command`"]);
    store.ok("send q x --id a");
    std::fs::write(store.path("script"), "#!/no/such/shell\n").unwrap();
    store.run("work q -- ./script").fails(1, &["cannot start `./script`", "executable"]);
    std::fs::set_permissions(store.path("script"), PermissionsExt::from_mode(0o755)).unwrap();
    store.run("work q -- ./script").fails(1, &["cannot start `./script`"]);
    assert_eq!(store.json("recv q --count 1")["attempt"], 1);
}
