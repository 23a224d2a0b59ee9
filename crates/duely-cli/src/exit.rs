//! How the process ends: 0 for success, 1 for a failure, 2 for wrong usage.

use crate::output::{Closed, describe, note};
use crate::secrets;
use crate::usage::Usage;
use std::process::exit;

/// Ends at once, without waiting for a thread that is stuck on a pipe.
pub(crate) fn with(result: anyhow::Result<()>) -> ! {
    let Err(error) = result else { exit(0) };
    if error.is::<Closed>() {
        exit(0);
    }
    note(secrets::hide_in_message(&format!("error: {}", describe(&error))));
    let kind = error.downcast_ref().map(duely::Error::kind);
    exit(if error.is::<Usage>() || kind == Some(duely::ErrorKind::Invalid) { 2 } else { 1 })
}

/// Ends with the message of `parser`, which refused the command line with `error`.
///
/// That message may quote any argument, in any spelling. So the line is parsed again with its
/// secrets hidden, and the message that is shown has never seen them.
pub(crate) fn refuse(error: &clap::Error, parser: clap::Command) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    let message = match parser.try_get_matches_from(secrets::hidden_arguments()) {
        Err(again) if again.kind() == error.kind() => again.render(),
        // The mistake is in what was hidden.
        _ => clap::Error::new(error.kind()).render(),
    };
    for line in message.to_string().lines() {
        note(line);
    }
    exit(2)
}
