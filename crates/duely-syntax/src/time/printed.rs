//! Times as Go, Ruby, Python, Java, JavaScript, HTTP and spreadsheets print them.
//!
//! Each is a date, then a time of day, then some of: AM or PM, the year, an offset and a zone.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};

use crate::zone::{parse_zone, read_offset};

pub(super) const UNKNOWN_FORM: &str =
    "it is neither a year-month-day date, with or without a time, nor a Unix time";
pub(super) const NO_SUCH_TIME: &str = "there is no such date or time of day";

/// These have no commas, and have the year even if it was printed after the time of day.
const DATES: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%a %d %b %Y",
    "%a %b %d %Y",
    "%d %b %Y",
    "%b %d %Y",
    "%A %d %B %Y",
    "%A %B %d %Y",
    "%d %B %Y",
    "%B %d %Y",
    "%A %d-%b-%y",
    "%a %d-%b-%Y",
];

/// JavaScript and Java print a date in one of these, by the locale. Each is read only if the text
/// can be no other date.
const LOCAL_DATES: [&str; 4] = ["%m/%d/%Y", "%d/%m/%Y", "%m.%d.%Y", "%d.%m.%Y"];

const TIMES_OF_DAY: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];

/// The abbreviations that have one meaning, by their hours east of UTC. `CST`, `CDT`, `PST`, `BST`
/// and `IST` each have several.
const ABBREVIATIONS: [(i8, &[&str]); 14] = [
    (-7, &["MST", "PDT"]),
    (-6, &["MDT"]),
    (-5, &["EST"]),
    (-4, &["EDT"]),
    (0, &["UTC", "UT", "GMT", "WET"]),
    (1, &["CET", "WEST"]),
    (2, &["CEST", "EET"]),
    (3, &["EEST", "MSK"]),
    (8, &["HKT", "SGT"]),
    (9, &["JST", "KST"]),
    (10, &["AEST"]),
    (11, &["AEDT"]),
    (12, &["NZST"]),
    (13, &["NZDT"]),
];

/// The date and time that `text` shows, and their zone, which is `default` if it names none.
pub(super) fn read(text: &str, default: &TimeZone) -> Result<(DateTime, TimeZone), String> {
    let words = Words::sort(text);
    let local = read_date(&words.date.join(" "))?.to_datetime(read_time(&words.time_of_day)?);
    let is_asctime = words.year_is_last && words.zone.is_empty();
    if is_asctime && default.to_timestamp(local).ok() != TimeZone::UTC.to_timestamp(local).ok() {
        return Err("this form is GMT in HTTP and local time elsewhere, so add the offset".into());
    }
    Ok((local, read_zone(&words.zone, local, default)?))
}

/// The words of a time, by what they say.
#[derive(Default)]
struct Words<'a> {
    date: Vec<&'a str>,
    /// With its AM or PM.
    time_of_day: String,
    zone: Vec<&'a str>,
    year_is_last: bool,
}

impl<'a> Words<'a> {
    fn sort(text: &'a str) -> Self {
        let text = without_remark(text);
        let split = |part: &'a str| {
            let is_gap = |c: char| c.is_whitespace() || matches!(c, ',' | '[' | ']' | '(' | ')');
            part.split(is_gap).filter(|word| !matches!(*word, "" | "at"))
        };
        let Some(colon) = text.find(':') else {
            let date = split(text).collect();
            return Self { date, time_of_day: "0:00".into(), ..Self::default() };
        };
        let before = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
        let rest = &text[before.len()..];
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ":.,".contains(c));
        let mut words = Self {
            date: split(before.strip_suffix('T').unwrap_or(before)).collect(),
            time_of_day: rest[..rest.len() - after.len()].replace(',', "."),
            ..Self::default()
        };
        for word in split(after) {
            let letters = word.replace('.', "").to_ascii_uppercase();
            if letters == "AM" || letters == "PM" {
                words.time_of_day += &letters;
            } else if word.bytes().all(|byte| byte.is_ascii_digit()) {
                words.date.push(word);
                words.year_is_last = true;
            } else {
                words.zone.push(word);
            }
        }
        words
    }
}

