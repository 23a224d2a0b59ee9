//! Keeping users' text from becoming a mention, a link or markup.

use crate::Kind;

/// Invisible, and enough to break a tag where the vendor has no escapes.
const BREAK: char = '\u{200b}';

/// For a text message, where some vendors still read mentions.
pub(crate) fn text(kind: Kind, text: &str) -> String {
    match kind {
        Kind::Webhook | Kind::DingTalk => text.into(),
        Kind::WeCom => text.replace("<@", &format!("<{BREAK}@")),
        Kind::Feishu => text.replace("<at", &format!("<{BREAK}at")),
        Kind::Slack => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
    }
}

/// For a value within the vendor's dialect of Markdown.
pub(crate) fn markdown(kind: Kind, value: &str) -> String {
    match kind {
        Kind::Webhook | Kind::DingTalk => each_mark(value, |mark| format!("\\{mark}")),
        Kind::Feishu => each_mark(value, |mark| format!("&#{};", u32::from(mark))),
        Kind::WeCom => each_mark(value, |mark| format!("{BREAK}{mark}{BREAK}")),
        Kind::Slack => text(kind, value),
    }
}

/// For a whole text within the vendor's Markdown.
pub(crate) fn lines(kind: Kind, text: &str) -> String {
    let escaped = markdown(kind, text);
    // There a line that does not end in two spaces runs into the next.
    if kind == Kind::DingTalk { escaped.replace('\n', "  \n") } else { escaped }
}

fn each_mark(value: &str, escape: impl Fn(char) -> String) -> String {
    let (mut escaped, mut before) = (String::new(), '\n');
    let mut line_is_blank = true;
    for c in value.chars() {
        let is_mark = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '~' => true,
            // Within a word such as `node_cpu` it opens nothing.
            '_' => !before.is_alphanumeric(),
            '#' | '>' => line_is_blank,
            _ => false,
        };
        if is_mark {
            escaped.push_str(&escape(c))
        } else {
            escaped.push(c)
        }
        (before, line_is_blank) = (c, c == '\n' || (line_is_blank && c.is_whitespace()));
    }
    escaped
}
