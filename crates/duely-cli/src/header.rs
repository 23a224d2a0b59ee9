//! The value of `--header`.

/// How the name of a header that listings mask begins, in any case.
pub(crate) const SECRET_PREFIX: &str = "secret-";

pub(crate) fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !holds_a_value(name) => Ok((name.into(), value.into())),
        _ => Err("a header is NAME=VALUE, with `=` where HTTP has `:`"),
    }
}

pub(crate) fn is_secret(name: &str) -> bool {
    name.to_ascii_lowercase().starts_with(SECRET_PREFIX)
}

/// In `secret-token:dG9rZW4=` the first `=` is the end of the value. That would be stored as part
/// of the name, which no listing masks.
fn holds_a_value(name: &str) -> bool {
    name.contains(": ") || (is_secret(name) && name.contains([':', ' ']))
}
