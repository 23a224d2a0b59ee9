//! What the text of a queue's settings means.

use crate::model::rules::{Rules, Window};
use crate::model::time::millis;
use crate::{Error, Result, Settings};
use duely_syntax::settings::{Definition, Refusal};
use duely_syntax::{Backoff, Rate, parse_duration};
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

/// The settings that consumers obey, and within them those that the store does.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub attempts: u32,
    pub backoff: Backoff,
    pub timeout: Duration,
    pub lease: Duration,
    pub rules: Rules,
}

impl Policy {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            attempts: settings.parse("attempts")?,
            backoff: settings.parse("backoff")?,
            timeout: settings.duration("timeout")?,
            lease: settings.duration("lease")?,
            rules: Rules {
                delay: millis(settings.duration("delay")?),
                rate: settings.windows("rate")?,
                capacity: settings.parse("capacity")?,
                key_rate: settings.windows("key_rate")?,
                key_gap: millis(settings.duration("key_gap")?),
                key_capacity: settings.parse("key_capacity")?,
                keep_done: millis(settings.duration("keep_done")?),
                dedupe_for: millis(settings.duration("dedupe_for")?),
                paused: settings.parse("paused")?,
            },
        })
    }
}

/// A setting that is off reads as zero, or as no windows.
impl Settings {
    /// Refuses an unknown name or a value that cannot be read.
    pub fn check(&self) -> Result<()> {
        self.0.keys().try_for_each(|name| super::settings::check_name(name))?;
        Policy::new(self).map(drop)
    }

    fn parse<T: Default + FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let Some(text) = self.text(name)? else { return Ok(T::default()) };
        text.parse().map_err(Error::invalid)
    }

    fn duration(&self, name: &str) -> Result<Duration> {
        let Some(text) = self.text(name)? else { return Ok(Duration::ZERO) };
        Ok(parse_duration(text)?)
    }

    fn windows(&self, name: &str) -> Result<Vec<Window>> {
        let Some(text) = self.text(name)? else { return Ok(Vec::new()) };
        let window = |&(limit, length): &(u32, Duration)| Window(limit.into(), millis(length));
        Ok(text.parse::<Rate>()?.windows().iter().map(window).collect())
    }

    /// A setting's checked value, or else its default. It is `None` if the setting is off.
    fn text(&self, name: &str) -> Result<Option<&str>> {
        let setting = Definition::named(name).expect("a policy reads only settings of the table");
        let text = self.0.get(name).map_or(setting.default, String::as_str);
        if setting.is_off(text) {
            return Ok(None);
        }
        match setting.kind.check(text) {
            Ok(()) => Ok(Some(text)),
            Err(Refusal::Unreadable(error)) => {
                Err(Error::from(error).context(format!("setting `{name}`")))
            }
            Err(Refusal::Breaks(rule)) => {
                Err(Error::invalid(format!("setting `{name}` {rule}, and not {text:?}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use duely_syntax::settings::ALL;
    use std::collections::HashSet;

    #[test]
    fn each_setting_of_the_table_changes_the_policy_in_its_own_way() {
        let policy = |settings| format!("{:?}", Policy::new(&settings).unwrap());
        let mut seen = HashSet::from([policy(Settings::new())]);
        for Definition { name, example, .. } in ALL {
            let is_new = seen.insert(policy(Settings::new().setting(name, example)));
            assert!(is_new, "the policy does not read `{name}`");
        }
    }

    #[test]
    fn only_a_setting_that_is_off_by_default_can_be_turned_off() {
        for Definition { name, default, .. } in ALL {
            let turned_off = Settings::new().setting(name, "off").check();
            assert_eq!(turned_off.is_ok(), *default == "off", "{name}");
        }
    }
}
