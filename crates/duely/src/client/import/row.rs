//! One line of an import.

use crate::client::new_job::Draft;
use crate::model::error::unknown;
use crate::model::info::{MASK, is_secret};
use crate::model::time::{Millis, from_millis, system_millis, to_millis};
use crate::store::{End, Past};
use crate::{Error, Failure, JobState, Result};
use bytes::Bytes;
use duely_syntax::{parse_duration, parse_time};
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::time::SystemTime;

#[rustfmt::skip]
const FIELDS: [&str; 20] = [
    "payload", "payload_base64", "id", "unique", "replace", "in", "at", "key", "priority",
    "headers", "expires_in", "expires_at",
    // These come from an export.
    "due", "queue", "state", "sent_at", "attempt", "last_error", "errors", "ended_at",
];

/// The job on a line, or `None` if the line is blank.
pub(super) fn parse(line: &[u8], zone: &TimeZone) -> Result<Option<Draft>> {
    let line = std::str::from_utf8(line).map_err(|error| {
        let byte = error.valid_up_to() + 1;
        Error::invalid(format!("byte {byte} is not UTF-8; save the file as UTF-8"))
    })?;
    // Files that were joined have a byte-order mark in the middle.
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if line.is_empty() {
        return Ok(None);
    }
    let Entries(entries) = serde_json::from_str(line).map_err(|error| not_a_row(line, &error))?;
    let mut row = Row::new();
    for (index, (Name(name), value)) in entries.iter().enumerate() {
        if !FIELDS.contains(&&**name) && name != "worker" {
            return Err(unknown("field", name, &FIELDS));
        }
        if entries[..index].iter().any(|(earlier, _)| earlier.0 == *name) {
            return Err(Error::invalid(format!("`{name}` is given twice")));
        }
        if value.get() != "null" || name == "payload" {
            row.set(name, value, zone).map_err(|error| error.context(format!("`{name}`")))?;
        }
    }
    row.finish().map(Some)
}

fn not_a_row(line: &str, error: &serde_json::Error) -> Error {
    let at = line.floor_char_boundary(error.column().saturating_sub(1));
    let near: String = line[at..].chars().take(12).collect();
    let found = if line.starts_with('[') {
        "it starts an array, which `jq -c '.[]'` would turn into lines".into()
    } else if !line.starts_with('{') {
        format!("it starts with {:?}", line.chars().take(12).collect::<String>())
    } else if error.is_eof() {
        "it ends inside its object".into()
    } else if line[..at].trim_end_matches(' ').ends_with("}\r") {
        "its lines end in CR alone, not LF or CRLF".into()
    } else {
        format!("{} at column {}, near {near:?}", cause(error), error.column())
    };
    Error::invalid(format!("{found}; each line must be one JSON object"))
}

struct Row {
    draft: Draft,
    payload: Option<Bytes>,
    history: History,
}

/// What an export says of a job's life so far.
#[derive(Default)]
struct History {
    state: Option<JobState>,
    sent_at: Option<Millis>,
    ended_at: Option<Millis>,
    attempt: u32,
    last_error: Option<String>,
    errors: Vec<Failure>,
}

impl Row {
    fn new() -> Self {
        Self { draft: Draft::new(Ok(Bytes::new())), payload: None, history: History::default() }
    }

