//! What stdout is, and whether its reader is still there.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use std::io::{self, stdout};

pub(super) fn file_type() -> Option<FileType> {
    fstat(stdout()).ok().map(|stat| FileType::from_raw_mode(stat.st_mode))
}

/// Whether the last reader has gone.
pub(super) fn is_closed() -> io::Result<bool> {
    Ok(!trouble(Some(&Timespec::default()))?.is_empty())
}

pub(super) fn wait_until_closed() -> io::Result<()> {
    trouble(None).map(drop)
}

/// Whether the reader of a socket has gone and left bytes unread.
#[cfg(target_os = "linux")]
pub(super) fn is_reset() -> io::Result<bool> {
    Ok(trouble(Some(&Timespec::default()))?.contains(PollFlags::ERR))
}

/// Waits for a hang-up or an error, for ever if there is no `timeout`.
fn trouble(timeout: Option<&Timespec>) -> io::Result<PollFlags> {
    let stdout = stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::HUP)];
    rustix::io::retry_on_intr(|| poll(&mut watched, timeout))?;
    Ok(watched[0].revents())
}
