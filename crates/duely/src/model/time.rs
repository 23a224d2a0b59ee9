//! Times as the stores keep them, and a sleep finer than tokio's.

use crate::{Error, Result};
use jiff::{Timestamp, ZonedDateTime};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Milliseconds: a length of time, or a time counted from 1970.
pub(crate) type Millis = u64;

/// The last time that a job may have, late in the year 9999.
pub(crate) const LATEST: Millis = 253_402_207_200_000;

const DAY: Millis = 86_400_000;

/// A time, or a delay from now by the store's clock.
///
/// Made from a [`SystemTime`], a jiff [`Timestamp`] or [`ZonedDateTime`], or a [`Duration`].
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
/// let new_year: jiff::Timestamp = "2100-01-01T00:00:00Z".parse()?;
/// mail.send("happy new year").at(new_year).await?;
/// assert_eq!(mail.stats().await?.scheduled, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct When(Due);

impl When {
    pub(crate) fn checked(self) -> Result<Due> {
        match self.0 {
            Due::At(at) if at > LATEST => Err(Error::invalid(format!(
                "the time {} s after 1970 is past the year 9999",
                at / 1000
            ))),
            // The store adds the delay to its own clock, which may be ahead of ours. A day covers that.
            Due::After(delay) if delay > LATEST - DAY - system_millis() => Err(Error::invalid(
                format!("a delay of {} s ends past the year 9999", delay / 1000),
            )),
            due => Ok(due),
        }
    }
}

impl From<Duration> for When {
    fn from(delay: Duration) -> Self {
        Self(Due::After(millis(delay)))
    }
}

impl From<SystemTime> for When {
    fn from(time: SystemTime) -> Self {
        Self(Due::At(to_millis(time)))
    }
}

impl From<Timestamp> for When {
    fn from(time: Timestamp) -> Self {
        Self(Due::At(time.as_duration().try_into().map_or(0, millis)))
    }
}

impl From<&ZonedDateTime> for When {
    fn from(time: &ZonedDateTime) -> Self {
        time.timestamp().into()
    }
}

impl From<ZonedDateTime> for When {
    fn from(time: ZonedDateTime) -> Self {
        time.timestamp().into()
    }
}

/// One reading of a store's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Moment(u64);

impl Moment {
    pub(crate) fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub(crate) fn micros(self) -> u64 {
        self.0
    }

    /// Rounded down: whatever is due by then is really due.
    pub(crate) fn millis(self) -> Millis {
        self.0 / 1000
    }

    /// Rounded up: a wait that is counted from then is never cut short.
    pub(crate) fn soon(self) -> Millis {
        self.0.div_ceil(1000)
    }
}

/// When a job is due or expires, before the store has read its clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    /// After the queue's `delay`.
    Default,
    After(Millis),
    /// A past time means now.
    At(Millis),
    /// Even if that is past.
    Exactly(Millis),
}

impl Due {
    /// The time that this means at `now`, which is in microseconds. A delay starts at the next
    /// whole millisecond, or it could end a fraction early.
    pub(crate) fn resolve(self, now: u64, default_delay: Millis) -> Millis {
        match self {
            Self::Default => Self::After(default_delay).resolve(now, 0),
            Self::After(0) => now / 1000,
            Self::After(delay) => now.div_ceil(1000).saturating_add(delay).min(LATEST),
            Self::At(time) => time.max(now / 1000),
            Self::Exactly(time) => time,
        }
    }
}

/// Rounds up, so that nothing is early.
pub(crate) fn millis(length: Duration) -> Millis {
    let fraction = length.subsec_nanos().div_ceil(1_000_000);
    length.as_secs().saturating_mul(1000).saturating_add(fraction.into())
}

pub(crate) fn to_millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH).map_or(0, millis)
}

pub(crate) fn from_millis(time: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(time)
}

pub(crate) fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time.min(LATEST) as i64).unwrap_or(Timestamp::MAX)
}

pub(crate) fn system_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

pub(crate) fn system_millis() -> Millis {
    system_micros() / 1000
}

/// A time as RFC 3339 with milliseconds, the form that all JSON and messages use.
pub(crate) struct Rfc3339(pub SystemTime);

impl std::fmt::Display for Rfc3339 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3}", timestamp(to_millis(self.0)))
    }
}

impl serde::Serialize for Rfc3339 {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

pub(crate) fn serialize<S: serde::Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&Rfc3339(*time))
}

pub(crate) fn serialize_option<S: serde::Serializer>(
    time: &Option<SystemTime>,
    to: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&time.map(Rfc3339), to)
}

/// Sleeps until `deadline`. Tokio's timer is up to 2 ms late, so a thread sleeps the last part.
pub(crate) async fn sleep_until(deadline: Instant) {
    const SLACK: Duration = Duration::from_millis(2);
    let left = move || deadline.saturating_duration_since(Instant::now());
    if let Some(most) = left().checked_sub(SLACK) {
        tokio::time::sleep(most).await;
    }
    if !left().is_zero() {
        tokio::select! {
            _ = tokio::task::spawn_blocking(move || std::thread::sleep(left())) => {}
            // If the program keeps all of Tokio's blocking threads busy, the timer ends the sleep.
            () = tokio::time::sleep(left() + SLACK) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn a_sleep_survives_time_passing_between_its_looks_at_the_clock() {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().max_blocking_threads(1).build().unwrap();
        let _inside = runtime.enter();
        for nanos in 0..5000 {
            let deadline = Instant::now() + Duration::new(0, 2_000_000 + nanos);
            let ended = sleep_until(deadline).now_or_never().is_some();
            assert!(!ended || Instant::now() >= deadline);
        }
    }
}
