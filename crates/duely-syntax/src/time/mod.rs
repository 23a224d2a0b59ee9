//! Points in time.

mod printed;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use std::time::SystemTime;

use crate::Error;
use printed::{NO_SUCH_TIME, UNKNOWN_FORM};

/// Reads a time: RFC 3339, `2027-01-02 15:04:05` in `zone`, or Unix seconds or milliseconds. The
/// forms that Go, Ruby, Python, Java, JavaScript and HTTP print are read too.
///
/// Text that could mean two times is refused, such as a local time that daylight saving repeats.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Timestamp, Error> {
    let trimmed = text.trim();
    let (whole, fraction) = trimmed.split_once('.').unwrap_or((trimmed, "0"));
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let time = if digits(whole) && digits(fraction) {
        unix(whole, fraction)
    } else {
        calendar(trimmed, zone)
    };
    time.map_err(|cause| {
        let example = "`2027-01-02T15:04:05Z`, `2027-01-02 15:04:05` or `1798902245`";
        Error::new("time", text, cause, example)
    })
}

/// Writes a time as JSON has it: RFC 3339, with milliseconds.
pub fn format_time(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

/// Only the sizes that mean one thing are read: a wrong guess would run a job decades early.
fn unix(whole: &str, fraction: &str) -> Result<Timestamp, String> {
    let places = match whole.len() {
        _ if whole == "0" => Ok(9),
        9 | 10 => Ok(9),
        13 => Ok(6),
        4 => Err("it looks like a year alone"),
        6 | 8 => Err("it looks like a date without its dashes"),
        12 | 14 | 17 => Err("it looks like a date and time without dashes and colons"),
        16 => Err("it looks like Unix microseconds, and only seconds and milliseconds are read"),
        19 => Err("it looks like Unix nanoseconds, and only seconds and milliseconds are read"),
        _ => Err("Unix seconds have 9 or 10 digits, and milliseconds have 13"),
    }?;
    let nanos = format!("{whole}{fraction:0<places$.places$}").parse::<i128>();
    Timestamp::from_nanosecond(nanos.map_err(cause)?).map_err(cause)
}

fn calendar(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let (local, zone) = match Pieces::parse(text) {
        Ok(pieces) => iso_8601(&pieces, zone)?,
        Err(error) => match printed::read(text, zone) {
            Err(cause) if cause == UNKNOWN_FORM && error.is_range() => Err(NO_SUCH_TIME.into()),
            read => read,
        }?,
    };
    let time = zone.to_ambiguous_timestamp(local);
    let name = zone.iana_name().unwrap_or("the local zone");
    match time.offset() {
        AmbiguousOffset::Gap { .. } => Err(format!("daylight saving skips that time in {name}")),
        AmbiguousOffset::Fold { before, after, .. } => Err(format!(
            "daylight saving repeats that time in {name}, so add the offset, {before} or {after}"
        )),
        AmbiguousOffset::Unambiguous { .. } => time.unambiguous().map_err(too_late),
    }
}

/// The date and time in `pieces`, and their zone, which is `default` if they name none.
fn iso_8601(pieces: &Pieces, default: &TimeZone) -> Result<(DateTime, TimeZone), String> {
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let zone = match pieces.to_numeric_offset() {
        Some(offset) => TimeZone::fixed(offset),
        None => pieces.to_time_zone().map_err(cause)?.unwrap_or_else(|| default.clone()),
    };
    Ok((local, zone))
}

fn too_late(_: jiff::Error) -> String {
    format!("it is later than {:.0}, where the calendar ends", Timestamp::MAX)
}

fn cause(error: impl ToString) -> String {
    error.to_string()
}
