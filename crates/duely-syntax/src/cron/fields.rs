//! The fields of a line, and the respelling of what croner lacks or reads in another way.

use std::num::NonZeroUsize;

const WEEKDAY_NAMES: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const MONTH_NAMES: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

const SIXTY: Cycle = Cycle { first: 0, last: 59, length: 60, names: &[] };
const HOURS: Cycle = Cycle { first: 0, last: 23, length: 24, names: &[] };
const DAYS: Cycle = Cycle { first: 1, last: 31, length: 31, names: &[] };
const MONTHS: Cycle = Cycle { first: 1, last: 12, length: 12, names: &MONTH_NAMES };
/// Sunday is both 0 and 7.
const WEEKDAYS: Cycle = Cycle { first: 0, last: 7, length: 7, names: &WEEKDAY_NAMES };

/// Whose rules a line follows, as far as its shape tells.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// Five fields.
    Unix,
    /// Six fields.
    Spring,
    /// Seven fields.
    Quartz,
    /// Five or six fields after a zone.
    Go,
}

/// The fields of a line, in upper case.
pub(super) struct Fields {
    dialect: Dialect,
    seconds: String,
    minutes: String,
    hours: String,
    days: String,
    months: String,
    weekdays: String,
    years: String,
}

impl Fields {
    pub(super) fn split(line: &str, names_zone: bool) -> Result<Self, String> {
        let line = line.to_uppercase();
        let words: Vec<_> = line.split_whitespace().collect();
        let dialect = match words.len() {
            5 | 6 if names_zone => Dialect::Go,
            5 => Dialect::Unix,
            6 => Dialect::Spring,
            7 => Dialect::Quartz,
            count => {
                return Err(format!("it needs 5 or 6 fields, or 7 with a year, and has {count}"));
            }
        };
        let (seconds, rest) =
            if words.len() == 5 { ("0", &words[..]) } else { (words[0], &words[1..]) };
        Ok(Self {
            dialect,
            seconds: seconds.into(),
            minutes: rest[0].into(),
            hours: rest[1].into(),
            days: rest[2].into(),
            months: rest[3].into(),
            weekdays: rest[4].into(),
            years: rest.get(5).copied().unwrap_or("*").into(),
        })
    }

    /// Whether a date must match both day fields, where both are given, or only one.
    pub(super) fn needs_both_days(&self) -> bool {
        match self.dialect {
            // In Unix cron a day field that starts with `*`, as `*/2` does, narrows the other one.
            Dialect::Unix => self.days.starts_with('*') || self.weekdays.starts_with('*'),
            Dialect::Spring | Dialect::Quartz => true,
            Dialect::Go => false,
        }
    }

    pub(super) fn counts_back_from_last_day(&self) -> bool {
        self.days.contains("L-")
    }

    /// Refuses weekdays that depend on which day is number 1, in a line that may be Quartz's.
    pub(super) fn check_weekdays(&self) -> Result<(), String> {
        if self.days != "?" && self.dialect != Dialect::Quartz {
            return Ok(());
        }
        for entry in self.weekdays.split(',') {
            let days = entry.split(['#', '/']).next().unwrap_or_default();
            if let Some(number) = days.chars().find_map(|c| c.to_digit(10)) {
                let to_quartz = match number {
                    1..=7 => WEEKDAY_NAMES[number as usize - 1],
                    _ => "no day",
                };
                let to_spring = WEEKDAY_NAMES[number as usize % 7];
                return Err(format!(
                    "weekday {number} is {to_quartz} to Quartz and XXL-JOB but {to_spring} to \
                     Spring, so give the day's name"
                ));
            }
            if entry.contains('/') && !days.contains('-') {
                return Err("Quartz steps through a week from Sunday, and Spring from Monday, so \
                            give each day's name"
                    .into());
            }
        }
        Ok(())
    }

