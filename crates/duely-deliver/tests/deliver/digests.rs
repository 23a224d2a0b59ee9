use crate::rig::{Rig, assert_says, errcode, numbered, to};
use duely::NewJob;
use duely_deliver::Delivery;
use duely_testbed::{Robot, Vendor};
use std::time::Duration;

fn alerts_of(robot: &Robot) -> Vec<String> {
    robot.texts().iter().flat_map(|text| text.split("\n\n")).map(Into::into).collect()
}

#[tokio::test]
async fn a_storm_becomes_a_few_messages_with_none_left_out() {
    for (vendor, messages) in Vendor::ALL.into_iter().zip([4, 35, 4, 2]) {
        let (mut rig, robot) = Rig::with(vendor, Delivery::digest).await;
        rig.start(&to(vendor, &[("ops", &robot)]).digest()).await;
        let alerts: Vec<_> = (100..800).map(|n| format!("{n} {}", "磁盘已满".repeat(8))).collect();
        let jobs = alerts.iter().map(|alert| NewJob::new(alert.as_bytes()).key("ops"));
        rig.queue.send_all(jobs).await.unwrap();
        rig.run_for(600).await;

        assert!(alerts_of(&robot) == alerts, "{vendor:?}");
        assert_eq!((robot.requests().len(), robot.throttled()), (messages, 0), "{vendor:?}");
        assert_eq!(rig.attempts().await, [1; 700]);
    }
}

#[tokio::test]
async fn the_first_alert_goes_at_once_and_those_on_its_heels_go_together() {
    let (mut rig, robot) = Rig::with(Vendor::DingTalk, Delivery::digest).await;
    for (n, alert) in (0..).zip(numbered(50)) {
        rig.job(alert).key("ops").after(Duration::from_millis(50 * n)).await.unwrap();
    }
    rig.run_for(60).await;
    assert_eq!((alerts_of(&robot), rig.seconds(&robot)), (numbered(50), vec![0, 3]));
}

#[tokio::test]
async fn what_cannot_be_merged_goes_alone_and_due_order_holds() {
    let (mut rig, robot) = Rig::with(Vendor::WeCom, Delivery::digest).await;
    let native = r#"{"msgtype":"markdown","markdown":{"content":"card"}}"#;
    let long = "x".repeat(3000);
    let start = rig.test.clock().now();
    // Sent last to first, so that the order of sending would be wrong.
    for (n, payload) in ["a", "b", native, "c", &long, "d", "e"].into_iter().enumerate().rev() {
        rig.job(payload).key("ops").at(start + Duration::from_secs(n as u64)).await.unwrap();
    }
    rig.test.clock().advance(Duration::from_secs(10));
    rig.run_for(60).await;
    assert_eq!(robot.texts(), ["a\n\nb", "card", "c", &long[..2048], &long[2048..], "d\n\ne"]);
}

#[tokio::test]
async fn a_failed_digest_goes_again_whole_and_costs_one_job_an_attempt() {
    let (mut rig, robot) = Rig::with(Vendor::DingTalk, Delivery::digest).await;
    robot.stage([errcode(-1, "busy"), errcode(410100, "too fast")]);
    rig.send("ops", numbered(4)).await;
    rig.run_for(3600).await;

    assert_eq!(robot.texts(), [numbered(4).join("\n\n")]);
    assert!(robot.requests().iter().all(|it| it.body == robot.requests()[0].body));
    assert_eq!(rig.attempts().await, [2, 1, 1, 1]);
}

#[tokio::test]
async fn one_refused_alert_does_not_take_its_digest_along() {
    let (mut rig, robot) = Rig::with(Vendor::DingTalk, Delivery::digest).await;
    let mut alerts = numbered(100);
    alerts.insert(70, Robot::BANNED.into());
    rig.send("ops", alerts).await;
    rig.run_for(600).await;

    let [reason] = &rig.reasons().await[..] else { panic!("one dead job") };
    assert_says(reason, "430101");
    assert_eq!((alerts_of(&robot), rig.attempts().await), (numbered(100), vec![1; 100]));
    assert!(robot.requests().len() < 30 && robot.throttled() == 0);
    assert_eq!(rig.bookmarks().await, 0);
}

#[tokio::test]
async fn a_digest_holds_the_alerts_of_one_robot_only() {
    let mut rig = Rig::new().await;
    let ops = rig.robot(Vendor::Feishu);
    let sales = rig.robot(Vendor::Feishu);
    let delivery = to(Vendor::Feishu, &[("ops", &ops), ("sales", &sales)]);
    rig.start(&delivery.allow(sales.url()).digest()).await;
    rig.send("ops", ["a"]).await;
    rig.job("strayed").key("ops").header("secret-url", sales.url()).await.unwrap();
    rig.send("ops", ["b"]).await;
    rig.run_for(60).await;
    assert_eq!([ops.texts(), sales.texts()], [["a\n\nb"], ["strayed"]]);
}
