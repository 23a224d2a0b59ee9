//! Users' text stays text.

use crate::store::{Store, closed_pipe};
use serde_json::json;

const NASTY: &str = "a\x1b[2J\u{9b}\u{202e}\nb";
const SHOWN: &str = r"a\u{1b}[2J\u{9b}\u{202e}\nb";

#[test]
fn columns_line_up_whatever_the_script() {
    let store = Store::sqlite();
    store.import([
        json!({ "id": "提醒", "payload": "12345678901234567890", "key": "用户", "in": "49h" }),
        json!({ "id": "plain", "payload": "字".repeat(30), "key": "k", "in": "74h" }),
    ]);
    let table = format!(
        "ID     STATE      DUE      KEY   ATTEMPTS  PAYLOAD{}LAST ERROR\n\
         提醒   scheduled  in 2d1h  用户         0  12345678901234567890\n\
         plain  scheduled  in 3d2h  k            0  {}...\n",
        " ".repeat(34),
        "字".repeat(18),
    );
    assert_eq!(store.ok("list q"), table);
}

#[test]
fn escapes_are_shown_and_never_obeyed() {
    let store = Store::sqlite();
    store.import([
        json!({ "id": NASTY, "payload": NASTY, "key": NASTY, "headers": { NASTY: NASTY } }),
        json!({ "id": "dead", "payload": "", "state": "dead", "last_error": NASTY }),
    ]);
    let is_harmless = |text: &str| !text.contains(['\x1b', '\u{9b}', '\u{202e}']);
    let [get, missing, send] =
        ["get|q", "get|r", "send|q|x|--id"].map(|it| format!("{it}|{NASTY}"));
    for line in ["list q", "keys q", "get q dead", "why q dead", &get, &missing, &send] {
        let ran = store.run(line);
        let text = ran.stdout + &ran.stderr;
        assert!(is_harmless(&text) && text.contains(SHOWN), "{line}: {text}");
    }
    assert!(is_harmless(&store.run(&format!("send|q|x|--in|{NASTY}")).stderr));
    assert!(is_harmless(&store.ok("export q")));
    assert_eq!(store.column("list q", "payload"), [NASTY, ""]);

    let _worker = store.work("", "false");
    let log = store.wait_for_lines("stderr", 1);
    assert!(is_harmless(&log[0]) && log[0].contains(SHOWN), "{log:?}");
}

#[test]
fn a_secret_header_reaches_only_an_export_and_a_consumer() {
    let store = Store::sqlite();
    store.ok("send q x --id a --header secret-token=hunter2");
    for line in ["get q a", "get q a --json", "list q --json"] {
        assert!(!store.ok(line).contains("hunter2"), "{line}");
    }
    store.feed("import r -", store.ok("list q --json")).fails(1, &["masked"]);
    assert!(store.ok("export q").contains("hunter2"));
    assert!(store.ok("recv q --count 1").contains("hunter2"));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let store = Store::sqlite();
    store.ok("send q x");
    for line in ["export q", "list q", "stats", "completions bash", "--help"] {
        let output = store.command(line).stdout(closed_pipe()).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{line}");
    }
}
