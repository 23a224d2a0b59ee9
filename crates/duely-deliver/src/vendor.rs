//! The makers of chat robots.

use crate::allow::segments;
use crate::kind::Kind;
use crate::signing;
use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Vendor {
    DingTalk,
    WeCom,
    Feishu,
    Slack,
}

impl Vendor {
    /// `None` for a webhook.
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Webhook => None,
            Kind::DingTalk => Some(Self::DingTalk),
            Kind::WeCom => Some(Self::WeCom),
            Kind::Feishu => Some(Self::Feishu),
            Kind::Slack => Some(Self::Slack),
        }
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::DingTalk => Kind::DingTalk,
            Self::WeCom => Kind::WeCom,
            Self::Feishu => Kind::Feishu,
            Self::Slack => Kind::Slack,
        }
    }

    /// The requests that one robot allows.
    pub(crate) fn rate(self) -> &'static str {
        match self {
            Self::DingTalk | Self::WeCom => "20/1m",
            Self::Feishu => "100/1m,5/1s",
            Self::Slack => "1/1s",
        }
    }

    /// A JSON payload with one of these fields is the vendor's own message.
    pub(crate) fn type_fields(self) -> &'static [&'static str] {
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
}
