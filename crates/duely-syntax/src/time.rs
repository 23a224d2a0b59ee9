use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, TimeZone};
use std::time::SystemTime;

use crate::Error;

/// Reads a time: RFC 3339, `2027-01-02 15:04:05` in `zone`, or Unix seconds or milliseconds.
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
    let dashed = with_dashes(text);
    let pieces = Pieces::parse(dashed.as_deref().unwrap_or(text)).map_err(|error| {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        if matches!(digits, 1 | 2) && text[digits..].starts_with(['/', '.', '-']) {
            "the day and the month could be either way round, so put the year first"
        } else if error.is_range() {
            "there is no such date or time of day"
        } else {
            "it is neither a year-month-day date, with or without a time, nor a Unix time"
        }
    })?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    if let Some(offset) = pieces.to_numeric_offset() {
        return offset.to_timestamp(local).map_err(too_late);
    }
    let named = pieces.to_time_zone().map_err(cause)?;
    let zone = named.as_ref().unwrap_or(zone);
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

/// Respells `2027/1/2 9:04`, as spreadsheets write a time whose year comes first.
fn with_dashes(text: &str) -> Option<String> {
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let date = Date::strptime("%Y/%m/%d", date).ok().filter(|_| date.find('/') == Some(4))?;
    let zero = if time.find(':') == Some(1) { "0" } else { "" };
    Some(format!("{date} {zero}{time}"))
}

fn too_late(_: jiff::Error) -> String {
    format!("it is later than {:.0}, where the calendar ends", Timestamp::MAX)
}

fn cause(error: impl ToString) -> String {
    error.to_string()
}

/// Reads a time zone: an IANA name such as `Asia/Shanghai`, `UTC`, or an offset such as `+08:00`.
pub fn parse_zone(text: &str) -> Result<TimeZone, Error> {
    let name = text.trim();
    // POSIX strings stay out: in them `GMT+8` means eight hours west.
    let zone = match name.starts_with(['+', '-']) {
        true => DateTimeParser::new().parse_time_zone(name),
        false => TimeZone::get(name),
    };
    zone.ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let example = "`Asia/Shanghai`, `America/New_York`, `UTC` or `+08:00`";
        Error::new("time zone", text, "no zone has that name", example)
    })
}
