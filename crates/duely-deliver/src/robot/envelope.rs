//! What each vendor's robots expect of a request.

use super::message::{Fields, Message, Style, Text};
use crate::destination::Destination;
use crate::vendor::Vendor;
use crate::{escape, signing};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use url::Url;

/// Wraps messages for one robot.
#[derive(Clone, Copy)]
pub(super) struct Envelope<'a> {
    pub vendor: Vendor,
    pub keyword: Option<&'a str>,
}

impl Envelope<'_> {
    /// Whether the text goes in one request.
    pub(super) fn fits(self, text: &Text) -> bool {
        /// For the id or the signature that `request` adds.
        const RESERVED: usize = 100;
        match self.vendor {
            Vendor::DingTalk | Vendor::Feishu => {
                self.body(text).to_string().len() + RESERVED <= 20_000
            }
            Vendor::WeCom if text.style == Style::Markdown => self.content(text).len() <= 4096,
            Vendor::WeCom => self.content(text).len() <= 2048,
            Vendor::Slack => self.content(text).encode_utf16().count() <= 40_000,
        }
    }

    /// The body of a request, signed now. DingTalk's signature goes into the destination's URL.
    pub(super) fn request(self, message: &Message, id: &str, to: &mut Destination) -> String {
        let mut fields: Fields = match message {
            Message::Native { fields, .. } => fields.clone(),
            Message::Text(text) => {
                serde_json::from_str(&self.body(text).to_string()).expect("a body is an object")
            }
        };
        if self.vendor == Vendor::DingTalk {
            fields.entry("msgUuid".into()).or_insert_with(|| json_string(id));
        }
        match (self.vendor, to.secret) {
            (Vendor::DingTalk, Some(secret)) => sign_url(&mut to.url, secret),
            (Vendor::Feishu, Some(secret)) => sign_body(&mut fields, secret),
            _ => {}
        }
        serde_json::to_string(&fields).expect("a map of JSON is JSON")
    }

    fn content(self, text: &Text) -> String {
        let content = match text.style {
            Style::Plain => escape::text(self.vendor.kind(), &text.text),
            Style::Rendered | Style::Markdown => text.text.clone(),
        };
        match self.keyword {
            // It goes last, so that a notification still shows the start of the message.
            Some(keyword) if !content.contains(keyword) => format!("{content}\n\n{keyword}"),
            _ => content,
        }
    }

    fn body(self, text: &Text) -> Value {
        let content = self.content(text);
        let is_markdown = text.style == Style::Markdown;
        match (self.vendor, is_markdown) {
            (Vendor::DingTalk | Vendor::WeCom, false) => {
                json!({ "msgtype": "text", "text": { "content": content } })
            }
            (Vendor::DingTalk, true) => {
                let markdown = json!({ "title": title(&content), "text": content });
                json!({ "msgtype": "markdown", "markdown": markdown })
            }
            (Vendor::WeCom, true) => {
                json!({ "msgtype": "markdown", "markdown": { "content": content } })
            }
            (Vendor::Feishu, false) => {
                json!({ "msg_type": "text", "content": { "text": content } })
            }
            (Vendor::Feishu, true) => {
                // A card of the first schema shows a heading's marks as they are.
                let element = json!({ "tag": "markdown", "content": content });
                let card = json!({ "schema": "2.0", "body": { "elements": [element] } });
                json!({ "msg_type": "interactive", "card": card })
            }
            (Vendor::Slack, _) => json!({ "text": content, "mrkdwn": is_markdown }),
        }
    }
}

/// A URL that was pasted from a signed request has a stale signature, which this replaces.
fn sign_url(url: &mut Url, secret: &str) {
    let now = signing::now().as_millis();
    let pairs = url.query_pairs().into_owned();
    let kept: Vec<_> = pairs.filter(|(name, _)| name != "timestamp" && name != "sign").collect();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(kept)
        .append_pair("timestamp", &now.to_string())
        .append_pair("sign", &signing::dingtalk(secret, now));
}

fn sign_body(fields: &mut Fields, secret: &str) {
    let now = signing::now().as_secs();
    fields.insert("timestamp".into(), json_string(&now.to_string()));
    fields.insert("sign".into(), json_string(&signing::feishu(secret, now)));
}

fn json_string(text: &str) -> Box<RawValue> {
    to_raw_value(text).expect("a string is JSON")
}

/// What DingTalk shows in the list of chats. It may not be empty.
fn title(markdown: &str) -> String {
    let mut lines = markdown.lines().map(|line| line.trim_matches(['#', '*', '>', ' ']));
    lines.find(|line| !line.is_empty()).unwrap_or("...").chars().take(60).collect()
}
