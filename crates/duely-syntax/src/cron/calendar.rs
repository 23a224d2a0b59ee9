//! Finds the ticks of a line with croner.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::ZonedDateTime;

use super::fields::Fields;

const MONTH_LENGTHS: [i8; 4] = [28, 29, 30, 31];

/// The dates and times of day at which a line fires.
#[derive(Clone, Debug)]
pub(super) struct Calendar {
    /// Matches every tick. With a day such as `L-3`, which croner cannot read, it matches each day
    /// that this is in a month of some length: the 25th to the 28th.
    candidates: croner::Cron,
    /// With such a day, the exact line for each length of month.
    by_month_length: Vec<(i8, croner::Cron)>,
}

impl Calendar {
    /// Reads a line such as `@daily`.
    pub(super) fn of_nickname(nickname: &str) -> Result<Self, String> {
        Ok(Self { candidates: parse(nickname, true)?, by_month_length: Vec::new() })
    }

    pub(super) fn of_fields(fields: &Fields) -> Result<Self, String> {
        let read = |lengths: &[i8]| parse(&fields.for_croner(lengths)?, fields.needs_both_days());
        let mut by_month_length = Vec::new();
        if fields.counts_back_from_last_day() {
            for length in MONTH_LENGTHS {
                by_month_length.push((length, read(&[length])?));
            }
        }
        Ok(Self { candidates: read(&MONTH_LENGTHS)?, by_month_length })
    }

    pub(super) fn next_after(&self, mut time: ZonedDateTime) -> Option<ZonedDateTime> {
        loop {
            let candidate = self.candidates.find_next_occurrence(&time, false).ok()?;
            if self.fires_on_day_of(&candidate) {
                return Some(candidate);
            }
            time = candidate.end_of_day().ok()?;
        }
    }

    fn fires_on_day_of(&self, candidate: &ZonedDateTime) -> bool {
        let exact = self.by_month_length.iter().find(|it| it.0 == candidate.days_in_month());
        let Some((_, line)) = exact else { return true };
        let month = candidate.month().unsigned_abs().into();
        let day = candidate.day().unsigned_abs().into();
        let weekday = candidate.weekday().to_sunday_zero_offset().unsigned_abs().into();
        let weekday = croner::Weekday::from_days_from_sunday(weekday);
        line.pattern.day_match(candidate.year().into(), month, day, weekday).unwrap_or(false)
    }
}

fn parse(line: &str, needs_both_days: bool) -> Result<croner::Cron, String> {
    let parser = CronParser::builder()
        .dom_and_dow(needs_both_days)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(line).map_err(|error| error.to_string())
}
