//! Which URLs a job may bring.

use crate::error::{Error, Result};
use percent_encoding::percent_decode_str;
use url::Url;

/// Reads an HTTP URL. An error never repeats it.
pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let mut url =
        Url::parse(text).map_err(|cause| Error::new(format!("the URL cannot be read: {cause}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Error::new("the URL must start with `https://` or `http://`"));
    }
    url.set_fragment(None);
    Ok(url)
}

/// A path's segments, decoded.
pub(crate) fn segments(url: &Url) -> Vec<String> {
    let segments = url.path().split('/').filter(|segment| !segment.is_empty());
    segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned()).collect()
}

/// One entry of `allow`: an origin, and the segments that a path must start with.
pub(crate) struct Allowed(Url);

impl Allowed {
    pub(crate) fn parse(entry: &str) -> Result<Self> {
        let url = parse_url(entry)?;
        if url.query().is_some() || url.authority().contains('@') || entry.contains('*') {
            return Err(Error::new(
                "an entry is an origin and the start of a path, with no query, login or `*`, as in \
                 `https://oapi.dingtalk.com/robot/send`",
            ));
        }
        Ok(Self(url))
    }

    pub(crate) fn admits(&self, url: &Url) -> bool {
        let prefix = segments(&self.0);
        let path = segments(url);
        // Parsing has resolved `..`, but some servers find another once they decode a segment or
        // drop what follows its `;`.
        let climbs = |segment: &String| {
            let again = percent_decode_str(segment).decode_utf8_lossy();
            again.split(['/', '\\', ';']).any(|piece| piece.trim() == "..")
        };
        url.origin() == self.0.origin()
            && path.starts_with(&prefix)
            && url.path().split('/').skip(1).take(prefix.len()).all(|segment| !segment.is_empty())
            && !path.iter().any(climbs)
    }
}