/// Leaves out what follows an offset and adds nothing to it: Go's monotonic clock, or the zone's
/// full name that JavaScript puts in brackets. With no offset before them, brackets give the zone.
fn without_remark(text: &str) -> &str {
    let text = text.split_once(" m=").map_or(text, |(time, _)| time);
    let Some((time, _)) = text.split_once(" (") else { return text };
    let last_word = time.rsplit(' ').next().unwrap_or_default();
    let gives_offset = read_offset(last_word).or(fixed_abbreviation(last_word)).is_some();
    if gives_offset { time } else { text }
}

fn read_date(text: &str) -> Result<Date, &'static str> {
    // `%Y` would also take the `01` of `01/02/27`.
    let has_full_year = |date: &BrokenDownTime| date.year().is_some_and(|year| year >= 1000);
    let mut readings = DATES.iter().filter_map(|form| BrokenDownTime::parse(form, text).ok());
    if let Some(date) = readings.find(has_full_year) {
        return date.to_date().map_err(|_| match date.weekday() {
            Some(_) => "there is no such date, or it falls on another weekday",
            None => NO_SUCH_TIME,
        });
    }
    let mut dates: Vec<_> = LOCAL_DATES
        .iter()
        .filter_map(|form| BrokenDownTime::parse(form, text).ok().filter(has_full_year))
        .filter_map(|date| date.to_date().ok())
        .collect();
    dates.dedup();
    if let [date] = dates[..] {
        return Ok(date);
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    if matches!(digits, 1 | 2) && text[digits..].starts_with(['/', '.', '-']) {
        return Err("the day and the month could be either way round, so put the year first");
    }
    Err(UNKNOWN_FORM)
}

fn read_time(text: &str) -> Result<Time, &'static str> {
    TIMES_OF_DAY.iter().find_map(|form| Time::strptime(form, text).ok()).ok_or(NO_SUCH_TIME)
}

fn read_zone(words: &[&str], local: DateTime, default: &TimeZone) -> Result<TimeZone, String> {
    match *words {
        [] => Ok(default.clone()),
        [name] if name.contains('/') => {
            parse_zone(name).map_err(|_| format!("no zone has the name {name}"))
        }
        [word] => match read_offset(word).or_else(|| abbreviation(word, local, default)) {
            Some(offset) => Ok(TimeZone::fixed(offset)),
            None => Err(format!("{word} does not name one offset, so give one, or the zone")),
        },
        // Go and Rails print a name beside the offset, and the name may be the offset again.
        [first, second] => match (read_offset(first), read_offset(second)) {
            (Some(first), Some(second)) if first != second => Err("it has two offsets".into()),
            (Some(offset), Some(_)) => Ok(TimeZone::fixed(offset)),
            (Some(offset), None) if is_zone_name(second) => Ok(TimeZone::fixed(offset)),
            (None, Some(offset)) if is_zone_name(first) => Ok(TimeZone::fixed(offset)),
            _ => Err(UNKNOWN_FORM.into()),
        },
        _ => Err(UNKNOWN_FORM.into()),
    }
}

/// Whether a word beside an offset can be ignored. Any other, such as `下午`, may change the time.
fn is_zone_name(word: &str) -> bool {
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let is_abbreviation = capitals >= 3 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_abbreviation || parse_zone(word).is_ok()
}

/// The offset that `word` stands for anywhere.
fn fixed_abbreviation(word: &str) -> Option<Offset> {
    let word = word.to_ascii_uppercase();
    let (hours, _) = ABBREVIATIONS.iter().find(|(_, names)| names.contains(&&*word))?;
    Some(Offset::constant(*hours))
}

/// The offset that `word` stands for: anywhere, or else in `zone` at the time `local`.
fn abbreviation(word: &str, local: DateTime, zone: &TimeZone) -> Option<Offset> {
    if let Some(offset) = fixed_abbreviation(word) {
        return Some(offset);
    }
    let word = word.to_ascii_uppercase();
    let time = zone.to_ambiguous_timestamp(local);
    let passes = [time.earlier().ok()?, time.later().ok()?];
    let mut passes = passes.into_iter().map(|pass| zone.to_offset_info(pass));
    passes.find(|pass| pass.abbreviation() == word).map(|pass| pass.offset())
}
