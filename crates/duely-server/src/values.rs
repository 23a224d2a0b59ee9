//! The values that options and bodies hold: durations, times, flags and counts.

use crate::problem::Problem;
use duely::When;
use duely_syntax::{local_zone, parse_time};
use jiff::tz::TimeZone;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::time::Duration;
use utoipa::ToSchema;

const MAX_WAIT: Duration = Duration::from_secs(60);
/// The most jobs or keys that one request claims, settles or lists.
pub(crate) const MAX_COUNT: usize = 1000;

/// A duration such as `500ms`, `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Default, ToSchema)]
#[schema(as = Duration, value_type = String, examples("1s"))]
pub(crate) struct Length(pub Duration);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        duely_syntax::parse_duration(&text).map(Self).map_err(D::Error::custom)
    }
}

/// Reads how long a request may wait.
pub(crate) fn wait<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    match Length::deserialize(from)?.0 {
        wait if wait <= MAX_WAIT => Ok(wait),
        _ => Err(D::Error::custom(format!("a request waits at most {MAX_WAIT:?}"))),
    }
}

/// Reads a switch, which is on if it is named with no value.
pub(crate) fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    match String::deserialize(from)?.to_ascii_lowercase().as_str() {
        "" | "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(D::Error::custom("write `true` or `false`")),
    }
}

/// Reads a number of jobs or keys.
pub(crate) fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    let count = String::deserialize(from)?.parse().ok().filter(|it| (1..=MAX_COUNT).contains(it));
    count.map(Some).ok_or_else(|| D::Error::custom(format!("write a count from 1 to {MAX_COUNT}")))
}

/// The time that `in`, or else `at` and `tz`, stand for.
pub(crate) fn when(
    after: Option<Length>,
    at: Option<&str>,
    tz: Option<&str>,
) -> Result<Option<When>, Problem> {
    match (after, at) {
        (Some(_), Some(_)) => Err(Problem::invalid("give `in` or `at`, not both")),
        (after, None) => Ok(after.map(|after| after.0.into())),
        (None, Some(at)) => {
            let zone = zone(tz)?;
            let time = parse_time(at, &zone)
                .or_else(|error| parse_time(&with_plus_signs(at), &zone).map_err(|_| error))?;
            Ok(Some(time.into()))
        }
    }
}

/// In a query the `+` of an offset arrives as a space, unless it was encoded. This puts a `+` back
/// before each number that follows the time of day.
fn with_plus_signs(time: &str) -> String {
    let Some((start, rest)) = time.split_once(':') else { return time.into() };
    let mut words = rest.split(' ');
    let mut restored = format!("{start}:{}", words.next().unwrap_or_default());
    for word in words {
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        restored.push(if is_number { '+' } else { ' ' });
        restored.push_str(word);
    }
    restored
}

pub(crate) fn zone(name: Option<&str>) -> Result<TimeZone, Problem> {
    // A query string turns an unescaped `+`, as in `+08:00`, into a space.
    let named = name.map(|name| duely_syntax::parse_zone(&name.trim_end().replace(' ', "+")));
    Ok(named.transpose()?.unwrap_or_else(local_zone::rules))
}

/// Reads a string, or any other JSON value as its exact text.
pub(crate) fn text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let text = |json: &str| match json.starts_with('"') {
        true => serde_json::from_str(json).map_err(D::Error::custom),
        false => Ok(json.to_owned()),
    };
    let value = Option::<Box<serde_json::value::RawValue>>::deserialize(from)?;
    value.map(|json| text(json.get())).transpose()
}
