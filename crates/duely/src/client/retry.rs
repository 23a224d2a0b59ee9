//! What a handler can ask for in place of the usual retry.

use duely_syntax::format_duration;
use std::error::Error;
use std::fmt;
use std::time::Duration;

/// An error that tells the worker what to do with the job.
///
/// It is found anywhere along an error's source chain, so `?` and `.context()` keep it.
///
/// ```
/// # use {duely::Job, std::time::Duration};
/// async fn charge(job: Job<u64>) -> anyhow::Result<()> {
///     match job.payload() {
///         0 => Err(duely::give_up("there is no order 0"))?,
///         _ => Err(duely::retry_in(Duration::from_secs(60)).because("the bank is closed"))?,
///     }
/// }
/// ```
#[derive(Debug)]
#[must_use = "return this from the handler as its error"]
pub struct Retry(AskCause);

/// Fails this attempt, and tries again after `wait` in place of the queue's backoff.
pub fn retry_in(wait: Duration) -> Retry {
    Retry::new(Ask::RetryIn(wait), format!("asked for a retry in {}", format_duration(wait)))
}

/// Runs the job again after `wait`. That costs no attempt, and its key goes on meanwhile.
pub fn snooze(wait: Duration) -> Retry {
    Retry::new(Ask::Snooze(wait), format!("snoozed for {}", format_duration(wait)))
}

/// Holds back the job's whole key for `wait`, as when a receiver answers "too fast". That costs no
/// attempt, and the job stays first in its lane.
pub fn hold_key(wait: Duration) -> Retry {
    Retry::new(Ask::Hold(wait), format!("held its key for {}", format_duration(wait)))
}

/// Puts the job back, unrun, in the lane of `key`: for when only the handler can tell where a job
/// belongs. That costs no attempt.
pub fn move_to_key(key: impl Into<String>) -> Retry {
    Retry::new(Ask::Assign(key.into()), "moved to another key".into())
}

/// Makes the job dead at once.
pub fn give_up(reason: impl fmt::Display) -> Retry {
    Retry::new(Ask::GiveUp, reason.to_string())
}

impl Retry {
    fn new(ask: Ask, text: String) -> Self {
        Self(AskCause { ask, text, has_reason: false })
    }

    /// Gives the reason that is recorded among the job's errors. A snooze or a hold that has
    /// none records nothing.
    pub fn because(self, reason: impl fmt::Display) -> Self {
        Self(AskCause { text: reason.to_string(), has_reason: true, ..self.0 })
    }
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Retry {
    /// Wrappers such as `anyhow` hide the type of the first error in a chain, but not its source.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

/// The link of an error's source chain that holds what was asked for.
#[derive(Debug)]
struct AskCause {
    ask: Ask,
    text: String,
    has_reason: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Ask {
    RetryIn(Duration),
    Snooze(Duration),
    Hold(Duration),
    Assign(String),
    GiveUp,
}

impl Ask {
    /// What this one link of an error's chain asks for, and whether it says why.
    pub(crate) fn of(cause: &(dyn Error + 'static)) -> Option<(Self, bool)> {
        cause.downcast_ref::<AskCause>().map(|found| (found.ask.clone(), found.has_reason))
    }
}

impl fmt::Display for AskCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for AskCause {}
