//! How an attempt can end, and what the store is then told.

use super::retry::Ask;
use crate::Failure;
use crate::model::policy::Policy;
use crate::model::time::{LATEST, Millis, millis};
use crate::store::{Record, Verdict};
use std::error::Error;
use std::time::Duration;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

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

/// How an attempt ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Done,
    Failed {
        after: Option<Duration>,
        error: String,
    },
    GaveUp(String),
    Snoozed(Duration, Option<String>),
    KeyHeld(Duration, Option<String>),
    Assigned(String),
    Expired,
    /// Its handler was told to stop, so whatever that returned proves nothing.
    Stopped,
    Unstarted,
}

impl Ending {
    pub(crate) fn of(result: impl HandlerResult) -> Self {
        result.into_result().map_or_else(|error| Self::of_error(&*error), |()| Self::Done)
    }

    pub(crate) fn of_error(error: &(dyn Error + 'static)) -> Self {
        let mut text = String::new();
        let mut ask = None;
        for cause in std::iter::successors(Some(error), |&cause| cause.source()) {
            ask = ask.or(Ask::of(cause));
            // Many errors already print their source.
            let part = cause.to_string();
            if !text.ends_with(&part) {
                text = if text.is_empty() { part } else { format!("{text}: {part}") };
            }
        }
        let Some((ask, has_reason)) = ask else { return Self::failed(text) };
        match ask {
            Ask::RetryIn(wait) => Self::Failed { after: Some(wait), error: text },
            Ask::Snooze(wait) => Self::Snoozed(wait, has_reason.then_some(text)),
            Ask::Hold(wait) => Self::KeyHeld(wait, has_reason.then_some(text)),
            Ask::GiveUp => Self::GaveUp(text),
            Ask::Assign(key) => match crate::client::new_job::check_key(&key) {
                Ok(()) => Self::Assigned(key),
                Err(error) => Self::GaveUp(error.to_string()),
            },
        }
    }

    pub(crate) fn of_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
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

    pub(crate) fn failed(error: impl ToString) -> Self {
        Self::Failed { after: None, error: error.to_string() }
    }

    pub(crate) fn error(&self) -> Option<&str> {
        match self {
            Self::Failed { error, .. } | Self::GaveUp(error) => Some(error),
            _ => None,
        }
    }

    /// Whether the job is dead, when `attempt` (from 1) ended like this.
    pub(crate) fn is_fatal(&self, attempt: u32, policy: &Policy) -> bool {
        match self {
            Self::Failed { .. } => attempt >= policy.attempts,
            ending => matches!(ending, Self::GaveUp(_) | Self::Expired),
        }
    }

    /// What to tell the store, when `attempt` (from 1) ended like this.
    pub(crate) fn verdict(self, attempt: u32, policy: &Policy) -> Verdict {
        let is_fatal = self.is_fatal(attempt, policy);
        let capped = |wait| millis(wait).min(LATEST);
        let noted = |reason: Option<String>| Failure::shorten(reason.unwrap_or_default());
        match self {
            Self::Done => Verdict::Done,
            Self::Failed { after, error } if !is_fatal => Verdict::Retry {
                wait: capped(
                    after.unwrap_or_else(|| policy.backoff.wait(attempt, fastrand::f64())),
                ),
                error: Failure::shorten(error),
            },
            Self::Failed { error, .. } | Self::GaveUp(error) => {
                Verdict::Dead { error: Failure::shorten(error) }
            }
            Self::Snoozed(wait, reason) => {
                Verdict::Snooze { wait: capped(wait), reason: noted(reason) }
            }
            Self::KeyHeld(wait, reason) => {
                Verdict::Hold { wait: capped(wait), reason: noted(reason) }
            }
            Self::Assigned(key) => Verdict::Assign { key },
            Self::Expired => Verdict::Expired,
            Self::Stopped => Verdict::Release { started: true },
            Self::Unstarted => Verdict::Release { started: false },
        }
    }
}
