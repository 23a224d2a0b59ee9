//! How the process ends: 0 for success, 1 for a failure, 2 for wrong usage.

use crate::output::{Closed, note};
use crate::text::without_passwords;
use crate::usage::Usage;
use std::process::exit;

/// Ends at once, without waiting for a thread that is stuck on a pipe.
pub(crate) fn with(result: anyhow::Result<()>) -> ! {
    let Err(error) = result else { exit(0) };
    if error.is::<Closed>() {
        exit(0);
    }
    note(without_passwords(&format!("error: {error:#}")));
    let kind = error.downcast_ref().map(duely::Error::kind);
    exit(if error.is::<Usage>() || kind == Some(duely::ErrorKind::Invalid) { 2 } else { 1 })
}

/// Ends with the parser's own message, which may quote any argument.
pub(crate) fn refuse(error: &clap::Error) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    without_passwords(&error.render().to_string()).lines().for_each(note);
    exit(2)
}
