//! What a server asks of its store, as Redis counts it.

use crate::rig::{Site, answer, succeeds};
use duely::Duely;
use duely_testbed::{Redis, eventually};
use futures_util::{StreamExt, stream};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;
use tokio::task::JoinSet;

#[tokio::test]
async fn a_schedule_that_is_far_off_costs_the_store_few_calls() {
    let redis = Redis::start();
    let site = Site::new();
    let server = site.start(&["--store", &redis.url()]);
    answer(server.request("PUT", "/v1/schedules/q/s").body(r#"{"every": "1h"}"#)).await;
    server.post("/v1/queues/q/jobs", "ready, and never claimed").await;
    redis::cmd("CONFIG").arg("RESETSTAT").exec(&mut redis.connection()).unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    let info: redis::InfoDict = redis::cmd("INFO").query(&mut redis.connection()).unwrap();
    assert!(info.get::<u32>("total_reads_processed").unwrap() < 50, "{info:?}");
}

/// The commands that Redis runs while `work` does.
async fn commands_during(redis: &Redis, work: impl Future<Output = ()>) -> Vec<String> {
    const END: &str = "the end of the watch";
    let mut monitor = TcpStream::connect(("127.0.0.1", redis.port())).unwrap();
    monitor.write_all(b"MONITOR\r\n").unwrap();
    let mut lines = BufReader::new(monitor).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "+OK");
    work.await;
    redis.run::<String>("ECHO", END);
    lines.take_while(|line| !line.contains(END)).collect()
}

#[tokio::test]
async fn among_thousands_of_queues_a_new_schedule_ticks_with_no_look_at_the_others() {
    let redis = Redis::start();
    let duely = Duely::connect(redis.url()).await.unwrap();
    let make = async |n| drop(duely.queue::<String>(format!("idle-{n}")).send("x").await.unwrap());
    stream::iter(0..5000).for_each_concurrent(50, make).await;
    let site = Site::new().variable("DUELY_STORE", &redis.url());

    let ticking = async {
        let server = site.start(&[]);
        // Once the first has ticked, the server has seen all that was there when it started.
        for queue in ["first", "later"] {
            succeeds(&mut site.duely(&format!("schedule add {queue} s --every 200ms")));
            let path = format!("/v1/queues/{queue}");
            eventually("it ticks", async || server.get(&path).await["ready"] != 0).await;
        }
    };
    let commands = commands_during(&redis, ticking).await;
    assert!(commands.iter().any(|command| command.contains("later")));
    assert_eq!(commands.iter().find(|command| command.contains("idle-")), None);
}

fn scripts_run(redis: &Redis) -> u32 {
    let stats: String = redis.run("INFO", "commandstats");
    let calls = |line: &str| line.split(['=', ',']).nth(1).unwrap().parse::<u32>().unwrap();
    stats.lines().filter(|line| line.starts_with("cmdstat_eval")).map(calls).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_wakes_one_of_many_long_polls() {
    const POLLS: u32 = 300;
    const JOBS: u32 = 20;

    let redis = Redis::start();
    let site = Site::new();
    let server = site.start(&["--store", &redis.url()]);
    let mut polls = JoinSet::new();
    let before = scripts_run(&redis);
    for _ in 0..POLLS {
        polls.spawn(answer(server.request("POST", "/v1/queues/q/claim?wait=60s")));
    }
    eventually("each poll has found nothing", async || scripts_run(&redis) >= before + POLLS).await;

    let before = scripts_run(&redis);
    for n in 0..JOBS {
        server.post("/v1/queues/q/jobs", format!("job {n}")).await;
        let (_, claimed) = polls.join_next().await.unwrap().unwrap();
        assert!(claimed.contains(&format!("job {n}")), "{claimed}");
    }
    // Waking every poll for every job would take 6,000.
    let scripts = scripts_run(&redis) - before;
    assert!(scripts < 2 * POLLS, "{scripts}");
}
