//! What a robot's reply means. Only Slack says it with the HTTP status.

use crate::reply::{Reply, number};
use crate::vendor::Vendor;
use reqwest::StatusCode;
use serde_json::Value;
use std::time::Duration;

pub(super) enum Answer {
    Accepted,
    /// The robot takes nothing for a while.
    Throttled,
    /// This message can never succeed.
    BadMessage,
    /// No message can, until someone mends the robot or its configuration.
    BadRobot,
    /// The vendor, or the way to it, is down.
    Outage,
    /// A refusal that is not in the table. It may pass, or it may mean that the message is bad.
    Unknown,
}

/// The answer, and a description of the reply that is safe to show.
pub(super) fn read(vendor: Vendor, reply: &Reply) -> (Answer, String) {
    if reply.status == StatusCode::TOO_MANY_REQUESTS {
        return (Answer::Throttled, reply.describe());
    }
    let Some((code, words)) = code_and_words(vendor, reply) else {
        return (of_status(vendor, reply), reply.describe());
    };
    let answer = match of_code(vendor, code, &words.to_lowercase()) {
        Answer::Accepted if !reply.status.is_success() => Answer::Outage,
        Answer::Unknown if reply.status.is_server_error() => Answer::Outage,
        answer => answer,
    };
    let mut parts = vec![format!("the robot answered {}", reply.quoter.code(code))];
    parts.extend(reply.quoter.words(&words));
    (answer, parts.join(": "))
}

/// How long a throttled robot takes nothing.
pub(super) fn penalty(vendor: Vendor, reply: &Reply) -> Duration {
    let usual = Duration::from_mins(if vendor == Vendor::DingTalk { 10 } else { 1 });
    reply.retry_after().unwrap_or(usual)
}

fn code_and_words(vendor: Vendor, reply: &Reply) -> Option<(i64, String)> {
    let fields: &[_] = match vendor {
        Vendor::DingTalk | Vendor::WeCom => &[("errcode", "errmsg")],
        Vendor::Feishu => &[("code", "msg"), ("StatusCode", "StatusMessage")],
        Vendor::Slack => &[],
    };
    let body: Value = serde_json::from_str(&reply.body).ok()?;
    fields.iter().find_map(|(code, words)| {
        Some((number(&body[code])?, body[words].as_str().unwrap_or_default().into()))
    })
}

fn of_status(vendor: Vendor, reply: &Reply) -> Answer {
    let is_page = reply.body.starts_with('<');
    let says_not_ok = serde_json::from_str::<Value>(&reply.body).is_ok_and(|it| it["ok"] == false);
    match (vendor, reply.status.as_u16()) {
        // Slack answers `ok`. A page comes from a proxy, or from a URL that is no webhook.
        (Vendor::Slack, 200..=299) if is_page => Answer::Outage,
        (Vendor::Slack, 200..=299) if says_not_ok => Answer::Unknown,
        (Vendor::Slack, 200..=299) => Answer::Accepted,
        (Vendor::Slack, 400) | (_, 413) => Answer::BadMessage,
        (Vendor::Slack, 401 | 403 | 404 | 410) => Answer::BadRobot,
        (_, 400..=499) => Answer::Unknown,
        // A 200 with no code is some proxy's page, and proves nothing.
        _ => Answer::Outage,
    }
}

/// Vendors use one code for several causes, which only their `words` tell apart.
fn of_code(vendor: Vendor, code: i64, words: &str) -> Answer {
    use Vendor::{DingTalk, Feishu, WeCom};
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let says_too_fast = says(&["too many request", "too fast", "frequency limit", "rate limit"]);
    match (vendor, code) {
        (_, 0) => Answer::Accepted,
        (_, -1) => Answer::Outage,

        // Too fast, or over the quota of the organisation's plan.
        (DingTalk, 410100 | 130101 | 660026 | 90030) => Answer::Throttled,
        // A security check failed: the keyword, or else the signature or the address.
        (DingTalk, 310000) if says(&["keyword", "关键词"]) => Answer::BadMessage,
        (DingTalk, 310000) => Answer::BadRobot,
        // There is no such token, or else a field of the message is missing.
        (DingTalk, 300001) if says(&["token", "robot", "机器人"]) => Answer::BadRobot,
        (DingTalk, 300001) => Answer::BadMessage,
        // Not JSON, of an unknown type, too long, or refused by the content filter.
        (DingTalk, 40035 | 43004 | 400105 | 101002 | 460101 | 430101..=430104) => {
            Answer::BadMessage
        }
        // The token, the robot or its group is gone or disabled.
        (DingTalk, 300005 | 400013 | 400101 | 400102 | 400106) => Answer::BadRobot,

        // Too many in a minute, or at once.
        (WeCom, 45009 | 45033) => Answer::Throttled,
        // Of an unknown type, empty, or with a field that is not valid.
        (WeCom, 40008 | 44004 | 93017 | 40058 | 45034) => Answer::BadMessage,
        // Its text, its articles or its media are too large, or the media are unknown.
        (WeCom, 45002 | 45008 | 45001 | 40006 | 40009 | 40007) => Answer::BadMessage,
        // The URL is wrong, or the robot is disabled or not in its group.
        (WeCom, 93000 | 93004 | 93008) => Answer::BadRobot,

        // Too fast for the platform, the chat or the bot.
        (Feishu, 11232 | 11233 | 11247 | 230020 | 99991400) => Answer::Throttled,
        (Feishu, 9499) if says_too_fast => Answer::Throttled,
        // Malformed, a card that is not valid, without the keyword, or too large.
        (Feishu, 9499 | 19002 | 11246 | 19024 | 19036) => Answer::BadMessage,
        // The token, the signature or the address is wrong, or the bot is disabled.
        (Feishu, 19001 | 19021 | 19022 | 19007) => Answer::BadRobot,

        _ if says_too_fast => Answer::Throttled,
        _ => Answer::Unknown,
    }
}
