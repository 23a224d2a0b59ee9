//! Runs the examples as a reader would, and checks what they print.

use duely_testbed::{Cluster, Process, RabbitMq, Redis};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Runs an example on the default store or the given one.
fn command(example: &str, store: Option<&str>) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).env_remove("DUELY_STORE");
    cargo.env_remove("OPS_ROBOT_URL");
    // With the features of the test command, so that nothing is built a second time.
    cargo.args(["run", "--quiet", "--all-features", "--example", example]);
    cargo.envs(store.map(|url| ("DUELY_STORE", url)));
    cargo
}

/// The lines that an example prints.
fn run(example: &str, store: Option<&str>) -> Vec<String> {
    let output = command(example, store).output().expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
}

fn check_plan_reminders(store: Option<&str>) {
    let lines = run("plan_reminders", store);
    let without_lateness = lines.iter().filter_map(|line| line.split(" (").next());
    assert_eq!(
        without_lateness.collect::<Vec<_>>(),
        [
            "a user makes two plans",
            "  stand-up: Created",
            "  dentist: Created",
            "and moves one",
            "  dentist: Replaced",
            "the service starts, and sends all that is unsent",
            "  stand-up: Kept",
            "  dentist: Kept",
            "  lunch: Created",
            "reminder: stand-up",
            "reminder: dentist",
            "reminder: lunch",
        ]
    );
}

fn check_order_timeouts(store: Option<&str>) {
    assert_eq!(
        run("order_timeouts", store),
        [
            "shop: timeout for order 1: Created",
            "shop: timeout for order 2: Created",
            "shop: timeout for order 1: Kept",
            "shop: order 1 is paid: Cancelled",
            "tickets: timeout for order 1: Created",
            "tickets: timeout for order 2: Created",
            "tickets: order 2 is paid: Cancelled",
            "shop: closed unpaid order 2",
            "tickets: closed unpaid order 1",
            "tickets: order 1 is paid too late: NotFound",
        ]
    );
}

#[test]
fn plan_reminders_fires_each_reminder_once_with_no_set_up() {
    check_plan_reminders(None);
}

#[test]
fn plan_reminders_fires_each_reminder_once_on_redis() {
    check_plan_reminders(Some(&Redis::start().url()));
}

#[test]
fn order_timeouts_closes_only_unpaid_orders_with_no_set_up() {
    check_order_timeouts(None);
}

#[test]
fn order_timeouts_closes_only_unpaid_orders_on_redis() {
    check_order_timeouts(Some(&Redis::start().url()));
}

#[test]
fn order_timeouts_closes_only_unpaid_orders_on_a_cluster() {
    check_order_timeouts(Some(&Cluster::start().url()));
}

#[test]
fn listeners_ends_by_itself_with_most_messages_waiting() {
    let lines = run("listeners", None);
    for queue in ["invoices", "parcels"] {
        let read = lines.iter().filter(|line| line.starts_with(queue)).count();
        let summary = format!("{} messages still wait in {queue}", 2000 - read);
        assert!((2..20).contains(&read) && lines.contains(&summary), "{lines:#?}");
    }
}

#[test]
fn robot_alerts_ends_by_itself_and_loses_no_alert() {
    let lines = run("robot_alerts", None);
    let posted = lines.iter().filter(|line| line.starts_with("robot ")).count();
    assert_eq!(lines.last(), Some(&format!("{} alerts still wait", 56 - posted)));
}

#[test]
fn rabbitmq_delay_hands_posted_text_to_its_listener_five_seconds_later() {
    let broker = RabbitMq::start();
    let mut example = command("rabbitmq_delay", Some(&broker.url()));
    let mut example = Process::spawn(example.env("LISTEN", "127.0.0.1:0").stdout(Stdio::piped()));
    let mut lines = BufReader::new(example.child().stdout.take().unwrap()).lines();
    let url = lines.next().unwrap().unwrap().replace("POST to ", "");

    let before = Instant::now();
    let curl = Command::new("curl").args(["-fsS", "--noproxy", "*", "-d", "你好", &url]).output();
    let id = String::from_utf8(curl.expect("curl runs").stdout).unwrap();
    assert!(!id.is_empty());
    let line = lines.next().unwrap().unwrap();
    assert!(line.starts_with(&format!("received \"你好\" as {id} after ")), "{line}");
    assert!(before.elapsed() >= Duration::from_secs(5));

    example.signal("TERM");
    assert!(example.wait(Duration::from_secs(120)).success());
}
