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

/// Slack has no headings, writes bold with one asterisk, and has links of its own.
fn as_mrkdwn(markdown: &str) -> String {
    let mut lines = Vec::new();
    let mut is_in_code = false;
    for line in markdown.lines() {
        let fences = line.matches("```").count();
        if is_in_code || fences > 0 {
            is_in_code ^= fences % 2 == 1;
            lines.push(line.to_owned());
        } else if let Some(heading) = heading(line) {
            lines.push(format!("*{}*", with_slack_links(&heading.replace("**", ""))));
        } else {
            lines.push(with_slack_links(&line.replace("**", "*")));
        }
    }
    lines.join("\n")
}

fn heading(line: &str) -> Option<&str> {
    let words = line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')?;
    Some(words.trim())
}

/// Respells each `[words](url)` as `<url|words>`.
fn with_slack_links(line: &str) -> String {
    let mut respelled = String::with_capacity(line.len());
    let mut rest = line;
    while let Some((before, after)) = rest.split_once("](") {
        let Some((url, after)) = after.split_once(')') else { break };
        // Anything but a web address could be a mention, as `!channel` is.
        let is_web = url.starts_with("https://") || url.starts_with("http://");
        match opening_bracket(before).filter(|_| is_web) {
            Some(at) => {
                let url = url.replace('|', "%7C").replace(' ', "%20");
                respelled += &format!("{}<{url}|{}>", &before[..at], &before[at + 1..]);
            }
            None => respelled += &rest[..rest.len() - after.len()],
        }
        rest = after;
    }
    respelled + rest
}

/// Where the last `[` is that no `]` closes.
fn opening_bracket(text: &str) -> Option<usize> {
    let mut open = Vec::new();
    for (at, bracket) in text.match_indices(['[', ']']) {
        if bracket == "[" {
            open.push(at);
        } else {
            open.pop();
        }
    }
    open.pop()
}
