use crate::rig::{Rig, errcode, parse, render, to};
use duely::Settings;
use duely_testbed::{Robot, Vendor};
use std::convert::identity;

/// Text with no two stretches alike, no gap to cut at, and characters that JSON must escape.
fn dense(bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        text += &format!("磁盘{}\"已满\\\u{1}🔥", text.len());
    }
    text
}

#[tokio::test]
async fn long_text_arrives_whole_and_in_its_place_within_the_window() {
    let sizes = [(330_000, 22), (50_000, 25), (150_000, 10), (150_000, 3)];
    for (vendor, (bytes, at_least)) in Vendor::ALL.into_iter().zip(sizes) {
        let (mut rig, robot) = Rig::with(vendor, identity).await;
        rig.start(&to(vendor, &[("ops", &robot)])).await;
        let messages = ["before".into(), dense(bytes), "after".into()];
        rig.send("ops", &messages).await;
        rig.run_for(600).await;

        let texts = robot.texts();
        assert!(texts.concat() == messages.concat(), "{vendor:?}: {:?}", rig.reasons().await);
        assert!((at_least..at_least * 2).contains(&(texts.len() - 2)), "{}", texts.len());
        assert_eq!((robot.throttled(), robot.requests().len()), (0, texts.len()));
        assert_eq!((rig.attempts().await, rig.bookmarks().await), (vec![1; 3], 0));
    }
}

#[tokio::test]
async fn equal_parts_have_ids_of_their_own() {
    let (mut rig, robot) = Rig::with(Vendor::DingTalk, identity).await;
    rig.send("ops", ["a".repeat(70_000)]).await;
    rig.run_for(1).await;
    assert_eq!(robot.texts().concat().len(), 70_000);
}

#[tokio::test]
async fn a_cut_falls_after_a_line_and_never_within_an_escape() {
    let (mut rig, robot) = Rig::with(Vendor::Slack, identity).await;
    rig.send("ops", ["one & two\n".repeat(3000), "<".repeat(10_001)]).await;
    rig.run_for(60).await;
    let lines = |count| "one &amp; two\n".repeat(count);
    assert!(robot.texts() == [lines(2857), lines(143), "&lt;".repeat(10_000), "&lt;".into()]);
}

#[tokio::test]
async fn text_that_just_fits_is_one_message_and_no_part_is_blank() {
    let (mut rig, robot) = Rig::with(Vendor::WeCom, identity).await;
    let full = "x".repeat(2048);
    rig.send("ops", [full.clone(), format!("{full}\n"), format!("{full}{:5000}end", "")]).await;
    rig.run_for(60).await;
    assert_eq!(robot.texts(), [&full, &full, &full, "end"]);
}

#[tokio::test]
async fn a_failure_midway_neither_loses_nor_repeats_a_part() {
    let (mut rig, robot) = Rig::with(Vendor::WeCom, identity).await;
    robot.stage([None, errcode(-1, "busy"), None, errcode(45009, "too fast")]);
    let messages = [dense(10_000), "after".into()];
    rig.send("ops", &messages).await;
    rig.run_for(600).await;
    assert_eq!((robot.texts().concat(), rig.attempts().await), (messages.concat(), vec![2, 1]));
}

#[tokio::test]
async fn a_message_that_died_midway_goes_on_from_there_when_it_is_retried() {
    let (mut rig, robot) = Rig::with(Vendor::WeCom, identity).await;
    robot.stage([None, errcode(93004, "disabled")]);
    let sent = rig.job(dense(5000)).key("ops").await.unwrap();
    rig.run_for(60).await;
    rig.queue.retry(&sent.id).await.unwrap();
    rig.run_for(60).await;
    assert_eq!((robot.texts().concat(), rig.bookmarks().await), (dense(5000), 0));
}

#[tokio::test]
async fn a_message_that_is_replaced_midway_starts_from_its_beginning() {
    let (mut rig, robot) = Rig::with(Vendor::Slack, identity).await;
    rig.job("a".repeat(90_000)).key("ops").id("report").await.unwrap();
    rig.run_for(0).await;
    rig.job("b".repeat(50_000)).key("ops").id("report").replace().await.unwrap();
    rig.run_for(60).await;
    assert!(robot.texts() == ["a".repeat(40_000), "b".repeat(40_000), "b".repeat(10_000)]);
}

#[tokio::test]
async fn parts_need_no_room_in_a_full_queue() {
    let (mut rig, robot) = Rig::with(Vendor::WeCom, identity).await;
    rig.queue.set(Settings::new().capacity(2).key_capacity(2).attempts(1)).await.unwrap();
    rig.send("ops", [dense(9000), Robot::BANNED.to_lowercase()]).await;
    rig.run_for(60).await;
    assert_eq!(robot.texts().concat(), dense(9000) + "banned");
}

#[tokio::test]
async fn every_part_carries_the_robots_keyword_and_still_fits() {
    for vendor in [Vendor::DingTalk, Vendor::Feishu] {
        let mut rig = Rig::new().await;
        let robot = rig.robot(vendor);
        robot.require_keyword("告警");
        rig.start(&to(vendor, &[("ops", &robot)]).keyword("告警").digest()).await;
        let long = format!("告警{}", dense(70_000));
        rig.send("ops", [&long, "a", "b"]).await;
        rig.run_for(600).await;

        let texts = robot.texts();
        assert_eq!((texts.len(), rig.attempts().await), (robot.requests().len(), vec![1; 3]));
        assert!(texts.concat().replace("\n\n告警", "") == long + "a\n\nb");
        assert_eq!(texts[0].matches("告警").count(), 1);
    }
}

#[tokio::test]
async fn a_destinations_own_keyword_wins() {
    let mut rig = Rig::new().await;
    let robot = rig.robot(Vendor::WeCom);
    let own = format!("to.ops = {{ url = '{}', keyword = 'own' }}", robot.url());
    rig.start(&parse(&format!("kind = 'wecom'\nkeyword = 'shared'\n{own}"))).await;
    rig.send("ops", ["hello"]).await;
    rig.run_for(1).await;
    assert_eq!(robot.texts(), ["hello\n\nown"]);
}

#[tokio::test]
async fn a_cut_never_parts_a_mark_from_its_escape() {
    for padding in ["", "x"] {
        let payload = serde_json::json!({ "a": format!("{padding}{}", "*".repeat(20_000)) });
        let (_, robot) = render(Vendor::DingTalk, "x.md.j2", "{{ a }}", payload).await;
        let escaped = robot.texts().into_iter().map(|part| part.matches(r"\*").count());
        assert_eq!(escaped.sum::<usize>(), 20_000);
    }
}
