//! Quoting a receiver's reply without quoting a secret.
//!
//! A reply may repeat the request's credentials in any spelling: escaped, in base64, or cut short.
//! No search could find them all. So nothing is quoted unless it is known to be harmless: the
//! everyday words of `words.txt`, Chinese that the request did not hold, and an error's number.

use crate::destination::Destination;
use duely::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;
use std::collections::HashSet;
use std::sync::LazyLock;

static HARMLESS_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("words.txt").split_whitespace().collect());

/// The vendors have these in every robot's path, and use them in their errors.
const PUBLIC_SEGMENTS: [&str; 5] = ["bot", "hook", "robot", "send", "webhook"];
/// Stands for whatever is left out.
const GAP: &str = "…";
/// How many characters of a text are looked at.
const LONGEST: usize = 300;

/// Quotes the replies to one request.
pub(crate) struct Quoter {
    /// All of the request's credentials, in lower case. One may be made of everyday words.
    credentials: String,
    request_body: Bytes,
}

impl Quoter {
    pub(crate) fn new(destination: &Destination, headers: &HeaderMap, request_body: Bytes) -> Self {
        let url = &destination.url;
        let mut credentials = vec![url.username(), url.password().unwrap_or_default()];
        let segments = url.path().split('/');
        credentials.extend(segments.filter(|segment| !PUBLIC_SEGMENTS.contains(segment)));
        // A query's names, such as `token`, are no secret, and errors need them.
        for pair in url.query().unwrap_or_default().split('&') {
            credentials.push(pair.split_once('=').map_or(pair, |(_, value)| value));
        }
        credentials.extend(destination.secret);
        credentials.extend(headers.values().flat_map(|value| str::from_utf8(value.as_bytes())));
        let credentials = credentials.join(" ");
        let credentials = percent_decode_str(&credentials).decode_utf8_lossy().to_lowercase();
        Self { credentials, request_body }
    }

    /// The number of an error, unless it could be a credential that is made of digits.
    pub(crate) fn code(&self, code: i64) -> String {
        let digits = code.unsigned_abs().to_string();
        let is_credential = digits.len() > 3 && self.credentials.contains(&digits);
        if is_credential || digits.len() > 9 { GAP.into() } else { code.to_string() }
    }

    /// The harmless words of `text`, in one line. `None` if it has none.
    pub(crate) fn words(&self, text: &str) -> Option<String> {
        let characters: Vec<_> = text.chars().take(LONGEST).collect();
        let mut quoted = String::new();
        let mut separator = "";
        for run in characters.chunk_by(|&a, &b| Class::of(a) == Class::of(b)) {
            let class = Class::of(run[0]);
            let run = String::from_iter(run);
            if class == Class::Separator {
                separator = if quoted.ends_with(GAP) { " " } else { plain_separator(&run) };
                continue;
            }
            if self.is_harmless(&run, class) {
                quoted.push_str(if quoted.is_empty() { "" } else { separator });
                quoted.push_str(&run);
            } else if !quoted.ends_with(GAP) {
                quoted.push_str(if quoted.is_empty() { "" } else { " " });
                quoted.push_str(GAP);
            }
            separator = "";
        }
        (!quoted.is_empty() && quoted != GAP).then_some(quoted)
    }

    fn is_harmless(&self, word: &str, class: Class) -> bool {
        // No encoding turns a credential into Chinese, so it is enough that the request had none
        // of it.
        if class == Class::Chinese {
            return !word.chars().any(|c| self.credentials.contains(c))
                && !String::from_utf8_lossy(&self.request_body).contains(word);
        }
        let word = word.to_ascii_lowercase();
        HARMLESS_WORDS.contains(word.as_str())
            && !self.credentials.split(|c| Class::of(c) != Class::Word).any(|it| it == word)
    }
}

/// Chinese is written with no space before or after a word such as `token`.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Chinese,
    Word,
    Separator,
}

impl Class {
    fn of(c: char) -> Self {
        match c {
            '\u{4e00}'..='\u{9fff}' => Self::Chinese,
            _ if c.is_alphanumeric() => Self::Word,
            _ => Self::Separator,
        }
    }
}

/// Keeps `no_service` and "failed: try again" readable. Any other mark becomes a space.
fn plain_separator(separator: &str) -> &'static str {
    match separator {
        "_" => "_",
        ":" | ": " | "：" => ": ",
        "," | ", " | "，" => ", ",
        _ => " ",
    }
}
