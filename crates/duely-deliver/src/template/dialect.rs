//! Respelling a template's Markdown for the vendors that would show it wrongly.

use crate::kind::Kind;

pub(super) fn respell(kind: Kind, markdown: &str) -> String {
    match kind {
        Kind::DingTalk => with_hard_breaks(markdown),
        Kind::Slack => as_mrkdwn(markdown),
        Kind::Webhook | Kind::WeCom | Kind::Feishu => markdown.into(),
    }
}

/// DingTalk runs a line into the next unless it ends in two spaces.
fn with_hard_breaks(markdown: &str) -> String {
    let mut text = String::with_capacity(markdown.len());
    let mut lines = markdown.lines().peekable();
    while let Some(line) = lines.next() {
        text.push_str(line);
        if let Some(next) = lines.peek() {
            let runs_on = !line.is_empty() && !next.is_empty() && !line.ends_with("  ");
            text.push_str(if runs_on { "  \n" } else { "\n" });
        }
    }
    text
}

/// Slack has no headings, and writes bold with one asterisk.
fn as_mrkdwn(markdown: &str) -> String {
    let mut lines = Vec::new();
    let mut is_in_code = false;
    for line in markdown.lines() {
        let fences = line.matches("```").count();
        if is_in_code || fences > 0 {
            is_in_code ^= fences % 2 == 1;
            lines.push(line.to_owned());
        } else if let Some(heading) = heading(line) {
            lines.push(format!("*{}*", heading.replace("**", "")));
        } else {
            lines.push(line.replace("**", "*"));
        }
    }
    lines.join("\n")
}

fn heading(line: &str) -> Option<&str> {
    let words = line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')?;
    Some(words.trim())
}
