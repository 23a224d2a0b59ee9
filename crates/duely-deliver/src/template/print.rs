//! How a template prints a value.

use crate::escape::{self, BREAK};
use crate::kind::Kind;
use minijinja::Value;

/// What a template writes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Markdown,
    Json,
}

impl Format {
    pub(super) fn of_file(name: &str) -> Self {
        let has = |extension| name.split('.').skip(1).any(|it| it.eq_ignore_ascii_case(extension));
        match (has("json"), has("md")) {
            (true, _) => Self::Json,
            (_, true) => Self::Markdown,
            _ => Self::Text,
        }
    }
}

/// Prints the pieces of one message, in order. The template's own text counts as a safe value.
pub(super) struct Printer {
    kind: Kind,
    format: Format,
    /// The end of the piece before.
    last: char,
    last_was_safe: bool,
}

impl Printer {
    pub(super) fn new(kind: Kind, format: Format) -> Self {
        Self { kind, format, last: '\n', last_was_safe: true }
    }

    pub(super) fn print(&mut self, value: &Value) -> String {
        let mut piece = self.escaped(value);
        let Some((first, last)) = piece.chars().next().zip(piece.chars().next_back()) else {
            return piece;
        };
        if self.would_join(first, value.is_safe()) {
            piece.insert(0, BREAK);
        }
        self.last = last;
        self.last_was_safe = value.is_safe();
        piece
    }

    fn escaped(&self, value: &Value) -> String {
        let kind = self.kind;
        match (self.format, value.as_str()) {
            _ if value.is_safe() => value.to_string(),
            (Format::Json, Some(text)) => serde_json::json!(escape::text(kind, text)).to_string(),
            (Format::Json, None) => escape::text(kind, &serde_json::json!(value).to_string()),
            _ if value.is_none() => String::new(),
            (Format::Markdown, _) => escape::markdown(kind, &value.to_string()),
            (Format::Text, _) => escape::text(kind, &value.to_string()),
        }
    }

    /// Whether a value and the piece beside it would make markup that neither is alone.
    fn would_join(&self, first: char, is_safe: bool) -> bool {
        let is_markdown = self.format == Format::Markdown;
        match (self.last, first) {
            // The value `(url)` would turn the template's `[words]` into a link.
            (']', '(') => is_markdown && !is_safe,
            // A value that ends in `!` would turn the template's link into an image.
            ('!', '[') => is_markdown && !self.last_was_safe,
            (last, first) => !is_safe && escape::would_join(self.kind, last, first),
        }
    }
}

/// The `tojson` filter. The built-in one calls its result safe, which would let a mention through.
pub(super) fn to_json(value: Value, format: Format) -> Value {
    let json = serde_json::json!(value).to_string();
    match (value.is_safe(), format) {
        (true, _) => Value::from_safe_string(json),
        (false, Format::Json) => value,
        (false, _) => Value::from(json),
    }
}
