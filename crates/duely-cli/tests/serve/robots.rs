//! Mock robots that enforce their vendors' rules, in real time.

use crate::rig::{Served, Site, in_repository, run, succeeds};
use duely_testbed::{Redis, Response, Robot, Vendor, eventually};
use std::fs;
use std::time::{Duration, SystemTime};

fn table(vendor: Vendor, robot: &Robot) -> String {
    let kind = vendor.kind();
    let url = robot.url();
    let secret = robot.secret().map(|secret| format!("secret = '{secret}'")).unwrap_or_default();
    format!("[queues.{kind}.deliver]\nkind = '{kind}'\nurl = '{url}'\n{secret}\n")
}

async fn send(server: &Served, path: &str, body: &str) {
    let (status, text) = server.post(path, body).await;
    assert_eq!(status, 201, "{text}");
}

/// Takes just over a minute, as more is sent than each vendor's longest window allows.
#[tokio::test]
async fn robots_get_every_message_from_two_servers_one_restarted_and_never_throttle() {
    let redis = Redis::start();
    let robots = Vendor::ALL.map(|vendor| (vendor, Robot::start(vendor, SystemTime::now)));
    let config: String = robots.iter().map(|(vendor, robot)| table(*vendor, robot)).collect();
    let site = Site::with_config(config).variable("DUELY_STORE", &redis.url());
    let mut servers = [site.start(&[]), site.start(&[])];

    let mut expected = Vec::new();
    for ((vendor, _), count) in robots.iter().zip([25, 10, 104, 30]) {
        let mut messages: Vec<_> = (0..count).map(|n| format!("alert {n};")).collect();
        // In parts, which for WeCom straddle both the restart and the end of the window.
        messages[5] = (0..3000).map(|n| format!("磁盘{n}已满")).collect();
        for (message, server) in messages.iter().zip(servers.iter().cycle()) {
            send(server, &format!("/v1/queues/{}/jobs", vendor.kind()), message).await;
        }
        expected.push(messages.concat());
    }

    let slack = &robots[3].1;
    eventually("Slack has some", async || slack.posts().len() >= 8).await;
    let first_log = servers[0].stop();
    servers[0] = site.start(&[]);
    // What is left must now come from a process that saw none of the earlier requests.
    eventually("Slack has more", async || slack.posts().len() >= 20).await;
    let second_log = servers[1].stop();

    for ((vendor, robot), expected) in robots.iter().zip(expected) {
        let is_over =
            async || robot.texts().concat().len() >= expected.len() || robot.throttled() > 0;
        eventually("every message arrives", is_over).await;
        assert_eq!(robot.throttled(), 0, "{vendor:?}");
        assert!(robot.texts().concat() == expected, "{vendor:?}: {:?}", robot.texts());
    }
    let logs = [first_log, second_log, servers[0].stop()].concat();
    assert!(!logs.contains(Robot::TOKEN) && !logs.contains("a job failed"), "{logs}");
}

#[tokio::test]
async fn a_digest_that_a_kill_cut_short_is_sent_again_in_due_order() {
    let redis = Redis::start();
    for store in ["sqlite://duely.db".into(), redis.url()] {
        let robot = Robot::start(Vendor::WeCom, SystemTime::now);
        robot.stage([Some(Response::new(500, "").after(Duration::from_secs(5)))]);
        let settings = "[queues.wecom]\nlease = '3s'\npaused = true\n";
        let config = format!("{settings}{}digest = true", table(Vendor::WeCom, &robot));
        let site = Site::with_config(config).variable("DUELY_STORE", &store);
        let mut server = site.start(&[]);

        // On a busy machine SECOND may be due before FIRST is sent.
        eventually("the job that was sent last is due first", async || {
            server.post("/v1/queues/wecom/cancel", "").await;
            send(&server, "/v1/queues/wecom/jobs?in=800ms", "SECOND").await;
            send(&server, "/v1/queues/wecom/jobs", "FIRST").await;
            server.get("/v1/queues/wecom/jobs").await["jobs"][0]["payload"] == "FIRST"
        })
        .await;
        eventually("both are due", async || server.get("/v1/queues/wecom").await["ready"] == 2)
            .await;
        succeeds(&mut site.duely("queue resume wecom"));
        eventually("the request is under way", async || !robot.requests().is_empty()).await;
        server.process.kill();
        assert!(String::from_utf8_lossy(&robot.requests()[0].body).contains(r"FIRST\n\nSECOND"));

        let _server = site.start(&[]);
        let arrived = || robot.texts().join("\n\n");
        eventually("both arrive", async || arrived().len() >= "FIRST\n\nSECOND".len()).await;
        assert_eq!(arrived(), "FIRST\n\nSECOND", "{store}");
    }
}

#[tokio::test]
async fn alertmanagers_webhook_reaches_a_robot_by_the_recipe() {
    let robot = Robot::start(Vendor::DingTalk, SystemTime::now);
    let read =
        |path: &str| fs::read_to_string(in_repository("crates/duely-deliver").join(path)).unwrap();
    let options = "digest = true\ntemplate = 'alertmanager.md.j2'";
    let site = Site::with_config(table(Vendor::DingTalk, &robot) + options);
    site.write("alertmanager.md.j2", read("templates/alertmanager.md.j2"));
    let server = site.start(&[]);
    send(&server, "/v1/queues/dingtalk/jobs", &read("tests/deliver/alertmanager.json")).await;

    eventually("the alert arrives", async || !robot.posts().is_empty()).await;
    assert_eq!(robot.posts()[0].json["markdown"]["title"], "FIRING: DiskFull (2)");
}

#[tokio::test]
async fn a_robots_url_shows_in_an_export_and_nowhere_else() {
    let robot = Robot::start(Vendor::Slack, SystemTime::now);
    let prefix = robot.url().replace(Robot::TOKEN, "");
    let site =
        Site::with_config(format!("queues.q.deliver = {{ kind = 'slack', allow = ['{prefix}'] }}"));
    let mut server = site.start(&[]);
    send(&server, &format!("/v1/queues/q/jobs?id=a&url={}", robot.url()), Robot::BANNED).await;
    eventually("it is dead", async || server.get("/v1/queues/q/jobs/a").await["state"] == "dead")
        .await;

    let duely = |line: &str| run(&mut site.duely(line));
    for line in ["get q a", "get q a --json", "list q", "list q --json", "why q a"] {
        let (code, printed) = duely(line);
        assert!(
            code == 0 && printed.contains("bad content") && !printed.contains(Robot::TOKEN),
            "{printed}"
        );
    }
    for path in ["/v1/queues/q/jobs", "/v1/queues/q", "/metrics"] {
        assert!(!server.get(path).await.to_string().contains(Robot::TOKEN), "{path}");
    }
    assert!(!server.stop().contains(Robot::TOKEN));
    assert!(duely("export q").1.contains(&robot.url()));
}
