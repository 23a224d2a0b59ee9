//! Keeps the secrets on a command line out of its errors, which end up in logs.

use crate::header::{SECRET_PREFIX, is_secret, parse_header};
use duely_syntax::Error;

const MASK: &str = "***";
/// Stands for a whole argument. It is a valid name, so it causes no error of its own.
const ELLIPSIS: &str = "...";

/// The arguments of this process, with whatever may be a secret hidden.
pub(crate) fn hidden_arguments() -> Vec<String> {
    let mut hidden: Vec<String> = Vec::new();
    // Without quotes, the value of a header may go on in the words after it.
    let mut may_continue_secret = false;
    for argument in arguments() {
        let follows_option = hidden.last().is_some_and(|last| last == "--header");
        let header =
            if follows_option { Some(&*argument) } else { argument.strip_prefix("--header=") };
        if let Some(header) = header.filter(|header| !header.starts_with("--")) {
            let option = &argument[..argument.len() - header.len()];
            let parsed = parse_header(header);
            may_continue_secret = parsed.is_err() || is_secret(header);
            hidden.push(match parsed {
                Ok((name, _)) => format!("{option}{name}={MASK}"),
                Err(_) => format!("{option}{MASK}"),
            });
        } else if may_continue_secret && !argument.starts_with("--") {
            hidden.push(ELLIPSIS.into());
        } else {
            may_continue_secret =
                !argument.starts_with('-') && is_secret(&argument) && argument.contains(['=', ':']);
            hidden.push(hide_in_argument(&argument));
        }
    }
    hidden
}

/// Hides the secrets of an argument that was typed in the wrong place, and that `message` quotes.
pub(crate) fn hide_in_message(message: &str) -> String {
    let mut message = message.to_owned();
    for argument in arguments().skip(1) {
        let value = match argument.split_once('=') {
            Some((option, value)) if option.starts_with("--") => value,
            _ => &argument,
        };
        let hidden = hide_in_argument(value);
        if hidden == value {
            continue;
        }
        // A message quotes an argument as it is, or in one of these two ways.
        message = message.replace(value, &hidden);
        message = message.replace(&format!("{value:?}"), &format!("{hidden:?}"));
        message = message.replace(&Error::quote(value), &Error::quote(&hidden));
    }
    // A URL may also come from a variable or a file.
    message.split_inclusive(char::is_whitespace).map(hide_login).collect()
}

fn arguments() -> impl Iterator<Item = String> {
    std::env::args_os().map(|argument| argument.to_string_lossy().into_owned())
}

/// Hides the value of a secret header, and the parts of a URL that may hold a token.
fn hide_in_argument(argument: &str) -> String {
    if let Some(name_at) = argument.to_ascii_lowercase().find(SECRET_PREFIX)
        && let Some(name_length) = argument[name_at..].find(['=', ':', ' '])
    {
        return hide_login(&format!("{}{MASK}", &argument[..=name_at + name_length]));
    }
    let url = hide_login(argument);
    let Some((scheme, rest)) = url.split_once("://") else { return url };
    // A webhook's token is in its path as often as in its query.
    let is_web = scheme.ends_with("http") || scheme.ends_with("https");
    match rest.find(|c| c == '?' || (is_web && c == '/')) {
        Some(end) => format!("{scheme}://{}{MASK}", &rest[..=end]),
        None => url,
    }
}

fn hide_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    match rest.rsplit_once('@') {
        Some((_, host)) => format!("{scheme}://{MASK}@{host}"),
        None => url.into(),
    }
}
