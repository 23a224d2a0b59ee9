use std::time::Duration;

use duely_syntax::{
    Backoff, Rate, check_name, format_duration, parse_duration, parse_time, parse_zone,
};

use crate::refused;

#[test]
fn durations_read_as_people_type_them() {
    for (text, millis, compact) in [
        ("500ms", 500, "500ms"),
        ("90s", 90_000, "1m30s"),
        (" 1h 30m\r\n", 5_400_000, "1h30m"),
        ("1.5h", 5_400_000, "1h30m"),
        ("2 days", 172_800_000, "2d"),
        ("1w", 604_800_000, "7d"),
        ("0", 0, "0s"),
        ("PT30M", 1_800_000, "30m"),
        ("P1DT0.5S", 86_400_500, "1d500ms"),
        ("PT0S", 0, "0s"),
        ("1h30m0s", 5_400_000, "1h30m"),
        ("0:30:00", 1_800_000, "30m"),
        ("1 day, 2:00:00", 93_600_000, "1d2h"),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        assert_eq!(format_duration(Duration::from_millis(millis)), compact);
    }
}

#[test]
fn a_bad_duration_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "missing"),
        ("30", "needs a unit"),
        ("-5s", "negative"),
        ("5s ago", "negative"),
        ("1mo", "months and years"),
        ("P1M", "months and years"),
        ("-PT5S", "negative"),
        ("1y", "months and years"),
        ("2922001d", "8000 years"),
        ("99999999999d", "8000 years"),
        ("5x", "with units"),
        ("1M", "with units"),
        ("soon", "invalid duration `soon`"),
    ] {
        refused(parse_duration(text), cause);
    }
}

#[test]
fn a_message_is_short_and_safe_to_print() {
    refused(parse_duration("\x1b[2J\u{202e}"), r"`\u{1b}[2J\u{202e}`");
    assert!(parse_duration(&"x".repeat(100_000)).unwrap_err().to_string().len() < 400);
}

#[test]
fn times_are_read_in_the_given_zone_unless_they_name_their_own() {
    let zone = parse_zone("Asia/Shanghai").unwrap();
    for (text, expected) in [
        ("2027-01-02T15:04:05Z", "2027-01-02T15:04:05Z"),
        ("2027-01-02 15:04:05.25-05:00", "2027-01-02T20:04:05.25Z"),
        ("2027-01-02 15:04:05\r", "2027-01-02T07:04:05Z"),
        ("2027-01-02T15:04", "2027-01-02T07:04:00Z"),
        ("2027-01-02", "2027-01-01T16:00:00Z"),
        ("2027-01-02T15:04[Europe/Paris]", "2027-01-02T14:04:00Z"),
        ("2027/01/02 15:04:05", "2027-01-02T07:04:05Z"),
        ("2027/1/2 9:04", "2027-01-02T01:04:00Z"),
        ("1798902245", "2027-01-02T15:04:05Z"),
        ("1798902245.5", "2027-01-02T15:04:05.5Z"),
        ("1798902245123", "2027-01-02T15:04:05.123Z"),
        ("1798902245123.5", "2027-01-02T15:04:05.1235Z"),
        ("0", "1970-01-01T00:00:00Z"),
        ("9999-12-30T22:00:00Z", "9999-12-30T22:00:00Z"),
    ] {
        assert_eq!(parse_time(text, &zone).unwrap().to_string(), expected, "{text}");
    }
}

