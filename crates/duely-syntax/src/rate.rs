use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, duration, format_duration};

/// A limit over sliding windows: `20/1m`, `5/s`, or `100/1m,5/1s` for several at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rate(Vec<(u32, Duration)>);

impl Rate {
    /// Each window's count and length, as written. There is at least one.
    pub fn windows(&self) -> &[(u32, Duration)] {
        &self.0
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let windows = text.split(',').map(window).collect::<Result<_, _>>();
        let refuse = |cause| Error::new("rate", text, cause, "`20/1m`, `5/s` or `100/1m,5/1s`");
        windows.map(Self).map_err(refuse)
    }
}

fn window(text: &str) -> Result<(u32, Duration), String> {
    let (count, length) = text.split_once('/').ok_or("a rate is a count, a `/` and a duration")?;
    let count = count.trim().parse().ok().filter(|count| *count > 0);
    let count =
        count.ok_or_else(|| format!("the count is a whole number from 1 to {}", u32::MAX))?;
    let length = match length.trim() {
        unit if !unit.is_empty() && unit.chars().all(char::is_alphabetic) => {
            duration::read(&format!("1{unit}"))
        }
        length => duration::read(length),
    }?;
    if length < Duration::from_millis(1) {
        return Err("a window is at least 1ms".into());
    }
    Ok((count, length))
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let window = |&(count, length): &_| format!("{count}/{}", format_duration(length));
        f.pad(&self.0.iter().map(window).collect::<Vec<_>>().join(","))
    }
}
