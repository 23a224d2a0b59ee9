use crate::rig::{Rig, assert_says, errcode, numbered, parse, to};
use duely::{JobState, Settings};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Response, Robot, Vendor};
use serde_json::json;
use std::convert::identity;
use std::time::Duration;

#[tokio::test]
async fn a_burst_from_two_workers_arrives_in_order_and_is_never_throttled() {
    for (vendor, last_second) in Vendor::ALL.into_iter().zip([355, 355, 118, 173]) {
        let (mut rig, robot) = Rig::with(vendor, identity).await;
        rig.start(&to(vendor, &[("ops", &robot)])).await;
        let alerts = numbered(120);
        rig.send("ops", &alerts[..1]).await;
        rig.run_for(55).await;
        rig.send("ops", &alerts[1..]).await;
        rig.run_for(600).await;

        assert_eq!((robot.texts(), robot.throttled()), (alerts, 0), "{vendor:?}");
        assert_eq!(rig.seconds(&robot).last(), Some(&last_second), "{vendor:?}");
        assert_eq!(rig.attempts().await, [1; 120]);
    }
}

#[tokio::test]
async fn the_queues_own_settings_win_over_the_vendors_limits() {
    let (mut rig, robot) = Rig::with(Vendor::DingTalk, identity).await;
    rig.queue.declare(Settings::new().key_rate("2/1m")).await.unwrap();
    rig.send("ops", numbered(5)).await;
    rig.run_for(600).await;
    assert_eq!(rig.seconds(&robot), [0, 0, 60, 60, 120]);
}

#[tokio::test]
async fn a_throttled_robot_waits_out_its_penalty_at_no_attempt_while_others_go_on() {
    for (vendor, penalty) in Vendor::ALL.into_iter().zip([600, 60, 60, 30]) {
        let mut rig = Rig::new().await;
        let blocked = rig.robot(vendor);
        let free = rig.robot(vendor);
        rig.start(&to(vendor, &[("ops", &blocked), ("sales", &free)])).await;
        blocked.block_until(rig.test.clock().now() + Duration::from_secs(penalty));
        rig.send("ops", numbered(3)).await;
        rig.run_for(5).await;
        rig.send("sales", ["hello"]).await;
        rig.run_for(700).await;

        assert_eq!((blocked.texts(), blocked.throttled()), (numbered(3), 1), "{vendor:?}");
        assert_eq!((rig.seconds(&blocked)[0], rig.seconds(&free)), (penalty, vec![5]));
        assert_eq!(rig.attempts().await, [1; 4]);
    }
}

#[tokio::test]
async fn an_error_in_a_200_is_never_taken_for_success() {
    let (mut rig, robot) = Rig::with(Vendor::DingTalk, identity).await;
    robot.stage([
        Some(Response::new(200, json!({ "errcode": "130101", "errmsg": "send too fast" }))),
        errcode(-1, "busy"),
        errcode(777, "a code of next year's"),
        Some(Response::new(200, "<html>Log in to this network</html>")),
        Some(Response::new(502, "")),
        None,
        errcode(460101, "message too long"),
    ]);
    rig.send("ops", ["first", "second", "third"]).await;
    rig.run_for(3600).await;

    assert_eq!(robot.texts(), ["first", "third"]);
    assert_eq!(rig.attempts().await, [5, 1]);
    assert_eq!(rig.reasons().await, ["the robot answered 460101: message too long"]);
}

#[tokio::test]
async fn a_message_that_can_never_succeed_is_dead_at_once_with_the_reason() {
    for vendor in Vendor::ALL {
        let (mut rig, robot) = Rig::with(vendor, identity).await;
        rig.send("ops", [Robot::BANNED, " \n"]).await;
        rig.queue.send(&b"\xd6\xd0"[..]).key("ops").await.unwrap();
        rig.send("ops", ["fine"]).await;
        rig.run_for(60).await;

        let reasons = rig.reasons().await;
        assert_says(&reasons[0], "bad content");
        assert_eq!(reasons[1..], ["the message is empty", "the payload is not UTF-8 text"]);
        assert_eq!((robot.texts(), robot.requests().len()), (vec!["fine".into()], 2));
    }
}

#[tokio::test]
async fn a_wrong_secret_is_dead_at_once_with_the_vendors_reason() {
    for (vendor, kind) in [(Vendor::DingTalk, Kind::DingTalk), (Vendor::Feishu, Kind::Feishu)] {
        let mut rig = Rig::new().await;
        let robot = rig.robot(vendor);
        rig.start(&Delivery::new(kind).url(robot.url()).secret("SECwrong")).await;
        rig.job("hello").await.unwrap();
        rig.run_for(60).await;
        assert_says(&rig.reasons().await[0], "sign not match");
        assert_eq!(robot.requests().len(), 1);
    }
}