#[test]
fn a_time_is_read_as_each_language_prints_it() {
    let shanghai = parse_zone("Asia/Shanghai").unwrap();
    let elsewhere = parse_zone("America/Chicago").unwrap();
    let expected = Ok("2027-06-01T01:00:00Z".parse().unwrap());
    for text in [
        // Ruby and Rails.
        "2027-06-01 09:00:00 +0800",
        "2027-06-01 01:00:00 UTC",
        "Tue, 01 Jun 2027 09:00:00.000000000 CST +08:00",
        // Go.
        "2027-06-01 09:00:00 +0800 CST",
        "2027-06-01 09:00:00.000 +0800 +08 m=+0.000012",
        "2027-05-31 21:30:00 -0330 -0330",
        "Tue Jun 01 09:00:00 +0800 2027",
        // Python.
        "2027-06-01 09:00:00.000000+08:00",
        // Java.
        "Tue Jun 01 01:00:00 UTC 2027",
        "Tue Jun 01 09:00:00 GMT+08:00 2027",
        "Tue Jun 01 10:00:00 JST 2027",
        "2027-06-01T09:00+08:00[Asia/Shanghai]",
        "2027-06-01T09:00+08:00[GMT+08:00]",
        // JavaScript.
        "Tue Jun 01 2027 09:00:00 GMT+0800 (中国标准时间)",
        // HTTP and mail.
        "Tue, 01 Jun 2027 01:00:00 GMT",
        "Tuesday, 01-Jun-27 01:00:00 GMT",
        "1 Jun 2027 09:00 +0800",
        // By hand.
        "2027-6-1 9:00 Asia/Shanghai",
        "2027/6/1T9:00+08:00",
        "2027-06-01 09:00 (UTC+8)",
        "2027-06-01 09:00 (Asia/Shanghai)",
        "2027-06-01 10:00 (JST)",
        "2027-06-01 01:00 GMT (Greenwich Mean Time)",
        "2027-06-01 11:00 +1000 ChST",
        "2027-05-31 9:00 p.m. -0400",
        // In words, or in an order that the numbers give away.
        "Tuesday, June 1, 2027 at 1:00:00 AM UTC",
        "1 June 2027 09:00 +0800",
        "5/31/2027, 9:00:00 PM EDT",
        "31.5.2027, 21:00:00 -04:00",
    ] {
        assert_eq!(parse_time(text, &elsewhere), expected, "{text}");
    }
    for text in [
        "2027-06-01 9:00:00",
        "2027-06-01 09:00:00,000",
        "Tue Jun 01 09:00:00 CST 2027",
        "Jun 1, 2027, 9:00:00\u{202f}AM",
    ] {
        assert_eq!(parse_time(text, &shanghai), expected, "{text}");
    }
    assert_eq!(parse_time("Tue Jun  1 01:00:00 2027", &parse_zone("UTC").unwrap()), expected);
    assert_eq!(parse_time("May 31, 2027 8:00 PM", &elsewhere), expected);
}

#[test]
fn a_time_that_could_mean_something_else_is_refused() {
    let zone = parse_zone("America/New_York").unwrap();
    for (text, cause) in [
        ("2027-03-14 02:30", "skips that time in America/New_York"),
        ("2027-11-07 01:30", "repeats that time in America/New_York"),
        ("Tue Jun 01 09:00:00 CST 2027", "CST does not name one offset"),
        ("Tue, 01 Jun 2027 09:00:00 IST", "IST does not name one offset"),
        ("Tue Jun  1 09:00:00 2027", "GMT in HTTP and local time elsewhere"),
        ("Wed, 01 Jun 2027 09:00:00 GMT", "another weekday"),
        ("2027-06-01 09:00:00 +0800 +09", "two offsets"),
        ("2027-06-01 09:00:00 0800", "neither"),
        ("2027-06-01 09:00:00 +0800 下午", "neither"),
        ("2027-06-01 09:00:00 tomorrow +0800", "neither"),
        ("2027-06-01 09:00:00 (Beijing time)", "neither"),
        ("2027-06-01 09:00:00 (CST)", "CST does not name one offset"),
        ("2027-06-01 13:00 PM", "no such date or time"),
        ("2027-13-01", "no such date"),
        ("01/02/27 9:00", "either way round"),
        ("2027", "a year alone"),
        ("20270102", "without its dashes"),
        ("202701021504", "without dashes and colons"),
        ("20270102150405", "without dashes and colons"),
        ("1798902245123456", "microseconds"),
        ("30", "9 or 10 digits"),
        ("01/02/2027", "either way round"),
        ("1.2.2027", "either way round"),
        ("2027-02-30", "no such date"),
        ("2027-01-02 25:00", "no such date"),
        ("9999-12-31T23:59:59Z", "later than 9999-12-30T22:00:00Z"),
        ("tomorrow", "invalid time `tomorrow`"),
    ] {
        refused(parse_time(text, &zone), cause);
    }
}

