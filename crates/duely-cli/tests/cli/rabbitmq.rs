//! The same commands on a broker.

use crate::store::Store;
use duely_testbed::{RabbitMq, Redis, wait_until};
use serde_json::{Value, json};

#[test]
fn the_commands_run_on_rabbitmq_or_say_why_not() {
    let broker = RabbitMq::start();
    let shell = Store::sqlite();
    let on_broker = |line: &str| format!("--store {} {line}", broker.url());
    let ok = |line: &str| shell.ok(&on_broker(line));
    let stats = || shell.json(&on_broker("stats q"));
    let payloads = |line: &str| -> Vec<Value> {
        let lines = ok(line);
        lines
            .lines()
            .map(|it| serde_json::from_str::<Value>(it).unwrap()["payload"].take())
            .collect()
    };

    let rows: String = ["a", "b", "c"].map(|it| format!("{}\n", json!({"payload": it}))).concat();
    shell.feed(&on_broker("import q -"), rows).ok();
    ok("send q later --in 700ms --id 7");
    assert_eq!((&stats()["ready"], &stats()["uncounted"][0]), (&json!(3), &json!("scheduled")));
    assert!(ok("stats q").contains("unknown"));
    assert_eq!(payloads("recv q --count 1"), ["a"]);
    assert_eq!(payloads("recv q --count 3"), ["b", "c", "later"]);

    ok("topic bind news q");
    ok("topic publish news doomed --id 8 --expires-in 2ms");
    let worker = shell.work(&format!("--store {}", broker.url()), "true");
    wait_until("the job has expired", || stats()["dead"] == 1);
    drop(worker);
    shell.feed(&on_broker("import copy -"), ok("export q --state dead")).ok();
    assert_eq!(shell.column(&on_broker("list copy --state dead"), "last_error"), ["expired"]);
    ok("retry copy 8");
    assert_eq!(payloads("recv copy --count 1"), ["doomed"]);

    let old = Redis::start();
    redis::cmd("RPUSH").arg("mail").arg("old").exec(&mut old.connection()).unwrap();
    let import = format!("import moved --from-redis {} --redis-key mail", old.url());
    shell.run(&on_broker(&import)).fails(0, &["delete the Redis key"]);
    assert_eq!(payloads("recv moved --count 1"), ["old"]);

    for line in ["cancel q 7", "send q x --key k", "queue pause q", "list q"] {
        shell.run(&on_broker(line)).fails(1, &["RabbitMQ", "relay"]);
    }
    shell.run(&on_broker("stats")).fails(1, &["name the queue"]);
}
