//! The table of settings, and the manual's copy of it.

use duely_syntax::settings::{ALL, Definition, Refusal};

const MANUAL: &str = include_str!("../../../../docs/concepts.md");

#[test]
fn the_manual_has_each_setting_with_its_default_and_meaning() {
    let lines = MANUAL.lines().skip_while(|line| *line != "| Setting | Default | Meaning |");
    let mut rows = lines.skip(2).take_while(|line| line.starts_with('|'));
    for Definition { name, default, meaning, .. } in ALL {
        let start = format!("| `{name}` | `{default}` | {meaning}");
        let row = rows.next().unwrap_or_default();
        assert!(row.starts_with(&start), "docs/concepts.md needs a row that starts: {start}");
    }
    assert_eq!(rows.next(), None, "docs/concepts.md has a setting that the table lacks");
}

#[test]
fn each_default_and_example_is_a_value_of_its_setting() {
    for setting in ALL {
        assert_eq!(setting.kind.check(setting.example), Ok(()), "{}", setting.name);
        if !setting.is_off(setting.default) {
            assert_eq!(setting.kind.check(setting.default), Ok(()), "{}", setting.name);
        }
    }
}

#[test]
fn a_value_past_its_bound_is_refused_with_the_bound() {
    for (name, within, past, rule) in [
        ("attempts", "1", "0", "is a whole number from 1 to 4294967295"),
        ("capacity", "4294967295", "4294967296", "is a whole number from 1 to 4294967295"),
        ("lease", "100ms", "99ms", "is at least 100ms"),
        ("timeout", "1us", "0", "is at least 1ms"),
        ("key_rate", "1/1s,10000/1d", "1/1s,10001/1d", "allows at most 10000 in one window"),
        ("paused", "true", "yes", "is `true` or `false`"),
    ] {
        let kind = Definition::named(name).unwrap().kind;
        assert_eq!(kind.check(within), Ok(()), "{name}");
        assert_eq!(kind.check(past), Err(Refusal::Breaks(rule.into())));
    }
}
