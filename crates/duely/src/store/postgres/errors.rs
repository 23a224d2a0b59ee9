//! What PostgreSQL's failures mean to a caller.

use crate::store::certificates;
use crate::{Error, ErrorKind};
use std::error::Error as _;
use tokio_postgres::error::{DbError, SqlState};

/// The client's own text says only what kind of thing failed. Its source says why.
pub(super) fn say(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| cause.to_string())
}

pub(super) fn cannot_connect(error: tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error() {
        return refused(refusal);
    }
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let text = say(&error);
    let (kind, message) = match cause.map(|cause| certificates::refusal(cause, "sslrootcert")) {
        Some(Some(refusal)) => (ErrorKind::Store, format!("{refusal}: {text}")),
        None if !error.is_closed() => (ErrorKind::Store, format!("cannot log in: {text}")),
        _ => (ErrorKind::Unavailable, format!("cannot reach a PostgreSQL primary: {text}")),
    };
    Error::new(kind, message).with_source(error)
}

/// For a statement that failed, in a transaction that is therefore undone.
pub(super) fn failed(error: tokio_postgres::Error) -> Error {
    match error.as_db_error() {
        Some(refusal) => refused(refusal),
        None => unavailable(&format!("lost the connection to PostgreSQL: {}", say(&error))),
    }
}

pub(super) fn unavailable(message: &str) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// The server's error is not kept as a source, since its detail may quote a whole row.
fn refused(refusal: &DbError) -> Error {
    let (kind, advice) = match *refusal.code() {
        SqlState::DISK_FULL => (ErrorKind::Full, ""),
        SqlState::INSUFFICIENT_PRIVILEGE => (
            ErrorKind::Store,
            "; Duely needs CREATE on the database, or else the tables and grants that \
             `duely schema` prints",
        ),
        SqlState::DUPLICATE_TABLE => {
            (ErrorKind::Store, "; give Duely a schema of its own with ?schema=")
        }
        SqlState::READ_ONLY_SQL_TRANSACTION
        | SqlState::LOCK_NOT_AVAILABLE
        | SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => (ErrorKind::Unavailable, ""),
        // The classes of lost connections, rollbacks, exhausted resources and shutdowns.
        ref code if matches!(code.code().get(..2), Some("08" | "40" | "53" | "57")) => {
            (ErrorKind::Unavailable, "")
        }
        _ => (ErrorKind::Store, ""),
    };
    Error::new(kind, format!("PostgreSQL: {}{advice}", refusal.message()))
}
