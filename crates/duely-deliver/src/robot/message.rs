//! A payload as a robot's message, and cutting or merging text to a robot's size.

use super::vendor::Vendor;
use crate::error::{Error, Result};
use crate::escape;
use crate::template::{Format, Template, without_bom};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// No vendor takes more bytes of text, so no search for what fits need look further.
const LONGEST: usize = 160_000;

/// A JSON object whose values stay exactly as they were written.
pub(super) type Fields = BTreeMap<String, Box<RawValue>>;

#[derive(Clone)]
pub(super) enum Message {
    Text(Text),
    /// The vendor's own JSON, which is neither split nor merged.
    Native {
        fields: Fields,
        json: String,
    },
}

#[derive(Clone)]
pub(super) struct Text {
    pub text: String,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// As a sender wrote it. It is escaped last, so that no cut falls within an escape.
    Plain,
    /// From a template, which has escaped its values.
    Rendered,
    Markdown,
}

impl Message {
    pub(super) fn read(
        payload: &[u8],
        vendor: Vendor,
        template: Option<&Template>,
    ) -> Result<Self> {
        let (text, style) = match template.and_then(|it| Some((it.format, it.render(payload)?))) {
            Some((Format::Text, text)) => (text?, Style::Rendered),
            Some((Format::Markdown, text)) => (text?, Style::Markdown),
            Some((Format::Json, json)) => {
                let refusal = || Error::new("the template's JSON is no message of this vendor's");
                return Self::native(&json?, vendor).ok_or_else(refusal);
            }
            None => {
                let text = std::str::from_utf8(payload).map(without_bom);
                let text = text.map_err(|_| Error::new("the payload is not UTF-8 text"))?;
                match Self::native(text, vendor) {
                    Some(native) => return Ok(native),
                    None => (text.into(), Style::Plain),
                }
            }
        };
        if text.trim().is_empty() {
            return Err(Error::new("the message is empty"));
        }
        Ok(Self::Text(Text { text, style }))
    }

    fn native(json: &str, vendor: Vendor) -> Option<Self> {
        let fields: Fields = serde_json::from_str(json).ok()?;
        let is_native = vendor.type_fields().iter().any(|&name| fields.contains_key(name));
        is_native.then(|| Self::Native { fields, json: json.into() })
    }

    pub(super) fn text(&self) -> &str {
        match self {
            Self::Text(Text { text, .. }) | Self::Native { json: text, .. } => text,
        }
    }

    /// Whether it goes in one request.
    pub(super) fn fits(&self, vendor: Vendor) -> bool {
        !matches!(self, Self::Text(text) if !vendor.fits(text))
    }

    pub(super) fn as_text(&self) -> Option<&Text> {
        match self {
            Self::Text(text) => Some(text),
            Self::Native { .. } => None,
        }
    }

    /// This message and those right behind it that might share its request, with their jobs.
    pub(super) fn gather<J>(
        self,
        job: J,
        followers: impl Iterator<Item = (J, Self)>,
    ) -> (Vec<J>, Vec<Self>) {
        let (is_text, mut size) = (self.as_text().is_some(), self.text().len());
        let followers = followers.take_while(|(_, next)| {
            size += next.text().len();
            is_text && next.as_text().is_some() && size <= LONGEST
        });
        std::iter::once((job, self)).chain(followers).unzip()
    }
}

impl Text {
    /// Adds as many `followers` as fit, and counts them.
    ///
    /// Plain texts take the style of the template's. Otherwise a storm in which the two alternate
    /// would spend a request on each.
    pub(super) fn merge(&self, followers: &[&Self], vendor: Vendor) -> (Self, usize) {
        let all = || std::iter::once(self).chain(followers.iter().copied());
        let style = all().map(|it| it.style).find(|&it| it != Style::Plain).unwrap_or(Style::Plain);
        let texts: Vec<_> = all().map(|it| it.written_as(style, vendor)).collect();
        let with = |count: usize| match count {
            0 => self.clone(),
            _ => Self { text: texts[..=count].join("\n\n"), style },
        };
        let counts: Vec<_> = (1..=followers.len()).collect();
        let count = counts.partition_point(|&count| vendor.fits(&with(count)));
        (with(count), count)
    }

    /// The part that starts at byte `start`, and where the next one starts if there is one.
    pub(super) fn part_from(&self, start: usize, vendor: Vendor) -> (Self, Option<usize>) {
        let mut start = self.text.floor_char_boundary(start);
        let mut part = self.first_part(start, vendor);
        // A robot refuses a blank message.
        if part.trim().is_empty() {
            start = self.text.len() - self.text[start..].trim_start().len();
            part = self.first_part(start, vendor);
        }
        let end = start + part.len();
        (self.like(part.into()), Some(end).filter(|&end| !self.text[end..].trim().is_empty()))
    }

    fn first_part(&self, start: usize, vendor: Vendor) -> &str {
        let rest = &self.text[start..];
        let ends = rest.char_indices().map(|(at, c)| at + c.len_utf8());
        let ends: Vec<_> = ends.take_while(|&end| end <= LONGEST).collect();
        let fitting = ends.partition_point(|&end| vendor.fits(&self.like(rest[..end].into())));
        let longest = &rest[..ends[..fitting].last().copied().unwrap_or(0)];
        // Better to end with a line or a word, unless that wastes half the message.
        let after =
            |gap| longest.rfind(gap).map(|at| at + 1).filter(|&end| end > longest.len() / 2);
        match after('\n').or_else(|| after(' ')) {
            Some(end) if longest.len() < rest.len() => &rest[..end],
            _ => longest,
        }
    }

    fn written_as(&self, style: Style, vendor: Vendor) -> String {
        match (self.style, style) {
            (Style::Plain, Style::Rendered) => escape::text(vendor.kind(), &self.text),
            (Style::Plain, Style::Markdown) => escape::lines(vendor.kind(), &self.text),
            _ => self.text.clone(),
        }
    }

    fn like(&self, text: String) -> Self {
        Self { text, style: self.style }
    }
}
