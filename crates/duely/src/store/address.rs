//! Store URLs.

use crate::model::error::unknown;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::fmt;

const SCHEMES: [&str; 21] = [
    "sqlite",
    "memory",
    "postgres",
    "postgresql",
    "redis",
    "rediss",
    "redis+cluster",
    "rediss+cluster",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+unix",
    "valkey",
    "valkeys",
    "valkey+cluster",
    "valkeys+cluster",
    "valkey+sentinel",
    "valkeys+sentinel",
    "valkey+unix",
    "unix",
    "amqp",
    "amqps",
];

/// The options whose value is a password.
const PASSWORDS: [&str; 3] = ["sentinel_password", "password", "pass"];

const DEFAULT_MAX_PAYLOAD: usize = 1 << 20;
/// The most that `max_payload` may be raised to.
const PAYLOAD_CEILING: usize = 256 << 20;

/// A store URL in parts. It displays without its credentials.
#[derive(Clone)]
pub(crate) struct Address {
    pub scheme: String,
    /// All between `://` and the query, credentials included.
    pub location: String,
    pub namespace: String,
    pub max_payload: usize,
    options: BTreeMap<String, String>,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        Self::split(url).map_err(|error| error.context(format!("bad store URL {:?}", redact(url))))
    }

    fn split(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(url) else {
            return Err(Error::invalid(
                "it needs a scheme, as in sqlite://duely.db or redis://host",
            ));
        };
        let scheme = scheme.to_ascii_lowercase();
        if !SCHEMES.contains(&scheme.as_str()) {
            return Err(unknown("scheme", &scheme, &SCHEMES));
        }
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let host_and_path = location.split_once('/').filter(|_| scheme != "sqlite");
        // Otherwise a part of the password would be read, and shown, as a host or an option.
        if query.contains('@') || host_and_path.is_some_and(|(_, path)| path.contains('@')) {
            return Err(Error::invalid("percent-encode each `/`, `?` and `@` in its passwords"));
        }
        if scheme != "sqlite" && holds_password_option(location) {
            return Err(Error::invalid("write its options after a `?`, with `&` between them"));
        }
        // A `+` in a password or a path is not a space.
        let query = query.replace('+', "%2B");
        let mut options: BTreeMap<_, _> =
            url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let namespace = options.remove("namespace").unwrap_or_else(|| "default".into());
        duely_syntax::check_name("namespace", &namespace)?;
        let max_payload = match options.remove("max_payload") {
            None => DEFAULT_MAX_PAYLOAD,
            Some(text) => parse_max_payload(&text)?,
        };
        Ok(Self { scheme, location: location.into(), namespace, max_payload, options })
    }

    /// The values of a store's own options. Any other option is refused.
    pub(crate) fn options<const N: usize>(&self, names: [&str; N]) -> Result<[Option<&str>; N]> {
        let has_password = PASSWORDS.iter().any(|name| self.options.contains_key(*name));
        match self.options.keys().find(|name| !names.contains(&name.as_str())) {
            // The unknown name may be the rest of that password.
            Some(name) if has_password && !PASSWORDS.contains(&name.as_str()) => {
                Err(Error::invalid("it has an unknown option; write each `&` in a password as %26"))
            }
            Some(name) => {
                Err(unknown("option", name, &[&["namespace", "max_payload"], &names[..]].concat()))
            }
            None => Ok(names.map(|name| self.options.get(name).map(String::as_str))),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(&format!("{}://{}", self.scheme, self.location)))
    }
}

fn parse_max_payload(text: &str) -> Result<usize> {
    match text.parse() {
        Ok(bytes) if bytes <= PAYLOAD_CEILING => Ok(bytes),
        _ => Err(Error::invalid(format!(
            "max_payload {text:?} is not a number of bytes up to {PAYLOAD_CEILING}"
        ))),
    }
}

/// What stands before and after the `://`, unless that is a part of a password.
fn split_scheme(url: &str) -> Option<(&str, &str)> {
    url.split_once("://").filter(|(scheme, _)| !scheme.contains([':', '@']))
}

/// Hides all that could be a credential, in a URL that may be malformed.
fn redact(url: &str) -> String {
    let start = split_scheme(url).map_or(0, |(scheme, _)| scheme.len() + "://".len());
    let (scheme, rest) = url.split_at(start);
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    if scheme == "sqlite://" {
        return format!("{scheme}{location}");
    }
    // The `?` may lie inside a password.
    if query.contains('@') || holds_password_option(location) {
        return format!("{scheme}***");
    }
    match location.rsplit_once('@') {
        Some((_, host)) => format!("{scheme}***@{host}"),
        None if location.split(['/', ',']).any(may_be_login) => format!("{scheme}***"),
        None => format!("{scheme}{location}"),
    }
}

/// Whether a password stands before the query, as in .NET's `host:6379,password=secret`.
fn holds_password_option(location: &str) -> bool {
    let location = location.to_ascii_lowercase();
    PASSWORDS.iter().any(|name| location.contains(&format!("{name}=")))
}

/// Whether what stands in the place of a host looks like `user:password`.
fn may_be_login(host: &str) -> bool {
    let after_colon = host.rsplit_once(':').filter(|_| !host.ends_with(']'));
    after_colon.is_some_and(|(name, port)| name.is_empty() || port.parse::<u16>().is_err())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_url_shows_its_password() {
        for url in [
            "redis://user:s3cret@host:1/0?namespace=a",
            "redis://:s3c/ret@host",
            "redis://:s3c?ret@host",
            "redis://host?password=a@s3cret",
            "redis://:s3c@ret@host",
            "rdis://:s3cret@host",
            "unix://user:s3cret@/run/redis.sock",
            "unix:///run/redis.sock?pass=s3cret",
            "redis://user:s3cret",
            "user:s3cret@host",
            "host:6379,password=s3cret,ssl=True",
            "host=a;username=b;Password=s3cret",
            "redis://host:6379,password=s3cret",
            "redis://host/0&pass=s3cret",
            "user:s3cret://x@host",
        ] {
            let shown = Address::parse(url).map_or_else(|e| e.to_string(), |it| it.to_string());
            assert!(!shown.contains("s3c") && !shown.contains("ret@"), "{shown}");
        }
    }
}
