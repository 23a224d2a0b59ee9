//! Cutting a long text, and merging short ones, to the size of a request.

use super::bookmark::Progress;
use super::envelope::Envelope;
use super::message::{Message, Style, Text};
use crate::escape::BREAK;

/// No vendor takes more bytes of text, so no search for what fits need look further.
pub(super) const LONGEST: usize = 160_000;

/// What one request carries.
pub(super) struct Portion {
    pub message: Message,
    /// How many jobs from the front of the lane it speaks for.
    pub jobs: usize,
    /// The byte at which the first job's text goes on, if this is not its end.
    pub resume_at: Option<usize>,
}

impl Portion {
    /// The next part of the first message, or as many whole messages as fit.
    pub(super) fn next(messages: &[&Message], progress: Progress, envelope: Envelope) -> Self {
        match messages[0] {
            Message::Text(text) if !envelope.fits(text) => part(text, progress.sent, envelope),
            Message::Text(first) => {
                let most = progress.most.unwrap_or(usize::MAX).clamp(1, messages.len());
                let texts: Vec<_> = messages[..most].iter().map(|it| it.text()).collect();
                digest(&texts, first.style, envelope)
            }
            native => Self { message: native.clone(), jobs: 1, resume_at: None },
        }
    }
}

/// Joins as many of the texts as fit. The first is known to.
fn digest(texts: &[&str], style: Style, envelope: Envelope) -> Portion {
    let joined = |count: usize| Text { text: texts[..count].join("\n\n"), style };
    let counts: Vec<_> = (2..=texts.len()).collect();
    let jobs = 1 + counts.partition_point(|&count| envelope.fits(&joined(count)));
    Portion { message: Message::Text(joined(jobs)), jobs, resume_at: None }
}

/// The part of a long text that follows the `sent` bytes.
fn part(whole: &Text, sent: usize, envelope: Envelope) -> Portion {
    let text = &whole.text;
    let mut start = text.floor_char_boundary(sent);
    let mut end = end_of_part(whole, start, envelope);
    // A robot refuses a blank message.
    if text[start..end].trim().is_empty() {
        start = text.len() - text[start..].trim_start().len();
        end = end_of_part(whole, start, envelope);
    }
    let is_last = text[end..].trim().is_empty();
    let message = Message::Text(excerpt(whole, start, end));
    Portion { message, jobs: 1, resume_at: (!is_last).then_some(end) }
}

fn end_of_part(whole: &Text, start: usize, envelope: Envelope) -> usize {
    let rest = &whole.text[start..];
    let lengths = rest.char_indices().map(|(at, c)| at + c.len_utf8());
    let lengths: Vec<_> = lengths.take_while(|&length| length <= LONGEST).collect();
    let fitting = lengths.partition_point(|&it| envelope.fits(&excerpt(whole, start, start + it)));
    let longest = &rest[..lengths[..fitting].last().copied().unwrap_or(0)];
    if longest.len() == rest.len() {
        return whole.text.len();
    }
    // It is better to end with a line or a word, unless that wastes half the message.
    let after = |gap| longest.rfind(gap).map(|at| at + 1).filter(|&end| end > longest.len() / 2);
    let length = match (after('\n').or_else(|| after(' ')), whole.style) {
        (Some(length), _) => length,
        (None, Style::Plain) => longest.len(),
        (None, Style::Rendered | Style::Markdown) => without_cut_escape(longest).len(),
    };
    start + length
}

/// Leaves an unfinished `\*` or `&#42;` to the next part, which would otherwise start with markup.
fn without_cut_escape(text: &str) -> &str {
    const LONGEST_REFERENCE: usize = "&#126;".len();
    let backslashes = text.len() - text.trim_end_matches('\\').len();
    match text.rsplit_once('&') {
        _ if backslashes % 2 == 1 => &text[..text.len() - 1],
        Some((before, name)) if name.len() < LONGEST_REFERENCE && !name.contains(';') => before,
        _ => text,
    }
}

fn excerpt(whole: &Text, start: usize, end: usize) -> Text {
    let mut text = whole.text[start..end].to_owned();
    // A `#` or `1.` that was harmless in the middle of a line must not become the start of one.
    let starts_mid_line = start > 0 && !whole.text[..start].ends_with('\n');
    let may_be_markup = text.starts_with(|c: char| !c.is_alphabetic());
    if whole.style == Style::Markdown && starts_mid_line && may_be_markup {
        text.insert(0, BREAK);
    }
    Text { text, style: whole.style }
}
