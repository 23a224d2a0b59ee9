//! The kinds of receiver.

use serde::Deserialize;

/// What receives the jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Any HTTP endpoint, called as Standard Webhooks describes.
    Webhook,
    /// A DingTalk custom robot.
    DingTalk,
    /// A WeCom group robot.
    WeCom,
    /// A Feishu or Lark custom bot.
    Feishu,
    /// A Slack incoming webhook.
    Slack,
}
