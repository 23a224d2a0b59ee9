//! What the errors of Redis mean.

use crate::{Error, ErrorKind};
use redis::RedisError;

/// What to do before trying again a command that the server declined to start.
pub(super) enum Remedy {
    Wait,
    Reconnect,
    Reroute,
}

pub(super) fn remedy(error: &RedisError) -> Option<Remedy> {
    match error.code()? {
        // ASK is not followed: a queue's keys are of no use until all have moved.
        "ASK" | "TRYAGAIN" | "CLUSTERDOWN" | "LOADING" | "BUSY" | "NOREPLICAS" => {
            Some(Remedy::Wait)
        }
        "READONLY" | "MASTERDOWN" => Some(Remedy::Reconnect),
        "MOVED" => Some(Remedy::Reroute),
        _ => None,
    }
}

/// An error after which nothing has changed.
pub(crate) fn refusal(error: RedisError) -> Error {
    let text = error.to_string();
    let (kind, message) = match error.code() {
        Some("OOM") => (ErrorKind::Full, "Redis has reached its maxmemory".into()),
        Some("ASK" | "TRYAGAIN") => {
            (ErrorKind::Unavailable, "the cluster is moving this queue to another node".into())
        }
        _ if remedy(&error).is_some() => {
            (ErrorKind::Unavailable, format!("Redis is not ready: {text}"))
        }
        Some("NOAUTH") => (ErrorKind::Store, "Redis asks for a password".into()),
        // What a script says of a missing value, a short one, and a key of another type.
        code if code == Some("WRONGTYPE")
            || ["attempt to", "bad argument"].iter().any(|it| text.contains(it)) =>
        {
            (
                ErrorKind::Store,
                format!(
                    "Redis holds damaged data, or another program's, under a key of Duely's: {text}"
                ),
            )
        }
        // The server quotes the arguments too, and those of HELLO are the credentials.
        _ if text.contains("unknown command") => {
            let name = text.split(['\'', '`']).nth(1).unwrap_or("that was sent");
            (ErrorKind::Store, format!("Redis lacks the command {name}; Duely needs 7 or later"))
        }
        None if text.contains("UnknownIssuer") => (
            ErrorKind::Store,
            "its certificate is from an unknown authority; name that one's file with ?ca=".into(),
        ),
        None if error.is_io_error() && !text.contains("certificate") => {
            (ErrorKind::Unavailable, format!("cannot reach Redis: {text}"))
        }
        _ => (ErrorKind::Store, format!("Redis refused: {text}")),
    };
    Error::new(kind, message)
}

pub(super) fn unavailable(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

pub(super) fn lost(cause: impl std::fmt::Display) -> Error {
    let message = format!("Redis did not answer, and may or may not have acted: {cause}");
    Error::new(ErrorKind::Uncertain, message)
}

/// For a step that comes before the caller's own command, which was then never sent.
pub(crate) fn before_sending(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Uncertain => unavailable("Redis did not answer"),
        _ => error,
    }
}
