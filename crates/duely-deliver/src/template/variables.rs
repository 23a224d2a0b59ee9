//! A payload as a template's variables.

use crate::error::{Error, Result};
use minijinja::{Value, context};
use serde::de::IgnoredAny;

/// The variable that holds a payload which is not a JSON object or array.
pub(super) const PLAIN_TEXT: &str = "plain_text";

pub(super) fn of(payload: &[u8], takes_plain_text: bool) -> Result<Value> {
    let text = str::from_utf8(payload).map_err(|_| Error::new("the payload is not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str(&mend_cut_characters(text)) {
        Ok(json @ serde_json::Value::Object(_)) => {
            let fields = Value::from_serialize(&json);
            Ok(context! { ..fields.clone(), ..context! { payload => fields } })
        }
        Ok(json @ serde_json::Value::Array(_)) => Ok(context! { payload => json }),
        // Broken JSON is never shown as text: it may hold fields that the template leaves out.
        Err(cause) if is_meant_as_json(text) => {
            Err(Error::new(format!("the payload is not valid JSON: {cause}")))
        }
        Ok(_) if is_meant_as_json(text) => {
            Err(Error::new("the payload is JSON within a JSON string; encode it only once"))
        }
        _ if takes_plain_text => Ok(context! { plain_text => text }),
        _ => Err(Error::new(format!(
            "the payload is not a JSON object or array; to take other text, print `{PLAIN_TEXT}`"
        ))),
    }
}

/// Whether it starts as JSON does, even JSON that was encoded twice. A line such as
/// `[FIRING] the disk is full` does not.
fn is_meant_as_json(text: &str) -> bool {
    let inside = text.trim_start_matches(|c: char| matches!(c, '[' | '"') || c.is_whitespace());
    inside.starts_with('{') || starts_as_array(text) || is_wrapped_object(text)
}

/// Whether all before its first string or object is the start of an array, as `[1, ` is.
fn starts_as_array(text: &str) -> bool {
    let Some((start, _)) = text.split_once(['"', '{']) else { return false };
    let is_unfinished = serde_json::from_str::<IgnoredAny>(start).is_err_and(|it| it.is_eof());
    start.trim_start().starts_with('[') && is_unfinished
}

/// Whether an object follows nothing but marks, such as the quote that Windows' `cmd` passes on,
/// or the `b'` of Python's bytes.
fn is_wrapped_object(text: &str) -> bool {
    let Some((wrapping, inside)) = text.split_once('{') else { return false };
    let has_words = wrapping.trim_start_matches("b'").contains(char::is_alphanumeric);
    let is_quoted = wrapping.ends_with('\'');
    !has_words && (is_quoted || inside.trim_start().starts_with(['"', '\\']))
}

/// JavaScript cuts strings between the two halves of an emoji, and writes the half that is left as
/// an escape such as `\ud83d`. Rust's strings cannot hold that, so it becomes U+FFFD.
fn mend_cut_characters(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        mended.push_str(before);
        let (written, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (&escape[..12], 12),
            (Some(0xd800..=0xdfff), _) => ("\u{fffd}", 6),
            _ if escape.starts_with("\\\\") => ("\\\\", 2),
            _ => ("\\", 1),
        };
        mended.push_str(written);
        rest = &escape[length..];
    }
    mended + rest
}
