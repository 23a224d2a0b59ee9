//! Users' text and times, made fit for a terminal.

use duely_syntax::format_duration;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::time::{Duration, SystemTime};

/// Whether a terminal would obey `c` instead of showing it.
pub(crate) fn is_command(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with each character that a terminal would obey spelled out.
pub(crate) fn escape(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_command(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// `in 1h30m` or `5s ago`.
pub(crate) fn relative(time: SystemTime, now: SystemTime) -> String {
    let distance = time.duration_since(now).unwrap_or_else(|past| past.duration());
    let step = match distance.as_secs() {
        0..3600 => 1,
        3600..86_400 => 60,
        _ => 3600,
    };
    let rounded = (distance.as_secs_f64() / step as f64).round() as u64 * step;
    let length = format_duration(Duration::from_secs(rounded));
    match rounded {
        0 => "now".into(),
        _ if time > now => format!("in {length}"),
        _ => format!("{length} ago"),
    }
}

/// `2027-01-02 15:04:05.000 +08:00 (in 1h30m)`.
pub(crate) fn moment(time: SystemTime, zone: &TimeZone) -> String {
    let local = Timestamp::try_from(time).unwrap_or(Timestamp::MAX).to_zoned_datetime(zone.clone());
    format!("{} ({})", local.strftime("%F %T%.3f %:z"), relative(time, SystemTime::now()))
}

/// A payload as text, with `\xff` for each byte that is not.
pub(crate) fn payload(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii())).collect()
}

/// `1 job` or `2 jobs`.
pub(crate) fn jobs(count: u64) -> String {
    format!("{count} job{}", if count == 1 { "" } else { "s" })
}

/// The word that a value has in JSON.
pub(crate) fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}