    fn set(&mut self, name: &str, value: &RawValue, zone: &TimeZone) -> Result<()> {
        const PAYLOADS: &str = "`payload` and `payload_base64`";
        const TIMES: &str = "`in`, `at` and `due`";
        const EXPIRIES: &str = "`expires_in` and `expires_at`";
        let (draft, history) = (&mut self.draft, &mut self.history);
        let delay = || Ok::<_, Error>(parse_duration(&word(value)?)?.into());
        match name {
            "payload" => once(&mut self.payload, text(value)?.into_owned().into(), PAYLOADS)?,
            "payload_base64" => {
                let bytes = data_encoding::BASE64.decode(word(value)?.as_bytes());
                once(&mut self.payload, bytes.map_err(Error::invalid)?.into(), PAYLOADS)?;
            }
            "id" => draft.id = Some(word(value)?.into()),
            "key" => draft.key = Some(word(value)?.into()),
            "unique" => draft.unique = read(value)?,
            "replace" => draft.replace = read(value)?,
            "priority" => draft.priority = word(value)?.trim().parse()?,
            "in" => once(&mut draft.when, delay()?, TIMES)?,
            "at" | "due" => once(&mut draft.when, time(value, zone)?.into(), TIMES)?,
            "expires_in" => once(&mut draft.expires, delay()?, EXPIRIES)?,
            "expires_at" => once(&mut draft.expires, time(value, zone)?.into(), EXPIRIES)?,
            "headers" => {
                for (Name(name), value) in read::<Entries>(value)?.0 {
                    let value = word(value)?;
                    if is_secret(&name) && value == MASK {
                        let advice = "a listing hides it, so import an export";
                        return Err(Error::invalid(format!("{name:?} is masked: {advice}")));
                    }
                    draft.headers.insert(name.into(), value.into());
                }
            }
            "state" => history.state = Some(word(value)?.parse()?),
            "sent_at" => history.sent_at = Some(to_millis(time(value, zone)?)),
            "ended_at" => history.ended_at = Some(to_millis(time(value, zone)?)),
            "attempt" => history.attempt = read(value)?,
            "last_error" => history.last_error = Some(read(value)?),
            "errors" => {
                for Failed { at, attempt, error } in read::<Vec<_>>(value)? {
                    history.errors.push(Failure { at: time(at, zone)?, attempt, error });
                }
            }
            // Where the job was does not matter here.
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Draft> {
        self.draft.payload = self.payload.ok_or_else(|| Error::invalid("it has no `payload`"));
        self.draft.past = self.history.into_past().map(Box::new);
        Ok(self.draft)
    }
}

impl History {
    /// `None` for a job that is new.
    fn into_past(mut self) -> Option<Past> {
        let has_failed = self.attempt > 0 || self.last_error.is_some() || !self.errors.is_empty();
        if self.state.is_none() && self.sent_at.is_none() && !has_failed {
            return None;
        }
        let sent_at = self.sent_at.unwrap_or_else(system_millis);
        let ended_at = self.ended_at.unwrap_or(sent_at);
        // A running job's attempt has not ended, and so is made again.
        let attempts = self.attempt.saturating_sub((self.state == Some(JobState::Running)).into());
        if let Some(error) = self.last_error.filter(|_| self.errors.is_empty()) {
            self.errors.push(Failure { at: from_millis(ended_at), attempt: attempts, error });
        }
        let ended = match self.state {
            Some(JobState::Dead) => Some((End::Dead, ended_at)),
            Some(JobState::Done) => Some((End::Done, ended_at)),
            _ => None,
        };
        let errors = Failure::encode(&self.errors);
        Some(Past { sent_at, attempts, errors, ended })
    }
}

fn once<T>(place: &mut Option<T>, value: T, rivals: &str) -> Result<()> {
    match place.replace(value) {
        Some(_) => Err(Error::invalid(format!("a row takes only one of {rivals}"))),
        None => Ok(()),
    }
}

fn read<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T> {
    serde_json::from_str(value.get()).map_err(|error| Error::invalid(cause(&error)))
}

/// A string's text, or any other value exactly as it is written.
fn text(value: &RawValue) -> Result<Cow<'_, str>> {
    if value.get().starts_with('"') { Ok(read::<Name>(value)?.0) } else { Ok(value.get().into()) }
}

/// The text of a string or a number.
fn word(value: &RawValue) -> Result<Cow<'_, str>> {
    if value.get().starts_with(['{', '[']) {
        return Err(Error::invalid("it must be a string or a number"));
    }
    text(value)
}

fn time(value: &RawValue, zone: &TimeZone) -> Result<SystemTime> {
    parse_time(&word(value)?, zone)?.try_into().map_err(Error::invalid)
}

/// What is wrong with some JSON, without a place that counts from the wrong start.
fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    Failure::shorten(text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).into())
}

#[derive(Deserialize)]
struct Failed<'a> {
    #[serde(borrow)]
    at: &'a RawValue,
    attempt: u32,
    error: String,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries as they are written, repeats included.
struct Entries<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: serde::Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
