//! How an attempt can end, and what the store is then told.

use crate::Failure;
use crate::settings::Policy;
use crate::store::{Record, Verdict};
use crate::time::{LATEST, Millis, millis};
use duely_syntax::format_duration;
use std::error::Error;
use std::fmt;
use std::time::Duration;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

/// What a handler may return: `()`, or `Result<(), E>` with any usual error type.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "return `()` or `Result<(), E>`, where `E` is an error that is `Send + Sync`"
)]
pub trait HandlerResult {
    #[doc(hidden)]
    fn into_result(self) -> Result<(), BoxError>;
}

impl HandlerResult for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<E: Into<BoxError>> HandlerResult for Result<(), E> {
    fn into_result(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}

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
pub struct Retry(Request);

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
        Self(Request { ask, text })
    }

    /// Gives the reason that is recorded with the job.
    pub fn because(self, reason: impl fmt::Display) -> Self {
        Self::new(self.0.ask, reason.to_string())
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

#[derive(Debug)]
struct Request {
    ask: Ask,
    text: String,
}

#[derive(Clone, Debug)]
enum Ask {
    RetryIn(Duration),
    Snooze(Duration),
    Hold(Duration),
    Assign(String),
    GiveUp,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for Request {}

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Done,
    Failed {
        after: Option<Duration>,
        error: String,
    },
    GaveUp(String),
    Snoozed(Duration),
    Held(Duration),
    Assigned(String),
    Expired,
    /// Its handler was told to stop, so whatever that returned proves nothing.
    Stopped,
    Unstarted,
}

impl Ending {
    pub(super) fn of(result: impl HandlerResult) -> Self {
        result.into_result().map_or_else(|error| Self::of_error(&*error), |()| Self::Done)
    }

    pub(super) fn of_error(error: &(dyn Error + 'static)) -> Self {
        let (mut text, mut ask) = (String::new(), None);
        for cause in std::iter::successors(Some(error), |&cause| cause.source()) {
            ask = ask.or(cause.downcast_ref::<Request>().map(|request| request.ask.clone()));
            // Many errors already print their source.
            let part = cause.to_string();
            if !text.ends_with(&part) {
                text = if text.is_empty() { part } else { format!("{text}: {part}") };
            }
        }
        match ask {
            None => Self::failed(text),
            Some(Ask::RetryIn(wait)) => Self::Failed { after: Some(wait), error: text },
            Some(Ask::Snooze(wait)) => Self::Snoozed(wait),
            Some(Ask::Hold(wait)) => Self::Held(wait),
            Some(Ask::GiveUp) => Self::GaveUp(text),
            Some(Ask::Assign(key)) => match crate::new_job::check_key(&key) {
                Ok(()) => Self::Assigned(key),
                Err(error) => Self::GaveUp(error.to_string()),
            },
        }
    }

    pub(super) fn of_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::failed(format!("panicked: {text}"))
    }

    /// How a job that was claimed at `now` ends, if it must not start.
    pub(crate) fn at_claim(job: &Record, now: Millis) -> Option<Self> {
        if job.is_damaged() {
            return Some(Self::GaveUp("its stored record is damaged".into()));
        }
        job.expires.filter(|&expires| expires <= now).map(|_| Self::Expired)
    }

    pub(super) fn failed(error: impl ToString) -> Self {
        Self::Failed { after: None, error: error.to_string() }
    }

    pub(super) fn error(&self) -> Option<&str> {
        match self {
            Self::Failed { error, .. } | Self::GaveUp(error) => Some(error),
            _ => None,
        }
    }

    /// What to tell the store, when `attempt` (from 1) ended like this.
    pub(crate) fn verdict(self, attempt: u32, policy: &Policy) -> Verdict {
        let capped = |wait| millis(wait).min(LATEST);
        match self {
            Self::Done => Verdict::Done,
            Self::Failed { after, error } if attempt < policy.attempts => Verdict::Retry {
                wait: capped(
                    after.unwrap_or_else(|| policy.backoff.wait(attempt, fastrand::f64())),
                ),
                error: Failure::shorten(error),
            },
            Self::Failed { error, .. } | Self::GaveUp(error) => {
                Verdict::Dead { error: Failure::shorten(error) }
            }
            Self::Snoozed(wait) => Verdict::Snooze { wait: capped(wait) },
            Self::Held(wait) => Verdict::Hold { wait: capped(wait) },
            Self::Assigned(key) => Verdict::Assign { key },
            Self::Expired => Verdict::Expired,
            Self::Stopped => Verdict::Release { started: true },
            Self::Unstarted => Verdict::Release { started: false },
        }
    }
}
