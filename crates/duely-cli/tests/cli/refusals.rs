//! Bad input is named, and stores nothing.

use crate::store::{Store, run};
use duely_testbed::{Redis, free_port};

on_each_store! { bad_values_are_wrong_usage, oversized_input_is_refused_with_its_limit }

fn bad_values_are_wrong_usage(store: &Store) {
    for (line, cause) in [
        ("send q x --in 5", "a number needs a unit"),
        ("send q x --in -5s", "cannot be negative"),
        ("send q x --at 01/02/2031", "either way round"),
        ("send q x --at 2031-11-02T01:30 --tz America/New_York", "daylight saving repeats"),
        ("send q x --tz Mars/Base", "no zone has that name"),
        ("send q x --in 1s --at 2031-01-02", "cannot be used with"),
        ("send q x --priority hihg", "did you mean `high`"),
        ("send q x --header nothing", "NAME=VALUE"),
        ("send q x --header duely-x=1", "reserved"),
        ("send q x --replace", "--id"),
        ("send q/r x", "'/' is not a letter"),
        ("send q x --store rdis://127.0.0.1", "did you mean `redis`"),
        ("send q x --store duely.db", "needs a scheme"),
        ("list q --state deda", "did you mean `dead`"),
        ("cancel q", "--all"),
        ("cancel q a --all", "cannot be used with"),
        ("cancel q --state dead", "duely queue purge"),
        ("retry q --state ready", "acts on dead jobs"),
        ("reschedule q a", "--in or --at"),
        ("queue set q", "at least one setting"),
        ("queue set q --rate 20", "invalid rate `20`"),
        ("queue unset q rat", "did you mean `rate`"),
        ("schedule add q s --cron often", "5 or 6 fields"),
        ("schedule|add|q|s|--cron|0 15 10 ? * 6L", "give the day's name"),
        ("schedule|add|q|s|--cron|0 0 0 1 1 ? 2020", "never fire"),
        ("recv q --timeout 0", "before any job"),
        ("work q --concurrency 0 -- true", "--concurrency"),
        ("import q --from-redis nowhere --redis-key k", "takes a URL"),
    ] {
        store.run(line).fails(2, &[cause]);
    }
    assert_eq!(store.ok("stats"), "");
}

fn oversized_input_is_refused_with_its_limit(store: &Store) {
    store.feed("send q", vec![0; (1 << 20) + 1]).fails(1, &["payload", "1048576"]);
    store.run(&format!("send q x --id {}", "i".repeat(257))).fails(1, &["id is 257 bytes", "256"]);
    assert_eq!(store.counts(), [0; 4]);
    store.feed("send q", vec![0; 1 << 20]).ok();
}

#[test]
fn no_help_or_error_shows_a_password() {
    let store = Store::sqlite();
    let redis = Redis::start_with(&[]);
    let away = format!("redis://:s3cret@127.0.0.1:{}", free_port());
    let wrong = format!("redis://nobody:s3cret@127.0.0.1:{}", redis.port());
    for url in [away, wrong, "rdis://:s3cret@127.0.0.1".into()] {
        for line in [
            "--help".into(),
            "send --help".into(),
            "send q x".into(),
            format!("{url} stats"),
            format!("stats {url}"),
            format!("stats --stor={url}"),
            format!("import q {url}"),
            format!("import q --from-redis {url} --redis-key k"),
        ] {
            let ran = run(store.command(&line).env("DUELY_STORE", &url), b"");
            assert_eq!(ran.code == Some(0), line.contains("--help"), "{ran:?}");
            assert!(!format!("{ran:?}").contains("s3cret"), "{ran:?}");
        }
    }
}

#[test]
fn a_store_that_is_away_is_a_failure() {
    let line = format!("send q x --store redis://127.0.0.1:{}", free_port());
    let ran = Store::sqlite().run(&line);
    ran.fails(1, &["cannot open redis://127.0.0.1"]);
    assert_eq!(ran.stderr.matches("os error").count(), 1, "{ran:?}");
}