#[tokio::test]
async fn each_attempt_is_signed_afresh_under_the_same_message_id() {
    let mut rig = Rig::new().await;
    let robot = rig.robot(Vendor::DingTalk);
    let pasted = format!(" {}&timestamp=1&sign=stale\n", robot.url());
    rig.start(&Delivery::new(Kind::DingTalk).url(pasted).secret(robot.secret().unwrap())).await;
    robot.stage([errcode(-1, "busy").map(|it| it.after(Duration::from_millis(5)))]);
    rig.send("default", ["same", "same"]).await;
    rig.run_for(60).await;

    let [first, retry, other] = &robot.requests()[..] else { panic!("three requests") };
    assert_ne!(first.query["sign"], retry.query["sign"]);
    assert!(!retry.target.contains("stale"));
    assert_eq!(first.body, retry.body);
    assert_ne!(first.body, other.body);
    assert_eq!(robot.texts(), ["same", "same"]);
}

#[tokio::test]
async fn the_vendors_own_json_goes_as_it_is_and_other_json_as_text() {
    let natives = [
        json!({ "msgtype": "link", "link": { "text": "x" }, "at": { "isAtAll": true } }),
        json!({ "msgtype": "text", "text": { "content": "x", "mentioned_list": ["@all"] } }),
        json!({ "msg_type": "text", "content": { "text": "<at user_id=\"all\"></at>" } }),
        json!({ "blocks": [{ "text": { "text": "<!here>" } }] }),
    ];
    for (vendor, native) in Vendor::ALL.into_iter().zip(natives) {
        let (mut rig, robot) = Rig::with(vendor, identity).await;
        rig.send("ops", [format!("\u{feff}{native:#}\r\n"), r#"{"disk": 99}"#.into()]).await;
        rig.run_for(60).await;

        let mut posts = robot.posts();
        let added = ["msgUuid", "timestamp", "sign"];
        posts[0].json.as_object_mut().unwrap().retain(|name, _| !added.contains(&name.as_str()));
        assert_eq!((&posts[0].json, &*posts[1].text), (&native, r#"{"disk": 99}"#));
    }
}

#[tokio::test]
async fn plain_text_mentions_nobody() {
    let text = r#"<!channel> & <@bob> <at user_id="all">"#;
    let expected = [
        text,
        "<!channel> & <\u{200b}@bob> <at user_id=\"all\">",
        "<!channel> & <@bob> <\u{200b}at user_id=\"all\">",
        r#"&lt;!channel&gt; &amp; &lt;@bob&gt; &lt;at user_id="all"&gt;"#,
    ];
    for (vendor, expected) in Vendor::ALL.into_iter().zip(expected) {
        let (mut rig, robot) = Rig::with(vendor, identity).await;
        rig.send("ops", [text]).await;
        rig.run_for(1).await;
        assert_eq!(robot.texts(), [expected]);
    }
}

#[tokio::test]
async fn however_jobs_name_a_robot_they_share_its_one_limit() {
    let mut rig = Rig::new().await;
    let robot = rig.robot(Vendor::WeCom);
    let url = robot.url();
    let origin = robot.url().split("/cgi").next().unwrap().to_owned();
    rig.start(&parse(&format!("kind = 'wecom'\nurl = '{url}'\nallow = ['{origin}']"))).await;
    let alerts = numbered(60);
    for (n, alert) in alerts.iter().enumerate() {
        let job = match n % 3 {
            0 => rig.job(alert),
            1 => rig.job(alert).key(format!("any-{n}")),
            _ => rig.job(alert).header("secret-url", format!("{url}&debug={n}")),
        };
        job.await.unwrap();
    }
    rig.run_for(600).await;

    assert_eq!((robot.texts().len(), robot.throttled()), (60, 0));
    assert_eq!(rig.attempts().await, [1; 60]);
}

#[tokio::test]
async fn each_robot_that_jobs_bring_gets_a_lane_of_its_own() {
    let mut rig = Rig::new().await;
    let robots = [rig.robot(Vendor::Slack), rig.robot(Vendor::Slack)];
    let allow = |it: Delivery, robot: &Robot| it.allow(robot.url().replace(Robot::TOKEN, ""));
    let delivery = robots.iter().fold(Delivery::new(Kind::Slack), allow);
    rig.start(&delivery).await;
    for robot in robots.iter().cycle().take(6) {
        let route = delivery.route(None, Some(&robot.url())).unwrap();
        let job = rig.job("hello").key(route.key.unwrap());
        route.headers.iter().fold(job, |job, (name, it)| job.header(name, it)).await.unwrap();
    }
    rig.run_for(60).await;
    assert_eq!(robots.map(|robot| rig.seconds(&robot)), [[0, 1, 2], [0, 1, 2]]);
}

#[tokio::test]
async fn a_job_that_skipped_the_check_at_send_is_dead_and_reaches_nobody() {
    let (mut rig, robot) = Rig::with(Vendor::Slack, |it| it.allow("http://127.0.0.1:1/")).await;
    let outside = rig.robot(Vendor::Slack);
    rig.send("opps", ["hello"]).await;
    rig.run_for(1).await;
    rig.job("hello").key("ops").header("secret-url", outside.url()).await.unwrap();
    rig.run_for(60).await;

    let reasons = rig.reasons().await;
    assert_eq!(reasons[0], "unknown key \"opps\"; use one of `ops`");
    assert_says(&reasons[1], "outside this queue's `allow` list");
    assert_eq!(robot.requests().len() + outside.requests().len(), 0);
    assert_eq!(rig.jobs(JobState::Ready).await, []);
}
