//! Whether the reader of a pipe has taken what was written.

use super::stdout::is_closed;
use crate::output::Closed;
use anyhow::Result;
use std::io::stdout;

/// Whether the pipe is empty. It is an error if the reader has left without emptying it.
#[cfg(target_os = "linux")]
pub(super) fn is_taken() -> Result<bool> {
    // In this order, a reader that takes the line and leaves at once is seen to have taken it.
    let has_left = is_closed()?;
    match rustix::io::ioctl_fionread(stdout())? {
        0 => Ok(true),
        _ if has_left => Err(Closed.into()),
        _ => Ok(false),
    }
}

/// Here the count of unread bytes may leave with the reader, so it is trusted only before that.
#[cfg(not(target_os = "linux"))]
pub(super) fn is_taken() -> Result<bool> {
    let unread = rustix::fs::fstat(stdout())?.st_size;
    if is_closed()? { Err(Closed.into()) } else { Ok(unread == 0) }
}
