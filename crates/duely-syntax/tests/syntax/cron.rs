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
        ("0 0/5 * * * ? *", ["01-02 12:05", "01-02 12:10"]),
        ("0 0 9 ? * L 2026-2027", ["01-09 09:00", "01-16 09:00"]),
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

#[test]
fn go_matches_either_day_field_in_the_zone_of_its_line() {
    fires(
        "CRON_TZ=Asia/Shanghai 0 9 * * *",
        NEW_YORK,
        "01-02 00:00",
        &["01-02 01:00", "01-03 01:00"],
    );
    fires("TZ=Asia/Tokyo @daily", "UTC", "01-02 00:00", &["01-02 15:00"]);
    fires("CRON_TZ=UTC 0 0 0 13 * FRI", "UTC", "01-02 00:00", &["01-08 00:00", "01-13 00:00"]);
    fires("CRON_TZ=UTC 0 0 0 * * */2", "UTC", "01-02 00:00", &["01-03 00:00", "01-05 00:00"]);
    fires("@every 1h30m", "UTC", "01-02 00:10", &["01-02 01:40", "01-02 03:10"]);
}

#[test]
fn a_range_may_run_past_the_end_of_its_field() {
    for (line, expected) in [
        ("0 0 23-1 * * ?", ["01-02 23:00", "01-03 00:00", "01-03 01:00", "01-03 23:00"]),
        ("0 21-4/3 * * *", ["01-02 21:00", "01-03 00:00", "01-03 03:00", "01-03 21:00"]),
        ("0 59-0,30 13 * * ?", ["01-02 13:00", "01-02 13:30", "01-02 13:59", "01-03 13:00"]),
        ("0 0 0 30-1 * ?", ["01-30 00:00", "01-31 00:00", "02-01 00:00", "03-01 00:00"]),
        ("0 0 0 9 dec-mar ?", ["01-09 00:00", "02-09 00:00", "03-09 00:00", "12-09 00:00"]),
        ("0 0 0 ? * SAT-MON", ["01-03 00:00", "01-04 00:00", "01-09 00:00", "01-10 00:00"]),
        ("0 0 * * 7-1", ["01-03 00:00", "01-04 00:00", "01-10 00:00", "01-11 00:00"]),
    ] {
        fires(line, "UTC", "01-02 12:00", &expected);
    }
}

#[test]
fn days_are_counted_back_from_the_last_of_each_month() {
    for (line, expected) in [
        ("0 0 0 L-3 * *", ["01-28 00:00", "02-25 00:00", "03-28 00:00", "04-27 00:00"]),
        ("0 0 0 L-30 * ?", ["03-01 00:00", "05-01 00:00", "07-01 00:00", "08-01 00:00"]),
        ("0 0 0 L-1W * ?", ["01-29 00:00", "02-26 00:00", "03-30 00:00", "04-29 00:00"]),
        ("0 0 0 15,L-1 * ?", ["01-15 00:00", "01-30 00:00", "02-15 00:00", "02-27 00:00"]),
        ("0 0 0,9 L-3 * ?", ["01-28 00:00", "01-28 09:00", "02-25 00:00", "02-25 09:00"]),
    ] {
        fires(line, "UTC", "01-02 12:00", &expected);
    }
    let leap = Cron::new("0 0 0 L-3 FEB ? 2028", "UTC").unwrap();
    let tick = leap.next_after(jiff::Timestamp::UNIX_EPOCH).unwrap();
    assert_eq!(tick.to_string(), "2028-02-26T00:00:00Z");
    assert_eq!(leap.next_after(tick), None);
}

#[test]
fn a_numbered_weekday_that_may_be_quartzs_is_refused_but_a_stored_one_keeps_its_days() {
    for (line, cause) in [
        ("0 15 10 ? * 6L", "6 is FRI to Quartz and XXL-JOB but SAT to Spring"),
        ("0 15 10 ? * 2-6", "2 is MON to Quartz"),
        ("0 15 10 ? * MON,6#3", "6 is FRI"),
        ("0 15 10 * * 1 *", "1 is SUN"),
        ("0 15 10 ? * */2", "each day's name"),
    ] {
        refused(Cron::check(line, "UTC"), cause);
    }
    for line in ["0 15 10 ? * FRI#3", "0 15 10 ? * MON-FRI/2", "0 15 10 * * 6L", "15 10 * * 6"] {
        assert_eq!(Cron::check(line, "UTC"), Ok(()));
    }
    fires("0 15 10 ? * 6L", "UTC", "01-02 12:00", &["01-30 10:15", "02-27 10:15"]);
    fires("0 15 10 ? * */2", "UTC", "01-02 12:00", &["01-03 10:15", "01-04 10:15"]);
    fires("0 15 10 ? * FRIL", "UTC", "01-02 12:00", &["01-29 10:15", "02-26 10:15"]);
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
        ("* * * *", "5 or 6 fields, or 7 with a year, and has 4"),
        ("0 0 0 * * ? 2027 1", "and has 8"),
        ("0 0 30 2 *", "never fire"),
        ("61 * * * *", "61"),
        ("0 0 0 L-31 * *", "0 to 30 days"),
        ("0 0 0 L-29 FEB ?", "never fire"),
        ("0 0 24-2 * * ?", "out of bounds"),
        ("0 0 22-2/0 * * ?", "zero"),
        ("@every", "missing"),
        ("@every 0s", "at least 1ms"),
        ("CRON_TZ=Beijing 0 9 * * *", "invalid time zone `Beijing`"),
        ("CRON_TZ=UTC", "and has 0"),
        ("@reboot", "not supported"),
    ] {
        refused(Cron::new(line, "UTC"), cause);
        refused(Cron::check(line, "UTC"), cause);
    }
    refused(Cron::check(&format!("{}0 * * * *", "0,".repeat(500)), "UTC"), "limit of 1000 bytes");
    refused(Cron::new("@daily", "Beijing"), "invalid time zone `Beijing`");
}
