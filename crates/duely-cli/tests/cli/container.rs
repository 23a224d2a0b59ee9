//! `duely` in namespaces of its own, as in a container.

use crate::store::{PATIENCE, Store, run};
use duely_testbed::{Process, wait_until};
use serde_json::json;
use std::process::Command;

/// Runs `duely` with the words of `line` as process 1, after the shell commands of `setup`.
fn contained(store: &Store, setup: &str, line: &str) -> Command {
    let duely = store.command(line);
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--pid", "--kill-child", "--mount-proc"]);
    command.args(["sh", "-ec", &format!("{setup}; exec \"$@\""), "sh"]);
    command.arg(duely.get_program()).args(duely.get_args()).current_dir(store.path(""));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command
}

fn children(parent: &str) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).unwrap();
    let lists =
        threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(String::from).collect()
}

#[test]
fn as_process_1_a_worker_reaps_orphans_and_still_stops_cleanly() {
    let store = Store::sqlite();
    store.ok("queue set q --attempts 1");
    store.import((0..20).map(|n| json!({ "payload": n % 2 })));
    let line = "work|q|--|sh|-c|(sleep 0.05 2>&- &); exit $(cat)";
    let mut container = Process::spawn(&mut contained(&store, "exec 2>stderr", line));
    store.wait_for_counts([0, 0, 0, 10]);
    let first = children(&container.id().to_string()).remove(0);
    wait_until("only the worker is left", || children(&first).len() == 1);

    assert!(Command::new("sh").args(["-c", "kill $0", &first]).status().unwrap().success());
    assert!(container.wait(PATIENCE).success());
    assert_eq!(store.column("workers", "status"), ["stopped"]);
    run(&mut contained(&store, ":", "work q -- absent"), b"").fails(1, &["cannot start `absent`"]);
}

#[test]
fn a_zone_file_mounted_on_localtime_is_not_taken_for_utc() {
    for link in ["Etc/UTC", "UTC"] {
        let store = Store::sqlite();
        // The mount follows the link, and so hides the image's own file.
        let setup = format!(
            "mount -t tmpfs none /etc; ln -s /usr/share/zoneinfo/{link} /etc/localtime
             mount --bind /usr/share/zoneinfo/Asia/Shanghai /etc/localtime"
        );
        let inside = |line: &str| run(&mut contained(&store, &setup, line), b"");
        inside("schedule|add|q|s|--cron|0 9 * * *").fails(2, &["--tz"]);
        assert!(inside("send q x --at 2099-01-01T09:00 --json").ok().contains("T01:00:00"));
        for (zone, tick) in [("Asia/Shanghai", "T01:00:00"), ("Etc/UTC", "T09:00:00")] {
            let added = inside(&format!("schedule|add|q|s|--cron|0 9 * * *|--tz|{zone}|--json"));
            assert_eq!(added.ok().matches(tick).count(), 4, "{zone}");
        }
    }
}

#[test]
fn a_local_zone_that_is_what_it_says_is_stored_by_name() {
    let store = Store::sqlite();
    let setup = "mount -t tmpfs none /etc; ln -s /usr/share/zoneinfo/Asia/Tokyo /etc/localtime";
    run(&mut contained(&store, setup, "schedule|add|q|s|--cron|0 9 * * *"), b"").ok();
    assert_eq!(store.column("schedule list", "tz"), ["Asia/Tokyo"]);
}
