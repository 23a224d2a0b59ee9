use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, duration, format_duration};

/// How long a failed job waits before its next attempt.
///
/// - `15s,15s,30s` is an exact list whose last wait repeats, so `5s` is a fixed wait.
/// - `1s..1h`, the default, doubles from the first to the second. Up to a quarter is taken off
///   each wait at random, so that jobs which failed together do not return together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backoff(Shape);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Shape {
    List(Vec<Duration>),
    Doubling { first: Duration, cap: Duration },
}

impl Backoff {
    /// The wait after attempt number `failed_attempt`, counted from 1. `random` is in `0..1`.
    pub fn wait(&self, failed_attempt: u32, random: f64) -> Duration {
        let earlier = failed_attempt.saturating_sub(1);
        match self.0 {
            Shape::List(ref waits) => waits[(earlier as usize).min(waits.len() - 1)],
            Shape::Doubling { first, cap } => {
                // After 80 doublings even a nanosecond has passed any cap.
                let full = (0..earlier.min(80)).fold(first, |wait, _| cap.min(wait * 2));
                let share = if random > 0.0 { random.min(1.0) } else { 0.0 };
                full - (full / 4).mul_f64(share).min(full / 4)
            }
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self(Shape::Doubling { first: Duration::from_secs(1), cap: Duration::from_secs(3600) })
    }
}

impl FromStr for Backoff {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let example = "`1s..1h` to double, or `15s,15s,30s` for exact waits";
        shape(text).map(Self).map_err(|cause| Error::new("backoff", text, cause, example))
    }
}

fn shape(text: &str) -> Result<Shape, String> {
    let Some((first, cap)) = text.split_once("..") else {
        return text.split(',').map(duration::read).collect::<Result<_, _>>().map(Shape::List);
    };
    if text.contains(',') {
        return Err("it is either a range or a list, not both".into());
    }
    let first = duration::read(first)?;
    let cap = duration::read(cap)?;
    if first.is_zero() {
        return Err("a first wait of zero never grows".into());
    }
    if first > cap {
        return Err("the first wait is longer than the cap".into());
    }
    Ok(Shape::Doubling { first, cap })
}

impl fmt::Display for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (waits, separator) = match self.0 {
            Shape::List(ref waits) => (&waits[..], ","),
            Shape::Doubling { first, cap } => (&[first, cap][..], ".."),
        };
        f.pad(&waits.iter().copied().map(format_duration).collect::<Vec<_>>().join(separator))
    }
}
