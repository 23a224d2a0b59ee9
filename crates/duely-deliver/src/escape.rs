//! Keeping users' text from becoming a mention, a link or markup.
//!
//! A template may print a value anywhere, and next to any other. So a value is escaped as though
//! it began a line, and as though whatever follows it would finish the markup that it starts.

use crate::kind::Kind;

/// Invisible, and enough to break a tag where the vendor has no escapes.
pub(crate) const BREAK: char = '\u{200b}';

/// For a text message, where some vendors still read mentions and links.
pub(crate) fn text(kind: Kind, text: &str) -> String {
    match kind {
        Kind::Webhook | Kind::DingTalk => text.into(),
        Kind::WeCom => break_tags(text, &["<@", "<a "]),
        Kind::Feishu => break_tags(text, &["<at", "<a "]),
        Kind::Slack => {
            // Within a block, Slack reads these even without their brackets.
            let text = break_tags(text, &["@here", "@channel", "@everyone"]);
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        }
    }
}

/// For a value within the vendor's dialect of Markdown.
pub(crate) fn markdown(kind: Kind, value: &str) -> String {
    match kind {
        Kind::Webhook | Kind::DingTalk => each_mark(value, |mark| format!("\\{mark}")),
        Kind::Feishu => each_mark(value, |mark| format!("&#{};", u32::from(mark))),
        Kind::WeCom => each_mark(value, |mark| format!("{BREAK}{mark}{BREAK}")),
        // Slack has no escape for emphasis. These are broken so that they are not taken for the
        // template's own bold, headings, blocks of code and links.
        Kind::Slack => break_tags(&text(kind, value), &["**", "# ", "``", "]("]),
    }
}

/// Whether a value that starts with `first` would finish markup that the template's own `last`
/// character begins. A template writes `<{{ url }}>` for a link, and not for `<!channel>`.
pub(crate) fn would_join(kind: Kind, last: char, first: char) -> bool {
    matches!(
        (kind, last, first),
        (Kind::Slack, '<', '!' | '@' | '#')
            | (Kind::WeCom, '<', '@' | 'a' | 'A')
            | (Kind::Feishu, '<', 'a' | 'A')
    )
}

/// Puts a break after the first character of each of these tags, and of a start of one that the
/// text ends with.
fn break_tags(text: &str, tags: &[&str]) -> String {
    let mut broken = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        broken.push(c);
        let rest = &text.as_bytes()[at..];
        let starts = |tag: &&str| tag.bytes().zip(rest).all(|(a, b)| a.eq_ignore_ascii_case(b));
        if tags.iter().any(starts) {
            broken.push(BREAK);
        }
    }
    broken
}

/// What the current line holds so far.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Empty,
    Spaces,
    Digits,
    Text,
}

impl Line {
    fn with(self, c: char) -> Self {
        match (self, c) {
            (_, '\n' | '\r') => Self::Empty,
            (Self::Empty | Self::Spaces, ' ' | '\t') => Self::Spaces,
            (Self::Empty | Self::Spaces | Self::Digits, '0'..='9') => Self::Digits,
            _ => Self::Text,
        }
    }
}

fn each_mark(value: &str, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(value.len());
    let mut line = Line::Empty;
    for (at, c) in value.char_indices() {
        let (before, rest) = value.split_at(at);
        // An indented line would be a block of code.
        if line == Line::Empty && ["  ", " \t", "\t"].iter().any(|it| rest.starts_with(it)) {
            escaped.push(BREAK);
        }
        if is_mark(c, line, before, &rest[c.len_utf8()..]) {
            escaped.push_str(&escape(c));
        } else {
            escaped.push(c);
        }
        line = line.with(c);
    }
    escaped
}

/// Whether Markdown could read `c` as markup. Escapes are kept few, since DingTalk and WeCom show
/// them in notifications.
fn is_mark(c: char, line: Line, before: &str, after: &str) -> bool {
    let starts_line = matches!(line, Line::Empty | Line::Spaces);
    let starts_word = after.starts_with(char::is_alphanumeric);
    match c {
        '\\' | '`' | '*' | '[' | ']' | '<' | '~' | '|' => true,
        // Within a word such as `node_cpu` it is not emphasis.
        '_' => !(before.ends_with(char::is_alphanumeric) && starts_word),
        '#' | '>' => starts_line,
        // A list, a rule or a heading's underline, but not `-5`.
        '-' | '+' | '=' => starts_line && !starts_word,
        // A numbered list, but not `1.5`.
        '.' | ')' => line != Line::Text && after.chars().next().is_none_or(char::is_whitespace),
        // A character reference, but not `a=1&b=2`.
        '&' => {
            let rest = after.trim_start_matches(|c: char| c == '#' || c.is_ascii_alphanumeric());
            rest.is_empty() || rest.starts_with(';')
        }
        _ => false,
    }
}