    /// The line as croner reads it. A day such as `L-3` becomes the days that it is in months of
    /// these lengths.
    pub(super) fn for_croner(&self, month_lengths: &[i8]) -> Result<String, String> {
        let days = self.days.split(',').map(|entry| counted_back(entry, month_lengths));
        let days = days.collect::<Result<Vec<_>, _>>()?.join(",");
        let fields = [
            SIXTY.without_wrapping(&self.seconds),
            SIXTY.without_wrapping(&self.minutes),
            HOURS.without_wrapping(&self.hours),
            DAYS.without_wrapping(&days),
            MONTHS.without_wrapping(&self.months),
            WEEKDAYS.without_wrapping(&self.weekdays_for_croner()),
            self.years.clone(),
        ];
        Ok(fields.join(" "))
    }

    fn weekdays_for_croner(&self) -> String {
        match self.dialect {
            // To Quartz, `L` alone is the last day of its week.
            Dialect::Spring | Dialect::Quartz if self.weekdays == "L" => "SAT".into(),
            Dialect::Spring => map_entries(&self.weekdays, spring_step),
            _ => self.weekdays.clone(),
        }
    }
}

fn map_entries(field: &str, respell: impl Fn(&str) -> String) -> String {
    field.split(',').map(respell).collect::<Vec<_>>().join(",")
}

/// Spring's week runs from Monday to Sunday, which shows in where a step starts and ends.
fn spring_step(entry: &str) -> String {
    match entry.split_once('/') {
        Some(("*", step)) => format!("1-7/{step}"),
        Some((first, step)) if !first.contains('-') => format!("{first}-7/{step}"),
        _ => entry.to_owned(),
    }
}

/// Respells `L-3`, or `L-3W` for the weekday nearest to it, as one day for each length of month.
fn counted_back(entry: &str, month_lengths: &[i8]) -> Result<String, String> {
    let Some(rest) = entry.strip_prefix("L-") else { return Ok(entry.into()) };
    let count = rest.strip_suffix('W').unwrap_or(rest);
    let suffix = &rest[count.len()..];
    let Ok(count @ 0..=30) = count.parse::<i8>() else {
        return Err("`L-` counts back from 0 to 30 days".into());
    };
    let day_in = |&length: &i8| {
        // A month that is too short to count back so far has no 31st either.
        let day = if count < length { length - count } else { 31 };
        format!("{day}{suffix}")
    };
    Ok(month_lengths.iter().map(day_in).collect::<Vec<_>>().join(","))
}

/// The values of a field, which start again after the last.
struct Cycle {
    first: usize,
    last: usize,
    length: usize,
    names: &'static [&'static str],
}

impl Cycle {
    /// Respells each range that runs past the end, such as the hours `22-2`, as a list.
    fn without_wrapping(&self, field: &str) -> String {
        map_entries(field, |entry| self.list_if_wrapping(entry).unwrap_or_else(|| entry.into()))
    }

    /// `None` for any other entry, which is croner's to read or refuse.
    fn list_if_wrapping(&self, entry: &str) -> Option<String> {
        let (range, step) = entry.split_once('/').unwrap_or((entry, "1"));
        let step: NonZeroUsize = step.parse().ok()?;
        let (start, end) = range.split_once('-')?;
        let start = self.value(start)?;
        let end = self.value(end)?;
        if start <= end {
            return None;
        }
        // Each value keeps the step, since a step decides what a line does when clocks change.
        let values = (start..=end + self.length).step_by(step.get()).map(|value| {
            let value = self.first + (value - self.first) % self.length;
            format!("{value}-{value}/{step}")
        });
        Some(values.collect::<Vec<_>>().join(","))
    }

    fn value(&self, text: &str) -> Option<usize> {
        match self.names.iter().position(|name| *name == text) {
            Some(index) => Some(self.first + index),
            None => text.parse().ok().filter(|value| (self.first..=self.last).contains(value)),
        }
    }
}
