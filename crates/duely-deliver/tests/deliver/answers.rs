//! What becomes of a job for each reply that a vendor is known to give.

use crate::rig::{Rig, assert_says, errcode};
use duely_testbed::Vendor::{self, DingTalk, Feishu, Slack, WeCom};
use duely_testbed::{Response, Robot};
use serde_json::json;
use std::convert::identity;

fn feishu(status: u16, code: i64, words: &str) -> Option<Response> {
    Some(Response::new(status, json!({ "code": code, "msg": words })))
}

fn plain(status: u16, words: &str) -> Option<Response> {
    Some(Response::new(status, words))
}

/// Sends two messages to a robot whose first replies are these.
async fn answered(vendor: Vendor, replies: Vec<Option<Response>>) -> (Rig, Robot) {
    let (mut rig, robot) = Rig::with(vendor, identity).await;
    robot.stage(replies);
    rig.send("ops", ["first", "second"]).await;
    rig.run_for(86_400).await;
    (rig, robot)
}

#[tokio::test]
async fn too_fast_waits_at_no_attempt() {
    for (vendor, reply, seconds) in [
        (DingTalk, errcode(410100, "发送速度太快而限流"), 600),
        (DingTalk, errcode(130101, "send too fast, exceed 20 times per minute"), 600),
        (DingTalk, errcode(660026, ""), 600),
        (DingTalk, errcode(90030, "webhook over limit"), 600),
        (WeCom, errcode(45009, "api freq out of limit"), 60),
        (WeCom, errcode(45033, "api concurrent out of limit"), 60),
        (Feishu, feishu(400, 9499, "too many request"), 60),
        (Feishu, feishu(200, 9499, "Too Many Requests"), 60),
        (Feishu, feishu(200, 11232, ""), 60),
        (Feishu, feishu(200, 11233, ""), 60),
        (Feishu, feishu(200, 11247, ""), 60),
        (Feishu, feishu(400, 99991400, "").map(|it| it.header("x-ogw-ratelimit-reset", 7)), 7),
        (Feishu, feishu(200, 777, "a new rate limit"), 60),
        (Slack, plain(429, "rate_limited").map(|it| it.header("retry-after", "1.5")), 1),
    ] {
        let case = format!("{reply:?}");
        let (rig, robot) = answered(vendor, vec![reply]).await;
        assert_eq!(robot.texts(), ["first", "second"], "{case}");
        assert_eq!((rig.seconds(&robot)[0], rig.attempts().await), (seconds, vec![1, 1]), "{case}");
    }
}

#[tokio::test]
async fn what_a_retry_cannot_mend_is_dead_at_once_and_frees_its_lane() {
    for (vendor, reply, reason) in [
        (DingTalk, errcode(300001, "token is not exist"), "300001: token is not exist"),
        (DingTalk, errcode(300001, "param error"), "300001: param error"),
        (DingTalk, errcode(400101, "access_token不存在"), "400101: access_token不存在"),
        (DingTalk, errcode(400013, "群已被解散"), "400013: 群已被解散"),
        (DingTalk, errcode(310000, "keywords not in content"), "keywords not in content"),
        (DingTalk, errcode(310000, "ip 10.0.0.5 not in whitelist"), "ip … not in whitelist"),
        (WeCom, errcode(93000, "invalid webhook url"), "93000: invalid webhook url"),
        (WeCom, errcode(45002, "content size out of limit"), "45002: content size out of limit"),
        (Feishu, feishu(400, 9499, "Bad Request"), "9499: Bad Request"),
        (Feishu, feishu(200, 19036, "message too large"), "19036: message too large"),
        (Feishu, feishu(200, 19007, "Bot Not Enabled"), "19007: Bot Not Enabled"),
        (Feishu, feishu(200, 19024, "Key Words Not Found"), "19024: Key Words Not Found"),
        (Feishu, plain(413, ""), "HTTP 413"),
        (Slack, plain(400, "too_many_attachments"), "too_many_attachments"),
        (Slack, plain(403, "posting_to_general_channel_denied"), "to_general_channel_denied"),
        (Slack, plain(404, "no_active_hooks"), "no_active_hooks"),
        (Slack, plain(410, "channel_is_archived"), "channel_is_archived"),
    ] {
        let (rig, robot) = answered(vendor, vec![reply]).await;
        assert_eq!(robot.texts(), ["second"], "{reason}");
        assert_says(&rig.reasons().await[0], reason);
    }
}

#[tokio::test]
async fn an_unknown_refusal_holds_its_lane_for_ten_attempts_only() {
    for reply in [errcode(777, "a code of next year's"), plain(400, "<html>Blocked</html>")] {
        let (rig, robot) = answered(DingTalk, vec![reply; 10]).await;
        assert_eq!((robot.texts(), rig.reasons().await.len()), (vec!["second".into()], 1));
    }
}

#[tokio::test]
async fn a_200_that_is_not_slacks_acceptance_is_retried() {
    for body in ["<!DOCTYPE html><title>Log in</title>", r#"{"ok":false,"error":"not_authed"}"#] {
        let (rig, robot) = answered(Slack, vec![plain(200, body)]).await;
        assert_eq!(robot.texts(), ["first", "second"], "{body}");
        assert_eq!(rig.reasons().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_robots_messages_outlast_an_outage_of_three_days() {
    let (mut rig, robot) = Rig::with(WeCom, identity).await;
    robot.stage(vec![errcode(-1, "busy"); 399]);
    rig.send("ops", ["first", "second"]).await;
    rig.run_for(5 * 86_400).await;
    assert_eq!(robot.texts(), ["first", "second"]);
    assert!(rig.seconds(&robot)[0] > 3 * 86_400);
}
