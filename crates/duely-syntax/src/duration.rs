use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::Error;

const DAY: u64 = 86_400;
const LONGEST: Duration = Duration::from_secs(8000 * 36_525 * DAY / 100);

/// Reads a duration such as `500ms`, `90s`, `1h30m`, `2d`, `1w`, `0`, or ISO 8601's `PT30M`. A day
/// is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    read(text)
        .map_err(|cause| Error::new("duration", text, cause, "`500ms`, `90s`, `1h30m` or `2d`"))
}

/// Reads a duration, alone or inside a rate or a backoff. The error is the bare cause.
pub(crate) fn read(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    match text {
        "" => return Err("the duration is missing".into()),
        "0" => return Ok(Duration::ZERO),
        _ if text.bytes().all(|b| b.is_ascii_digit() || b == b'.') => {
            return Err("a number needs a unit (ms, s, m, h, d or w)".into());
        }
        _ => {}
    }
    let too_long = || "a duration is at most 8000 years".to_owned();
    let span = text.parse::<Span>().map_err(|error| match error.is_range() {
        true => too_long(),
        false => "a duration is whole numbers with units, largest first (w, d, h, m, s, ms)".into(),
    })?;
    if span.is_negative() {
        return Err("a duration cannot be negative".into());
    }
    if span.get_years() != 0 || span.get_months() != 0 {
        return Err("months and years vary in length, so count in days".into());
    }
    let exact = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| too_long())?;
    Some(exact.unsigned_abs()).filter(|exact| *exact <= LONGEST).ok_or_else(too_long)
}

/// Writes a duration in the compact form that [`parse_duration`] reads back: `1h30m`, `2d`, `0s`.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let nanos = u64::from(duration.subsec_nanos());
    let parts = [
        (seconds / DAY, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
        (nanos / 1_000_000, "ms"),
        (nanos / 1000 % 1000, "us"),
        (nanos % 1000, "ns"),
    ];
    let shown = |(count, unit): &(u64, &str)| *count > 0 || (*unit == "s" && duration.is_zero());
    parts.into_iter().filter(shown).map(|(count, unit)| format!("{count}{unit}")).collect()
}
