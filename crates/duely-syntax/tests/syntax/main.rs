//! What each form of text means, and how a mistake in it is refused.

mod cron;
mod properties;
mod settings;
mod values;

use std::fmt::Debug;

use duely_syntax::Error;

#[track_caller]
fn refused<T: Debug>(result: Result<T, Error>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "no {cause:?} in: {message}");
}
