//! Time zones, by name or by offset.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

use crate::Error;

static BUNDLED: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// Reads a time zone: an IANA name such as `Asia/Shanghai`, `UTC`, or an offset such as `+08:00`.
///
/// `GMT+8` and `UTC+8` are eight hours east, as in Java, although POSIX would read them as west.
pub fn parse_zone(text: &str) -> Result<TimeZone, Error> {
    let name = text.trim();
    read_offset(name).map(TimeZone::fixed).or_else(|| by_name(name)).ok_or_else(|| {
        let example = "`Asia/Shanghai`, `America/New_York`, `UTC` or `+08:00`";
        Error::new("time zone", text, "no zone has that name", example)
    })
}

/// Reads `Z`, `+08:00`, `+0800` or `+8`, the last three with or without `GMT`, `UTC` or `UT`.
pub(crate) fn read_offset(text: &str) -> Option<Offset> {
    if text == "Z" {
        return Some(Offset::UTC);
    }
    let (prefix, signed) = text.split_at(text.find(['+', '-'])?);
    if !["", "GMT", "UTC", "UT"].iter().any(|known| known.eq_ignore_ascii_case(prefix)) {
        return None;
    }
    let (sign, number) = signed.split_at(1);
    // jiff wants two digits for the hours.
    let digits = number.bytes().take_while(u8::is_ascii_digit).count();
    let padding = if digits % 2 == 1 { "0" } else { "" };
    let zone = DateTimeParser::new().parse_time_zone(format!("{sign}{padding}{number}")).ok()?;
    zone.to_fixed_offset().ok()
}

fn by_name(name: &str) -> Option<TimeZone> {
    // A file that is mounted on `/etc/localtime` in a container hides the one that this links to,
    // most often `Etc/UTC`. A zone whose offset never changes needs no newer rules than our own.
    let never_changes = |zone: &TimeZone| zone.following(Timestamp::MIN).next().is_none();
    let bundled = BUNDLED.get(name).ok().filter(never_changes);
    bundled.or_else(|| TimeZone::get(name).ok()).filter(|zone| !zone.is_unknown())
}
