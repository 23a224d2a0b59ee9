//! What a robot's reply means. Only Slack says it with the HTTP status.

use super::vendor::Vendor;
use crate::http::Reply;
use reqwest::StatusCode;
use serde_json::Value;
use std::time::Duration;

pub(super) enum Answer {
    Accepted,
    Throttled(Duration),
    /// This message can never succeed.
    BadMessage,
    /// No message can, until someone mends the robot or its configuration.
    BadRobot,
    /// Worth another attempt.
    Failed,
}

impl Vendor {
    /// The answer, and the vendor's words for it.
    pub(super) fn read(self, reply: &Reply) -> (Answer, String) {
        let penalty = Duration::from_mins(if self == Self::DingTalk { 10 } else { 1 });
        let throttled = Answer::Throttled(reply.retry_after().unwrap_or(penalty));
        if reply.status == StatusCode::TOO_MANY_REQUESTS {
            return (throttled, reply.describe());
        }
        let Some((code, words)) = self.code(reply) else {
            let answer = match (self, reply.status.as_u16()) {
                (Self::Slack, 200..=299) => Answer::Accepted,
                (Self::Slack, 400) | (_, 413) => Answer::BadMessage,
                (Self::Slack, 401 | 403 | 404 | 410) => Answer::BadRobot,
                // A 200 with no code is some proxy's page, and proves nothing.
                _ => Answer::Failed,
            };
            return (answer, reply.describe());
        };
        let names_keyword = words.to_lowercase().contains("keyword") || words.contains("关键词");
        let answer = match (self, code) {
            (_, 0) if reply.status.is_success() => Answer::Accepted,
            (Self::DingTalk, 410100 | 130101 | 660026)
            | (Self::WeCom, 45009)
            | (Self::Feishu, 11232 | 99991400) => throttled,
            (Self::DingTalk, 310000) if names_keyword => Answer::BadMessage,
            (Self::DingTalk, 40035 | 43004 | 101002 | 400105 | 430101..=430104 | 460101)
            | (Self::WeCom, 40008 | 40058 | 44004 | 93017)
            | (Self::Feishu, 9499 | 19002 | 19024) => Answer::BadMessage,
            (Self::DingTalk, 300005 | 310000 | 400013 | 400101 | 400102 | 400106)
            | (Self::WeCom, 93000 | 93004 | 93008)
            | (Self::Feishu, 19001 | 19021 | 19022) => Answer::BadRobot,
            _ => Answer::Failed,
        };
        (answer, format!("the robot answered {code}: {words}"))
    }

    fn code(self, reply: &Reply) -> Option<(i64, String)> {
        let fields: &[_] = match self {
            Self::DingTalk | Self::WeCom => &[("errcode", "errmsg")],
            Self::Feishu => &[("code", "msg"), ("StatusCode", "StatusMessage")],
            Self::Slack => &[],
        };
        let body: Value = serde_json::from_str(&reply.body).ok()?;
        fields.iter().find_map(|(code, words)| {
            let code = body[code].as_i64().or_else(|| body[code].as_str()?.parse().ok())?;
            Some((code, body[words].as_str().unwrap_or_default().into()))
        })
    }
}
