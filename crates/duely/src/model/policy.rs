//! What the text of a queue's settings means.

use crate::model::error::unknown;
use crate::model::rules::{Rules, Window};
use crate::model::settings::DEFAULTS;
use crate::model::time::millis;
use crate::{Error, Result, Settings};
use duely_syntax::limits::{MAX_KEY_RATE, MIN_LEASE, MIN_TIMEOUT};
use duely_syntax::{Backoff, Rate, format_duration, parse_duration};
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
        let length = |name| settings.read(name, |text| Ok(millis(parse_duration(text)?)));
        let at_least = |name, least| settings.read(name, |text| length_from(text, least));
        Ok(Self {
            attempts: settings.read("attempts", count)?,
            backoff: settings.read("backoff", |text| Ok(text.parse()?))?,
            timeout: at_least("timeout", MIN_TIMEOUT)?,
            lease: at_least("lease", MIN_LEASE)?,
            rules: Rules {
                delay: length("delay")?,
                rate: settings.read("rate", |text| windows(text, u32::MAX))?,
                capacity: settings.read("capacity", count)?.into(),
                key_rate: settings.read("key_rate", |text| windows(text, MAX_KEY_RATE))?,
                key_gap: length("key_gap")?,
                key_capacity: settings.read("key_capacity", count)?.into(),
                keep_done: length("keep_done")?,
                dedupe_for: length("dedupe_for")?,
                paused: settings.read("paused", |text| {
                    text.parse().map_err(|_| unknown("value", text, &["true", "false"]))
                })?,
            },
        })
    }
}

impl Settings {
    /// Parses one value, or else its default. `off` gives the type's default.
    fn read<T: Default>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        let known = DEFAULTS.into_iter().find(|&(known, _)| known == name);
        let default = known.map_or("off", |(_, default)| default);
        match self.0.get(name).map_or(default, String::as_str) {
            "off" if default == "off" => Ok(T::default()),
            text => parse(text).map_err(|error| error.context(format!("setting `{name}`"))),
        }
    }
}

fn count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| Error::invalid(format!("{text:?} is not a count from 1 to {}", u32::MAX)))
}

fn length_from(text: &str, least: Duration) -> Result<Duration> {
    let length = parse_duration(text)?;
    if millis(length) < millis(least) {
        let least = format_duration(least);
        return Err(Error::invalid(format!("{text:?} is too short; the least is {least}")));
    }
    Ok(length)
}

fn windows(text: &str, most: u32) -> Result<Vec<Window>> {
    let window = |&(limit, length): &(u32, Duration)| match limit <= most {
        true => Ok(Window(limit.into(), millis(length))),
        false => Err(Error::invalid(format!("{text:?} allows over {most} in one window"))),
    };
    text.parse::<Rate>()?.windows().iter().map(window).collect()
}
