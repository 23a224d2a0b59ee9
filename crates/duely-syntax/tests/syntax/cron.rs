use duely_syntax::Cron;

use crate::refused;

/// Asserts the next ticks after `from`, all written as UTC without the year 2027.
#[track_caller]
fn fires(line: &str, zone: &str, from: &str, expected: &[&str]) {
    let cron = Cron::new(line, zone).unwrap();
    let time = |text: &str| format!("2027-{text}Z").parse().unwrap();
    let ticks = std::iter::successors(Some(time(from)), |last| cron.next_after(*last));
    let ticks: Vec<_> = ticks.skip(1).take(expected.len()).collect();
    assert_eq!(ticks, expected.iter().map(|text| time(text)).collect::<Vec<_>>(), "{line}");
}

#[test]
fn each_form_of_line_fires_when_it_says() {
    // 2 January 2027 is a Saturday.
    for (line, expected) in [
        ("30 9 * * mon-fri", ["01-04 09:30", "01-05 09:30"]),
        ("0/20 * * * * ?", ["01-02 12:00:20", "01-02 12:00:40"]),
        ("@daily", ["01-03 00:00", "01-04 00:00"]),
        ("0 0 0 L * ?", ["01-31 00:00", "02-28 00:00"]),
        ("0 0 0 LW * ?", ["01-29 00:00", "02-26 00:00"]),
        ("0 0 0 ? * FRI#2", ["01-08 00:00", "02-12 00:00"]),
        ("0 0 0 ? * 5L", ["01-29 00:00", "02-26 00:00"]),
        ("0 0 0 1 MAR,JUN *", ["03-01 00:00", "06-01 00:00"]),
        ("0 0 0 * * 0", ["01-03 00:00", "01-10 00:00"]),
        ("0 0 0 * * 7", ["01-03 00:00", "01-10 00:00"]),
        ("0 0 0 * * 1", ["01-04 00:00", "01-11 00:00"]),
        ("0 0 0 * * */2", ["01-03 00:00", "01-04 00:00"]),
        ("0 0 * * */2", ["01-03 00:00", "01-05 00:00"]),
    ] {
        fires(line, "UTC", "01-02 12:00:00.5", &expected);
    }
}

#[test]
fn unix_matches_either_day_field_and_spring_both() {
    fires("0 0 13 * FRI", "UTC", "01-02 00:00", &["01-08 00:00", "01-13 00:00"]);
    fires("0 0 */2 * FRI", "UTC", "01-02 00:00", &["01-15 00:00", "01-29 00:00"]);
    fires("0 0 0 13 * FRI", "UTC", "01-02 00:00", &["08-13 00:00"]);
}

const NEW_YORK: &str = "America/New_York";

#[test]
fn a_daily_line_fires_once_on_the_day_that_clocks_go_forward() {
    fires("30 1 * * *", NEW_YORK, "03-14 00:00", &["03-14 06:30", "03-15 05:30"]);
    fires("30 2 * * *", NEW_YORK, "03-14 00:00", &["03-14 07:00", "03-15 06:30"]);
    fires("30 2,14 * * *", NEW_YORK, "03-14 00:00", &["03-14 07:00", "03-14 18:30"]);
    fires("0 6 * * *", NEW_YORK, "03-13 00:00", &["03-13 11:00", "03-14 10:00"]);
}

#[test]
fn a_daily_line_fires_once_on_the_day_that_clocks_go_back() {
    fires("30 1 * * *", NEW_YORK, "11-07 00:00", &["11-07 05:30", "11-08 06:30"]);
    fires("30 2 * * *", NEW_YORK, "11-07 00:00", &["11-07 07:30", "11-08 07:30"]);
    fires("0 6 * * *", NEW_YORK, "11-06 00:00", &["11-06 10:00", "11-07 11:00"]);
    // A process that starts in the repeated hour does not fire again.
    fires("30 1 * * *", NEW_YORK, "11-07 06:10", &["11-08 06:30"]);
}

#[test]
fn a_half_hourly_line_has_no_gap_at_either_change() {
    for line in ["*/30 * * * *", "0,30 * * * *", "0 0/30 * * * ?"] {
        fires(line, NEW_YORK, "03-14 06:00", &["03-14 06:30", "03-14 07:00", "03-14 07:30"]);
        let autumn = ["11-07 05:30", "11-07 06:00", "11-07 06:30", "11-07 07:00"];
        fires(line, NEW_YORK, "11-07 05:00", &autumn);
    }
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (line, cause) in [
        ("* * * *", "5 or 6 fields, and has 4"),
        ("0 0 0 * * ? 2027", "and has 7"),
        ("0 0 30 2 *", "never fire"),
        ("61 * * * *", "61"),
        ("0 0 0 L-3 * *", "counted back"),
        ("@reboot", "not supported"),
    ] {
        refused(Cron::new(line, "UTC"), cause);
    }
    refused(Cron::new("@daily", "Beijing"), "invalid time zone `Beijing`");
}
