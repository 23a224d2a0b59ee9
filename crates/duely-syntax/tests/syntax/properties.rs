use std::time::Duration;

use duely_syntax::{
    Backoff, Cron, Rate, check_name, format_duration, parse_duration, parse_time, parse_zone,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn duration() -> impl Strategy<Value = Duration> {
    (0..250_000_000_000u64, 0..38, 0..1_000_000_000u32)
        .prop_map(|(seconds, shift, nanos)| Duration::new(seconds >> shift, nanos))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_read_or_refused_in_one_printable_line(
        text in r"(?s).{0,20}|([0-9]{1,20}|[-+.,/: TZ]|\.\.|ms|[smhdwy]){0,8}",
    ) {
        let errors = [
            parse_duration(&text).err(),
            parse_time(&text, &TimeZone::UTC).err(),
            parse_zone(&text).err(),
            check_name("queue", &text).err(),
            text.parse::<Rate>().err(),
            text.parse::<Backoff>().err(),
            Cron::check(&text, "UTC").err(),
        ];
        for error in errors.into_iter().flatten() {
            prop_assert!(!error.to_string().contains(char::is_control));
        }
    }

    #[test]
    fn what_is_written_reads_back(a in duration(), b in duration(), count in 1..=u32::MAX) {
        prop_assert_eq!(parse_duration(&format_duration(a)), Ok(a));
        let short = format_duration(a.min(b));
        let long = format_duration(a.max(b));
        for text in [format!("{short}..{long}"), format!("{long},{short}")] {
            prop_assert_eq!(text.parse::<Backoff>()?.to_string(), text);
        }
        let text = format!("{count}/{long},1/1s");
        prop_assert_eq!(text.parse::<Rate>()?.to_string(), text);
    }

    #[test]
    fn every_form_of_a_time_agrees(millis in 1_000_000_000_000..9_999_999_999_999i64) {
        let time = Timestamp::from_millisecond(millis)?;
        let seconds = format!("{}.{:03}", millis / 1000, millis % 1000);
        for text in [time.to_string(), millis.to_string(), seconds] {
            prop_assert_eq!(parse_time(&text, &TimeZone::UTC), Ok(time));
        }
    }

    #[test]
    fn a_wait_stays_within_its_range(cap in duration(), attempt: u32, random in prop::num::f64::ANY) {
        let backoff: Backoff = format!("4ns..{}", format_duration(cap)).parse()?;
        prop_assert!((Duration::from_nanos(3)..=cap).contains(&backoff.wait(attempt, random)));
    }

    #[test]
    fn a_tick_is_a_whole_second_in_the_future(
        line in r"((\*|[1-6]|\*/[0-9]|[1-3]-[3-6]|[1-5],6) ){4,5}(\*|\?|[0-8][L]?|[0-7]#[0-6])",
        millis in 0..9_999_999_999_999i64,
    ) {
        let time = Timestamp::from_millisecond(millis)?;
        if let Ok(cron) = Cron::new(&line, "Australia/Lord_Howe") {
            let next = cron.next_after(time).unwrap();
            prop_assert!(next > time && next.subsec_nanosecond() == 0);
            prop_assert_eq!(cron.next_after(Timestamp::MAX), None);
        }
    }
}
