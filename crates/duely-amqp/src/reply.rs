//! The broker's replies: their codes, and how long to wait for one.

use std::io;
use std::time::Duration;

/// The longest wait for one reply.
pub const TIMEOUT: Duration = Duration::from_secs(20);

/// A channel or a connection is closed on purpose.
pub const SUCCESS: u16 = 200;
/// The user lacks a permission.
pub const ACCESS_REFUSED: u16 = 403;
/// There is no such queue or exchange.
pub const NOT_FOUND: u16 = 404;
/// Another connection has this exclusive queue.
pub const RESOURCE_LOCKED: u16 = 405;
/// The request contradicts what the broker already has.
pub const PRECONDITION_FAILED: u16 = 406;
/// The user may not open this virtual host.
pub const NOT_ALLOWED: u16 = 530;

/// The reply code, if it was the broker that sent this error.
pub fn code(error: &lapin::Error) -> Option<u16> {
    match error.kind() {
        lapin::ErrorKind::ProtocolError(error) => Some(error.get_id()),
        _ => None,
    }
}

/// Waits for a request, but no longer than [`TIMEOUT`].
pub async fn in_time<T>(request: impl Future<Output = lapin::Result<T>>) -> lapin::Result<T> {
    tokio::time::timeout(TIMEOUT, request).await.map_err(|_| silence())?
}

/// The error for a reply that never came.
pub fn silence() -> lapin::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the broker did not answer").into()
}
