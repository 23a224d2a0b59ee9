//! The servers and faults that other tests rely on behave as described.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use duely_testbed::{
    Cluster, Process, Proxy, RabbitMq, Redis, Sentinel, eventually, free_port, wait_until,
};
use redis::{Connection, RedisResult, TypedCommands};

const MOMENT: Duration = Duration::from_millis(200);

fn is_silent(connection: &mut Connection) -> bool {
    connection.set_read_timeout(Some(MOMENT)).unwrap();
    connection.incr("heard", 1).is_err_and(|error| error.is_timeout())
}

fn write_to_replicas(primary: &Redis, replicas: usize) {
    let mut connection = primary.connection();
    connection.set("job", "kept").unwrap();
    let copies = redis::cmd("WAIT").arg((replicas, 60_000)).query(&mut connection);
    assert_eq!(copies, Ok(replicas));
}

fn job_on(server: &Redis) -> Option<String> {
    server.connection().get("job").ok()?
}

#[tokio::test]
async fn redis_freezes_and_keeps_its_data_across_a_kill() {
    let redis = Redis::start_with(&["--maxmemory", "50mb"]);
    let mut connection = redis.connection();
    connection.set("job", "kept").unwrap();
    redis.freeze();
    assert!(is_silent(&mut connection));
    redis.thaw();
    eventually("it catches up", async || redis.connection().exists("heard").unwrap()).await;
    redis.kill();
    assert!(TcpStream::connect(("127.0.0.1", redis.port())).is_err());
    redis.restart();
    assert_eq!(job_on(&redis).unwrap(), "kept");
}

#[test]
fn a_cluster_moves_a_slot_and_fails_over() {
    let cluster = Cluster::start();
    let first = cluster.primary_of("job");
    write_to_replicas(first, 1);
    cluster.move_slot("job");
    let second = cluster.primary_of("job");
    assert_ne!(first.port(), second.port());
    assert_eq!(job_on(second).unwrap(), "kept");
    write_to_replicas(second, 1);
    second.kill();
    wait_until("the replica serves the key", || job_on(cluster.primary_of("job")).is_some());
    second.restart();
    cluster.wait_until_whole();
}

#[test]
fn sentinels_promote_a_replica() {
    let group = Sentinel::start();
    let first = group.primary();
    write_to_replicas(first, 2);
    first.kill();
    assert_eq!(job_on(group.primary()).unwrap(), "kept");
    first.restart();
    group.wait_until_whole();
}

#[test]
fn rabbitmq_restarts_on_its_data_after_a_kill() {
    let broker = RabbitMq::start();
    let id = || broker.ctl(&["eval", "rabbit_nodes:persistent_cluster_id()."]);
    broker.ctl(&["await_startup"]);
    let before = id();
    // A clean stop of the application puts the node's own records on disk.
    broker.ctl(&["stop_app"]);
    broker.kill();
    broker.restart();
    assert_eq!(id(), before);
    broker.kill();
    assert!(TcpStream::connect(("127.0.0.1", broker.port())).is_err());
}

#[test]
fn a_proxy_stages_each_fault() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let connect = || -> RedisResult<Connection> {
        let mut connection = redis::Client::open(("127.0.0.1", proxy.port()))?.get_connection()?;
        connection.ping().map(|_| connection)
    };
    let heard = || redis.connection().get_int("heard").unwrap();

    let mut connection = connect().unwrap();
    proxy.black_hole();
    assert!(is_silent(&mut connection));
    assert_eq!(heard(), None);

    let mut connection = connect().unwrap();
    proxy.drop_replies();
    assert!(is_silent(&mut connection));
    wait_until("the request arrives", || heard() == Some(1));

    let mut connection = connect().unwrap();
    proxy.refuse(true);
    assert!(connect().is_err());
    proxy.delay(MOMENT);
    let start = Instant::now();
    connection.ping().unwrap();
    assert!(start.elapsed() >= MOMENT);

    proxy.cut();
    assert!(connection.ping().is_err());
    proxy.refuse(false);
    assert!(connect().is_ok());
}

#[test]
fn a_process_reports_its_memory_and_its_end() {
    let mut process = Process::spawn(Command::new("sleep").arg("600"));
    wait_until("it holds memory", || process.peak_rss() > 100_000);
    process.signal("TERM");
    assert_eq!(process.wait(Duration::from_secs(60)).signal(), Some(15));
    assert!(process.peak_rss() > 100_000);
}

#[test]
fn a_dropped_process_takes_its_children_along() {
    let mut shell = Command::new("sh");
    shell.args(["-c", "(echo started; sleep 60; echo survived) & wait"]).stdout(Stdio::piped());
    let mut process = Process::spawn(&mut shell);
    let mut lines = BufReader::new(process.child().stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "started");
    drop(process);
    assert!(lines.next().is_none());
}

#[test]
fn a_server_that_is_never_dropped_leaves_no_folder() {
    const NAME: &str = "a_server_that_is_never_dropped_leaves_no_folder";
    if std::env::var_os(NAME).is_some() {
        std::mem::forget(Redis::start());
        return assert_eq!(std::env::temp_dir().read_dir().unwrap().count(), 1);
    }
    let temp = tempfile::tempdir().unwrap();
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.arg(NAME).env(NAME, "").env("TMPDIR", temp.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    wait_until("the folder goes", || temp.path().read_dir().unwrap().next().is_none());
}

#[test]
fn no_port_is_given_twice() {
    assert_eq!((0..100).map(|_| free_port()).collect::<HashSet<_>>().len(), 100);
}
