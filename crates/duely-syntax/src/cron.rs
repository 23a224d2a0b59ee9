use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Error, parse_zone};

/// A cron line in a time zone.
///
/// Five fields are Unix cron: where both day fields are given, either may match. Six fields are
/// Spring's, with seconds first: both day fields must match. In each, 0 and 7 are Sunday.
///
/// When clocks change, a fixed time of day still fires once: at the end of a skipped hour, and in
/// the first pass of a repeated one. A line with `*` or a step in its time follows the clock.
#[derive(Clone, Debug)]
pub struct Cron {
    line: croner::Cron,
    zone: TimeZone,
}

impl Cron {
    /// Reads `line` in the zone named `zone`. A line that can never fire is refused.
    pub fn new(line: &str, zone: &str) -> Result<Self, Error> {
        let example = "`30 9 * * MON-FRI`, with seconds first `0 30 9 * * ?`, or `@daily`";
        let refuse = |cause: String| Error::new("cron line", line, cause, example);
        let cron = Self { line: read(line).map_err(refuse)?, zone: parse_zone(zone)? };
        // The calendar repeats, so any start will do; a fixed one keeps builds reproducible.
        match cron.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(cron),
            None => Err(refuse("no date matches it, so it would never fire".into())),
        }
    }

    /// The first tick later than `time`, or `None` past the end of the calendar.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = time.to_zoned_datetime(self.zone.clone());
        Some(self.line.find_next_occurrence(&start, false).ok()?.timestamp())
    }
}

fn read(line: &str) -> Result<croner::Cron, String> {
    let mut fields: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
    match &mut fields[..] {
        [nickname] if nickname.starts_with('@') => {}
        [_, _, _, _, _] => {}
        [_, _, _, _, _, weekdays] => *weekdays = spring_weekdays(weekdays),
        other => return Err(format!("it needs 5 or 6 fields, and has {}", other.len())),
    }
    if fields.iter().rev().nth(2).is_some_and(|days| days.contains("L-")) {
        return Err("days counted back from `L` are not supported".into());
    }
    // In Unix cron a day field that starts with `*`, as `*/2` does, narrows the other one.
    let both_days = fields.len() != 5 || fields[2].starts_with('*') || fields[4].starts_with('*');
    let parser = CronParser::builder()
        .dom_and_dow(both_days)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(&fields.join(" ")).map_err(|error| error.to_string())
}

/// Spring's week runs from Monday to Sunday, which shows in where a step starts and ends.
fn spring_weekdays(field: &str) -> String {
    let entry = |entry: &str| match entry.split_once('/') {
        Some(("*", step)) => format!("1-7/{step}"),
        Some((first, step)) if !first.contains('-') => format!("{first}-7/{step}"),
        _ => entry.to_owned(),
    };
    field.split(',').map(entry).collect::<Vec<_>>().join(",")
}
