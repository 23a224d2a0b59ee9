//! A payload as a robot's message.

use crate::error::{Error, Result};
use crate::template::{Format, Template};
use crate::vendor::Vendor;
use duely::Bytes;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::sync::Arc;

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

/// All the texts of one queue have the same style.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// As a sender wrote it. It is escaped last, so that no cut falls within an escape.
    Plain,
    /// From a template, which has escaped its values.
    Rendered,
    /// The same, and in the vendor's Markdown.
    Markdown,
}

impl Message {
    pub(super) async fn read(
        payload: &Bytes,
        vendor: Vendor,
        template: Option<&Arc<Template>>,
    ) -> Result<Self> {
        let Some(template) = template else { return Self::as_sent(payload, vendor) };
        let rendered = template.render(payload.clone()).await?;
        match template.format {
            Format::Text => Self::of_text(rendered, Style::Rendered),
            Format::Markdown => Self::of_text(rendered, Style::Markdown),
            Format::Json => Self::native(&rendered, vendor)
                .ok_or_else(|| Error::new("the template's JSON is no message of this vendor's")),
        }
    }

    fn as_sent(payload: &[u8], vendor: Vendor) -> Result<Self> {
        let text = str::from_utf8(payload);
        let text = text.map_err(|_| Error::new("the payload is not UTF-8 text"))?;
        let text = text.trim_start_matches('\u{feff}');
        match Self::native(text, vendor) {
            Some(native) => Ok(native),
            None => Self::of_text(text.into(), Style::Plain),
        }
    }

    fn of_text(text: String, style: Style) -> Result<Self> {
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

    pub(super) fn as_text(&self) -> Option<&Text> {
        match self {
            Self::Text(text) => Some(text),
            Self::Native { .. } => None,
        }
    }
}
