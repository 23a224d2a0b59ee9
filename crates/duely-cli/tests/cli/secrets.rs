//! No error quotes a secret from the command line.

use crate::store::Store;

#[test]
fn a_mistyped_or_misplaced_secret_is_neither_quoted_nor_stored() {
    let store = Store::sqlite();
    for (line, cause) in [
        ("send q x --header secret-a:hunter2", "NAME=VALUE"),
        ("send q x --header=Secret-A:hunter2", "NAME=VALUE"),
        ("send q x --header secret-a:hunter2==", "NAME=VALUE"),
        ("send q x --header hunter2", "NAME=VALUE"),
        ("send q x --header secret-a hunter2", "unexpected argument"),
        ("send|q|x|--header|Authorization: Basic hunter2=", "NAME=VALUE"),
        ("topic|publish|t|x|--header|secret-a: Bearer hunter2", "NAME=VALUE"),
        ("send q x --header secret-a=Bearer hunter2", "unexpected argument"),
        ("send q x --header secret-a= hunter2", "unexpected argument"),
        ("send q x --header secret-a=1 -xhunter2", "unexpected argument"),
        ("send q x --header a=b secret-a=hunter2", "secret-a=***"),
        ("send q x --heder=secret-a=hunter2", "--header"),
        ("send q x --header secret-a=hunter2 --in 5", "needs a unit"),
        ("send --header secret-a=Bearer hunter2/ x", "invalid value"),
        ("send secret-a=hunter2", "queue name"),
        ("send q x --in secret-a=hunter2", "invalid duration"),
        ("send q x --at secret-a=hunter2", "invalid time"),
        ("send q x --priority secret-a=hunter2", "priority"),
        ("send q x https://hooks.example/services/hunter2", "unexpected argument"),
        ("stats|redis://:hunter2 too@host", "queue name"),
        ("stats redis://host?password=hunter2", "queue name"),
        ("import q redis://host?password=hunter2", "cannot read"),
        ("get q secret-a=\"hunter2\"", "has no job"),
        ("queue set q --rate=secret-a=hunter2", "invalid rate"),
        ("work|q|--|curl -H 'Authorization: hunter2'", "cannot start `curl ...`"),
    ] {
        let ran = store.run(line);
        assert!(ran.code != Some(0) && ran.stderr.contains(cause), "{line}: {ran:?}");
        assert!(!format!("{ran:?}").contains("hunter2"), "{line}: {ran:?}");
    }
    let long = store.run(&format!("send q x --at secret-a={}", "hunter2".repeat(50)));
    assert!(!long.stderr.contains("hunter2"), "{long:?}");
    assert_eq!(store.counts(), [0; 4]);
}
