//! The AMQP client's errors as Duely's.

use crate::{Error, ErrorKind, Result};
use duely_amqp::reply::{ACCESS_REFUSED, NOT_ALLOWED, PRECONDITION_FAILED, code, in_time};
use std::fmt::Display;

/// Waits for the answer to a request that is harmless to repeat.
pub(super) async fn ask<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T> {
    in_time(request).await.map_err(failure)
}

pub(super) fn failure(error: lapin::Error) -> Error {
    match code(&error) {
        Some(ACCESS_REFUSED | PRECONDITION_FAILED | NOT_ALLOWED) => refusal(error),
        _ => unavailable(&error).with_source(error),
    }
}

pub(super) fn refusal(error: lapin::Error) -> Error {
    Error::new(ErrorKind::Store, format!("RabbitMQ refused: {error}")).with_source(error)
}

pub(super) fn unavailable(cause: impl Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot reach RabbitMQ: {cause}"))
}

pub(super) fn unconfirmed(cause: impl Display) -> Error {
    let message = format!("RabbitMQ did not confirm, and may or may not have acted: {cause}");
    Error::new(ErrorKind::Uncertain, message)
}
