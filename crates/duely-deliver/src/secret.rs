//! Keeping credentials out of logs and errors.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use std::fmt;
use url::Url;

const MASK: &str = "***";

/// Text that `Debug` does not show. White space around it, as pasting leaves, is dropped.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub(crate) fn reveal(&self) -> &str {
        self.0.trim()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// Masks whatever `text` repeats of a request's credentials, as an error page often does.
pub(crate) fn scrub<'a>(text: &str, url: &'a Url, others: impl Iterator<Item = &'a str>) -> String {
    /// Anything shorter protects nothing, and masking it would garble the text.
    const SHORTEST: usize = 4;
    /// A path's shorter segments are words such as `send`, unless the token ends the path.
    const WORD: usize = 8;

    let segments = url.path().split('/').filter(|segment| segment.len() >= WORD);
    let last = url.path().rsplit('/').find(|it| !it.is_empty()).filter(|_| url.query().is_none());
    let values = url.query().unwrap_or_default().split('&');
    let values = values.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let mut secrets: Vec<String> = [url.path(), url.username(), url.password().unwrap_or_default()]
        .into_iter()
        .chain(segments.chain(last).chain(values).chain(others.flat_map(str::split_whitespace)))
        .flat_map(|raw| [raw.into(), percent_decode_str(raw).decode_utf8_lossy().into_owned()])
        .filter(|secret: &String| secret.len() >= SHORTEST)
        .collect();
    // One may hold another, and would no longer be found once that was masked.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}
