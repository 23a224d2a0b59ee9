//! What the errors of Redis mean.

use crate::store::certificates;
use crate::{Error, ErrorKind};
use redis::RedisError;
use std::io;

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

/// The error for a command that the server refused, or a script that failed.
pub(crate) fn refusal(error: RedisError) -> Error {
    if error.kind() == redis::ErrorKind::RESP3NotSupported {
        return lacks("HELLO");
    }
    let text = error.to_string();
    // The server quotes the arguments too, which are credentials or payloads. So this one error is
    // neither quoted nor kept as the source.
    if text.contains("unknown command") {
        let name = text.split(['\'', '`']).nth(1);
        return lacks(name.unwrap_or("that was sent"));
    }
    let (kind, message) = explain(&error, &text);
    Error::new(kind, message).with_source(error)
}

fn explain(error: &RedisError, text: &str) -> (ErrorKind, String) {
    use ErrorKind::{Full, Store, Unavailable};

    match error.code() {
        Some("OOM") => (Full, "Redis has reached its maxmemory".into()),
        Some("ASK" | "TRYAGAIN") => {
            (Unavailable, "the cluster is moving this queue to another node".into())
        }
        _ if remedy(error).is_some() || text.contains("max number of clients") => {
            (Unavailable, format!("Redis is not ready: {text}"))
        }
        Some("NOAUTH") => (Store, "Redis asks for a password".into()),
        Some("WRONGTYPE" | "DUELY_DAMAGED") => {
            let what = "Redis holds damaged data, or another program's, under a key of Duely's";
            (Store, format!("{what}: {text}"))
        }
        Some("ERR") if is_bug_in_script(text) => {
            (Store, format!("a bug in Duely made its script fail; please report it: {text}"))
        }
        None if error.is_io_error() && !text.to_lowercase().contains("certificate") => {
            (Unavailable, format!("cannot reach Redis: {text}"))
        }
        _ => (Store, format!("Redis refused: {text}")),
    }
}

/// Whether an error arose in a script, and not from the way that the server is set up. A script
/// that meets data it cannot use says so with a code of its own, so any other failure is a bug.
fn is_bug_in_script(text: &str) -> bool {
    // A forbidden command, a renamed one and `SCRIPT KILL`, in the words of each version.
    const SET_UP: [&str; 4] =
        ["ACL failure", "The user executing", "command called from script", "Script killed"];
    let is_from_script = text.contains("user_script") || text.contains("compiling script");
    is_from_script && !SET_UP.iter().any(|words| text.contains(words))
}

pub(super) fn lacks(command: &str) -> Error {
    let message = format!(
        "Redis lacks the command {command}; Duely needs 7 or later, and cannot work through a \
         proxy that withholds commands, such as twemproxy"
    );
    Error::new(ErrorKind::Store, message)
}

/// The error for a connection that could not be made.
pub(super) fn cannot_connect(error: io::Error) -> Error {
    match certificates::refusal(&error, "ca") {
        Some(refusal) => Error::caused_by(ErrorKind::Store, error).context(refusal),
        None => Error::caused_by(ErrorKind::Unavailable, error).context("cannot reach Redis"),
    }
}

pub(super) fn unavailable(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

pub(super) fn lost(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::caused_by(ErrorKind::Uncertain, cause)
        .context("Redis did not answer, and may or may not have acted")
}

/// For a step that comes before the caller's own command, which was then never sent.
pub(crate) fn before_sending(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Uncertain => unavailable("Redis did not answer"),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use duely_testbed::Redis;

    #[test]
    fn a_failed_script_is_put_down_to_the_data_the_server_or_a_bug() {
        let server = Redis::start_with(&["--rename-command", "LOLWUT", ""]);
        server.run::<()>("SET", ("text", "x"));
        server.run::<()>("ACL", ("SETUSER", "default", "-hlen"));
        for (script, cause) in [
            ("error(redis.error_reply('DUELY_DAMAGED its counters'))", "damaged"),
            ("redis.call('HGET', 'text', 'a')", "damaged"),
            ("redis.call('HLEN', 'none')", "Redis refused"),
            ("redis.call('LOLWUT')", "Redis refused"),
            ("local job; return job.due", "a bug in Duely"),
            ("local due; return due + 1", "a bug in Duely"),
            ("struct.pack('>I7', nil)", "a bug in Duely"),
            ("struct.unpack('>I7', struct.pack('>I6', 1))", "a bug in Duely"),
            ("cjson.decode('{')", "a bug in Duely"),
            ("unpack({}, 1, 9000)", "a bug in Duely"),
            ("return misspelt", "a bug in Duely"),
            ("redis.call('HSET', 'none', 'a')", "a bug in Duely"),
            ("if then", "a bug in Duely"),
        ] {
            let failed = redis::cmd("EVAL").arg(script).arg(0).exec(&mut server.connection());
            let error = refusal(failed.unwrap_err());
            assert_eq!(error.kind(), ErrorKind::Store);
            assert!(error.to_string().contains(cause), "{script}: {error}");
        }
    }
}
