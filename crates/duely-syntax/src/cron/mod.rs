//! Cron lines, as Unix, Spring, Quartz and Go write them.

mod calendar;
mod fields;

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Error, duration, parse_zone};
use calendar::Calendar;
use fields::Fields;

/// In bytes. A line that lists every value of every field is shorter.
const LONGEST: usize = 1000;

/// A cron line in a time zone.
///
/// Five fields are Unix cron: where both day fields are given, either may match. Six fields are
/// Spring's, with seconds first, and a seventh is Quartz's year: both day fields must match.
/// Weekdays 0 and 7 are Sunday. As in Go, a line may start with its own zone, as
/// `CRON_TZ=Asia/Shanghai`, or be a period, as `@every 1h30m`.
///
/// When clocks change, a fixed time of day still fires once: at the end of a skipped hour, and in
/// the first pass of a repeated one. A line with `*` or a step in its time follows the clock.
#[derive(Clone, Debug)]
pub struct Cron {
    ticks: Ticks,
    zone: TimeZone,
}

#[derive(Clone, Debug)]
enum Ticks {
    Every(Duration),
    On(Box<Calendar>),
}

impl Cron {
    /// Reads a stored `line` in the zone named `zone`, unless the line names its own. A line that
    /// can never fire is refused.
    ///
    /// A line that is being added must pass [`check`](Self::check) first.
    pub fn new(line: &str, zone: &str) -> Result<Self, Error> {
        let (own_zone, rule) = split_zone(line);
        let ticks = read(rule, own_zone.is_some()).map_err(|cause| refusal(line, &cause))?;
        let cron = Self { ticks, zone: parse_zone(own_zone.unwrap_or(zone))? };
        // The calendar repeats, so any start will do; a fixed one keeps builds reproducible.
        match cron.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(cron),
            None => Err(refusal(line, "no date matches it, so it would never fire")),
        }
    }

    /// Checks a line that is being added. Beyond what [`new`](Self::new) refuses, this refuses a
    /// weekday that is one day to Quartz and another to Spring, as in `0 15 10 ? * 6L`.
    pub fn check(line: &str, zone: &str) -> Result<(), Error> {
        if line.len() > LONGEST {
            return Err(refusal(line, &format!("it is over the limit of {LONGEST} bytes")));
        }
        Self::new(line, zone)?;
        let (own_zone, rule) = split_zone(line);
        // A nickname or a period has no fields, and so no weekday.
        let Ok(fields) = Fields::split(rule, own_zone.is_some()) else { return Ok(()) };
        fields.check_weekdays().map_err(|cause| {
            let example = "`0 0 9 ? * MON-FRI`, `0 0 9 ? * FRI#3` or `0 15 10 ? * FRIL`";
            Error::new("cron line", line, cause, example)
        })
    }

    /// The zone that `line` names for itself, with `CRON_TZ=` or `TZ=`.
    pub fn zone_of(line: &str) -> Option<&str> {
        split_zone(line).0
    }

    /// The period of an `@every` line. Its ticks keep in step only if each is counted from the last.
    pub fn period(&self) -> Option<Duration> {
        match self.ticks {
            Ticks::Every(period) => Some(period),
            Ticks::On(_) => None,
        }
    }

    /// The first tick later than `time`, or `None` if there are no more.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.ticks {
            Ticks::Every(period) => time.checked_add(*period).ok(),
            Ticks::On(calendar) => {
                let tick = calendar.next_after(time.to_zoned_datetime(self.zone.clone()))?;
                Some(tick.timestamp())
            }
        }
    }
}

fn refusal(line: &str, cause: &str) -> Error {
    let example = "`30 9 * * MON-FRI`, with seconds first `0 30 9 * * ?`, or `@daily`";
    Error::new("cron line", line, cause, example)
}

/// The zone that a line starts with, if any, and the rest of the line.
fn split_zone(line: &str) -> (Option<&str>, &str) {
    let line = line.trim();
    let Some(rest) = line.strip_prefix("CRON_TZ=").or(line.strip_prefix("TZ=")) else {
        return (None, line);
    };
    let (zone, rule) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    (Some(zone), rule.trim_start())
}

fn read(rule: &str, names_zone: bool) -> Result<Ticks, String> {
    if let Some(period) = rule.strip_prefix("@every") {
        let period = duration::read(period)?;
        if period < Duration::from_millis(1) {
            return Err("a period is at least 1ms".into());
        }
        return Ok(Ticks::Every(period));
    }
    let calendar = if rule.starts_with('@') {
        Calendar::of_nickname(rule)?
    } else {
        Calendar::of_fields(&Fields::split(rule, names_zone)?)?
    };
    Ok(Ticks::On(Box::new(calendar)))
}
