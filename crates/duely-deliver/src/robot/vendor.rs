//! What each vendor's robots expect of a request.

use super::message::{Fields, Message, Style, Text};
use crate::allow::segments;
use crate::route::Target;
use crate::{Kind, escape, signing};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use std::borrow::Cow;
use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Vendor {
    DingTalk,
    WeCom,
    Feishu,
    Slack,
}

impl Kind {
    pub(crate) fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Webhook => None,
            Self::DingTalk => Some(Vendor::DingTalk),
            Self::WeCom => Some(Vendor::WeCom),
            Self::Feishu => Some(Vendor::Feishu),
            Self::Slack => Some(Vendor::Slack),
        }
    }
}

impl Vendor {
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::DingTalk => Kind::DingTalk,
            Self::WeCom => Kind::WeCom,
            Self::Feishu => Kind::Feishu,
            Self::Slack => Kind::Slack,
        }
    }

    /// The requests that one robot allows.
    pub(super) fn rate(self) -> &'static str {
        match self {
            Self::DingTalk | Self::WeCom => "20/1m",
            Self::Feishu => "100/1m,5/1s",
            Self::Slack => "1/1s",
        }
    }

    /// A JSON payload with one of these fields is the vendor's own message.
    pub(super) fn type_fields(self) -> &'static [&'static str] {
        match self {
            Self::DingTalk | Self::WeCom => &["msgtype"],
            Self::Feishu => &["msg_type"],
            Self::Slack => &["text", "blocks", "attachments"],
        }
    }

    /// A name for the robot at `url` that is the same however the URL is spelled.
    pub(crate) fn robot_at(self, url: &Url) -> String {
        let is_token = |name: &str| match self {
            Self::DingTalk => name == "access_token",
            Self::WeCom => name == "key",
            Self::Feishu | Self::Slack => false,
        };
        let token =
            url.query_pairs().find(|(name, _)| is_token(name)).map(|(_, it)| it.into_owned());
        let origin = url.origin().ascii_serialization();
        signing::fingerprint([origin, token.unwrap_or_default()].into_iter().chain(segments(url)))
    }

    pub(super) fn fits(self, text: &Text) -> bool {
        /// For the id or the signature that `request` adds.
        const RESERVED: usize = 100;
        match self {
            Self::DingTalk | Self::Feishu => self.body(text).to_string().len() + RESERVED <= 20_000,
            Self::WeCom if text.style == Style::Markdown => text.text.len() <= 4096,
            Self::WeCom => self.content(text).len() <= 2048,
            Self::Slack => self.content(text).encode_utf16().count() <= 40_000,
        }
    }

    /// The body of a request, signed now. DingTalk's signature goes into the `target`'s URL.
    pub(super) fn request(self, message: &Message, id: &str, target: &mut Target) -> String {
        let mut fields: Fields = match message {
            Message::Native { fields, .. } => fields.clone(),
            Message::Text(text) => {
                serde_json::from_str(&self.body(text).to_string()).expect("a body is an object")
            }
        };
        let string = |text: &str| to_raw_value(text).expect("a string is JSON");
        if self == Self::DingTalk {
            fields.entry("msgUuid".into()).or_insert_with(|| string(id));
        }
        match (self, target.secret, signing::now()) {
            (Self::DingTalk, Some(secret), now) => {
                let pairs = target.url.query_pairs().into_owned();
                let kept: Vec<_> =
                    pairs.filter(|(name, _)| name != "timestamp" && name != "sign").collect();
                (target.url.query_pairs_mut().clear().extend_pairs(kept))
                    .append_pair("timestamp", &now.as_millis().to_string())
                    .append_pair("sign", &signing::dingtalk(secret, now.as_millis()));
            }
            (Self::Feishu, Some(secret), now) => {
                fields.insert("timestamp".into(), string(&now.as_secs().to_string()));
                fields.insert("sign".into(), string(&signing::feishu(secret, now.as_secs())));
            }
            _ => {}
        }
        serde_json::to_string(&fields).expect("a map of JSON is JSON")
    }

    fn content(self, text: &Text) -> Cow<'_, str> {
        match text.style {
            Style::Plain => escape::text(self.kind(), &text.text).into(),
            Style::Rendered | Style::Markdown => text.text.as_str().into(),
        }
    }

    fn body(self, text: &Text) -> Value {
        let (content, markdown) = (self.content(text), text.style == Style::Markdown);
        match (self, markdown) {
            (Self::DingTalk | Self::WeCom, false) => {
                json!({ "msgtype": "text", "text": { "content": content } })
            }
            (Self::DingTalk, true) => {
                let markdown = json!({ "title": title(&content), "text": content });
                json!({ "msgtype": "markdown", "markdown": markdown })
            }
            (Self::WeCom, true) => {
                json!({ "msgtype": "markdown", "markdown": { "content": content } })
            }
            (Self::Feishu, false) => json!({ "msg_type": "text", "content": { "text": content } }),
            (Self::Feishu, true) => {
                let element = json!({ "tag": "markdown", "content": content });
                json!({ "msg_type": "interactive", "card": { "elements": [element] } })
            }
            (Self::Slack, _) => json!({ "text": content, "mrkdwn": markdown }),
        }
    }
}

/// What DingTalk shows in the list of chats. It may not be empty.
fn title(markdown: &str) -> String {
    let mut lines = markdown.lines().map(|line| line.trim_matches(['#', '*', '>', ' ']));
    lines.find(|line| !line.is_empty()).unwrap_or("...").chars().take(60).collect()
}
