//! What `duely schedule add` shows.

use crate::store::{Store, millis};
use serde_json::json;

/// The ticks that a command shows, without how far away they are.
fn ticks(store: &Store, line: &str) -> Vec<String> {
    let shown = store.ok(line);
    shown.lines().skip(1).map(|tick| tick.split(" (").next().unwrap().trim().into()).collect()
}

#[test]
fn the_next_three_ticks_have_their_weekday_and_zone() {
    let store = Store::sqlite();
    assert_eq!(
        ticks(&store, "schedule|add|q|s|--cron|0 15 10 ? * FRIL 2099|--tz|Europe/Paris"),
        [
            "Fri 2099-01-30 10:15:00 +01:00 Europe/Paris",
            "Fri 2099-02-27 10:15:00 +01:00 Europe/Paris",
            "Fri 2099-03-27 10:15:00 +01:00 Europe/Paris",
        ]
    );
    let once = "schedule|add|q|s|--cron|0 0 9 1 6 ? 2099|--tz|GMT+8";
    assert_eq!(ticks(&store, once), ["Mon 2099-06-01 09:00:00 +08:00 GMT+8"]);
    assert_eq!(store.json(once)["next_ticks"], json!(["2099-06-01T01:00:00.000Z"]));
}

#[test]
fn a_line_from_go_brings_its_zone_or_its_period() {
    let store = Store::sqlite();
    let daily = store.json("schedule|add|q|s|--cron|CRON_TZ=Asia/Shanghai 0 9 * * *");
    assert_eq!(daily["tz"], "Asia/Shanghai");
    assert!(daily["next"].as_str().unwrap().ends_with("T01:00:00.000Z"));

    let period = store.json("schedule|add|q|s|--cron|@every 1h30m");
    assert_eq!(period["every"], "1h30m");
    let from_first = |n: usize| millis(&period["next_ticks"][n]) - millis(&period["next"]);
    assert_eq!([0, 1, 2].map(from_first), [0, 5_400_000, 10_800_000]);
}