#[test]
fn a_zone_is_a_name_or_a_plain_offset() {
    let midnight = |zone| parse_time("2027-01-02", &parse_zone(zone).unwrap());
    assert_eq!(midnight("+08:00"), midnight("asia/shanghai"));
    for text in ["GMT+8", "GMT+08:00", "UTC+8", "gmt+0800", "+8", "Etc/GMT-8"] {
        assert_eq!(midnight(text), midnight("+08:00"), "{text}");
    }
    assert_eq!(midnight("GMT-3:30"), midnight("America/St_Johns"));
    assert_eq!(midnight("Z"), midnight("Etc/UTC"));
    for text in ["CST-8", "GMT+", "Mars/Olympus", "Etc/Unknown", "+99", ""] {
        refused(parse_zone(text), "no zone has that name");
    }
}

#[test]
fn names_are_letters_and_digits_of_any_script() {
    for name in ["a.b_c-d:2", "订单", "हिन्दी", "คำสั่ง", "cafe\u{301}", "...", &"x".repeat(100)]
    {
        assert_eq!(check_name("queue", name), Ok(()));
    }
    for (name, cause) in [
        ("", "empty"),
        ("..", "URL"),
        ("a/b", "invalid topic name `a/b`: '/' is not"),
        ("a b", "' ' is not"),
        ("{a}", "'{' is not"),
        ("\u{301}a", "is not a letter"),
        ("a\u{200b}", "is not a letter"),
        (&"订".repeat(34), "102 bytes"),
    ] {
        refused(check_name("topic", name), cause);
    }
}

#[test]
fn a_rate_lists_its_windows() {
    let rate: Rate = "100/1m, 5/s".parse().unwrap();
    assert_eq!(rate.windows(), [(100, Duration::from_secs(60)), (5, Duration::from_secs(1))]);
    assert_eq!(rate.to_string(), "100/1m,5/1s");
    assert_eq!("100/PT1M,5/PT1S".parse(), Ok(rate));
    for (text, cause) in [
        ("20", "a count, a `/`"),
        ("0/1s", "from 1"),
        ("1.5/s", "whole number"),
        ("5/0", "at least 1ms"),
        ("5/999us", "at least 1ms"),
        ("5/60", "needs a unit"),
        ("5/", "missing"),
    ] {
        refused(text.parse::<Rate>(), cause);
    }
}

#[test]
fn a_backoff_list_is_exact_and_its_last_wait_repeats() {
    let list: Backoff = "15s,15s,30s".parse().unwrap();
    assert_eq!([1, 2, 3, 4, u32::MAX].map(|n| list.wait(n, 0.9).as_secs()), [15, 15, 30, 30, 30]);
}

#[test]
fn the_default_backoff_doubles_to_its_cap_and_jitters_downwards() {
    let backoff = Backoff::default();
    assert_eq!(backoff.to_string(), "1s..1h");
    let waits = [1, 2, 3, 12, 13, u32::MAX].map(|n| backoff.wait(n, 0.0).as_secs());
    assert_eq!(waits, [1, 2, 4, 2048, 3600, 3600]);
    assert_eq!(backoff.wait(4, 0.5), Duration::from_secs(7));
}

#[test]
fn a_bad_backoff_is_refused_with_its_cause() {
    for (text, cause) in [
        ("1h..1s", "longer than the cap"),
        ("0..1s", "never grows"),
        ("1s..", "missing"),
        ("1s..1m,5s", "not both"),
        ("15,30s", "needs a unit"),
    ] {
        refused(text.parse::<Backoff>(), cause);
    }
}
