//! One line of an import.

use super::history::{History, PaceRow, StartRow, parse_standing};
use crate::client::new_job::{Draft, check_id, check_key};
use crate::model::error::unknown;
use crate::model::info::{MASK, REMEMBERED, is_secret};
use crate::model::time::to_millis;
use crate::store::Paces;
use crate::{Error, ErrorKind, Failure, JobState, Result};
use bytes::Bytes;
use duely_syntax::{parse_duration, parse_time};
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::time::SystemTime;

/// What a sender can say of a new job.
#[rustfmt::skip]
const NEW_FIELDS: [&str; 13] = [
    "payload", "payload_base64", "id", "unique", "replace", "in", "at", "due", "key", "priority",
    "headers", "expires_in", "expires_at",
];

/// What comes from an export, or asks for more than a send can.
#[rustfmt::skip]
const CARRIED_FIELDS: [&str; 16] = [
    "once", "queue", "address", "worker", "state", "sent_at", "attempt", "last_error", "errors",
    "ended_at", "idempotency_key", "standing", "lapses", "key_pace", "rate_starts", "superseded",
];

/// Which rows an import takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Anything,
    NewJobs,
}

/// What one line holds. A blank one holds nothing.
#[derive(Default)]
pub(super) struct ParsedRow {
    pub job: Option<Draft>,
    pub paces: Paces,
}

/// No error quotes the line, since it may hold a secret header.
pub(super) fn parse(line: &[u8], zone: &TimeZone, takes: Takes) -> Result<ParsedRow> {
    let line = std::str::from_utf8(line).map_err(|error| {
        let byte = error.valid_up_to() + 1;
        Error::invalid(format!("byte {byte} is not UTF-8; save the file as UTF-8"))
    })?;
    // Files that were joined have a byte-order mark in the middle.
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if line.is_empty() {
        return Ok(ParsedRow::default());
    }
    let Entries(entries) = serde_json::from_str(line).map_err(|error| not_a_row(line, &error))?;
    let mut row = Row::new();
    for (index, (Name(name), value)) in entries.iter().enumerate() {
        if !NEW_FIELDS.contains(&&**name) {
            check_carried(name, takes)?;
        }
        if entries[..index].iter().any(|(earlier, _)| earlier.0 == *name) {
            return Err(Error::invalid(format!("`{name}` is given twice")));
        }
        if value.get() != "null" || name == "payload" {
            row.set(name, value, zone).map_err(|error| error.context(format!("`{name}`")))?;
        }
    }
    row.finish()
}

fn check_carried(name: &str, takes: Takes) -> Result<()> {
    if !CARRIED_FIELDS.contains(&name) {
        return Err(unknown("field", name, &[&NEW_FIELDS[..], &CARRIED_FIELDS].concat()));
    }
    if takes == Takes::NewJobs {
        let advice = "this import takes only new jobs, and an export needs the right to administer";
        let message = format!("`{name}` is more than a send can say; {advice}");
        return Err(Error::new(ErrorKind::Forbidden, message));
    }
    Ok(())
}

fn not_a_row(line: &str, error: &serde_json::Error) -> Error {
    let at = line.floor_char_boundary(error.column().saturating_sub(1));
    let found = if line.starts_with('[') {
        "it starts an array, which `jq -c '.[]'` would turn into lines".into()
    } else if !line.starts_with('{') {
        "it does not start with `{`".into()
    } else if error.is_eof() {
        "it ends inside its object".into()
    } else if line[..at].trim_end_matches(' ').ends_with("}\r") {
        "its lines end in CR alone, not LF or CRLF".into()
    } else {
        format!("{} at column {}", cause(error), error.column())
    };
    Error::invalid(format!("{found}; each line must be one JSON object"))
}

struct Row {
    draft: Draft,
    payload: Option<Bytes>,
    history: History,
    key_pace: Option<PaceRow>,
    paces: Paces,
}

impl Row {
    fn new() -> Self {
        Self {
            draft: Draft::new(Ok(Bytes::new())),
            payload: None,
            history: History::default(),
            key_pace: None,
            paces: Paces::default(),
        }
    }

    fn set(&mut self, name: &str, value: &RawValue, zone: &TimeZone) -> Result<()> {
        const PAYLOADS: &str = "`payload` and `payload_base64`";
        const TIMES: &str = "`in`, `at` and `due`";
        const EXPIRIES: &str = "`expires_in` and `expires_at`";
        let Self { draft, history, .. } = self;
        let delay = || Ok::<_, Error>(parse_duration(&word(value)?)?.into());
        match name {
            "payload" => set_once(&mut self.payload, text(value)?.into_owned().into(), PAYLOADS)?,
            "payload_base64" => {
                let bytes = data_encoding::BASE64.decode(word(value)?.as_bytes());
                set_once(&mut self.payload, bytes.map_err(Error::invalid)?.into(), PAYLOADS)?;
            }
            "id" => draft.id = Some(word(value)?.into()),
            "key" => draft.key = Some(word(value)?.into()),
            "unique" => draft.unique = read(value)?,
            "replace" => draft.replace = read(value)?,
            "once" => draft.once = read(value)?,
            "priority" => draft.priority = word(value)?.trim().parse()?,
            "in" => set_once(&mut draft.when, delay()?, TIMES)?,
            "at" | "due" => set_once(&mut draft.when, time(value, zone)?.into(), TIMES)?,
            "expires_in" => set_once(&mut draft.expires, delay()?, EXPIRIES)?,
            "expires_at" => set_once(&mut draft.expires, time(value, zone)?.into(), EXPIRIES)?,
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
            "state" if word(value)? == REMEMBERED => {
                history.state = Some(JobState::Done);
                history.is_remembered = true;
            }
            "state" => history.state = Some(word(value)?.parse()?),
            "sent_at" => history.sent_at = Some(to_millis(time(value, zone)?)),
            "ended_at" => history.ended_at = Some(to_millis(time(value, zone)?)),
            "attempt" => history.attempt = read(value)?,
            "last_error" => history.last_error = Some(read(value)?),
            "errors" => {
                for Failed { at, attempt, error, spent_attempt } in read::<Vec<_>>(value)? {
                    let spent_attempt = spent_attempt
                        .unwrap_or_else(|| Failure::seems_spent(attempt, &history.errors));
                    history.errors.push(Failure {
                        at: time(at, zone)?,
                        attempt,
                        error,
                        spent_attempt,
                    });
                }
            }
            "idempotency_key" => history.idempotency_key = Some(idempotency_key(value)?),
            "standing" => history.standing = Some(parse_standing(&word(value)?)?),
            "superseded" => history.superseded = read(value)?,
            "lapses" => history.lapses = read(value)?,
            "key_pace" => self.key_pace = Some(read(value)?),
            "rate_starts" => {
                for start in read::<Vec<StartRow>>(value)? {
                    self.paces.starts.push(start.checked()?);
                }
            }
            // Where the job was does not matter here.
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self) -> Result<ParsedRow> {
        if let Some(pace) = self.key_pace {
            let key =
                self.draft.key.clone().ok_or_else(|| Error::invalid("`key_pace` needs a `key`"))?;
            check_key(&key)?;
            self.paces.keys.push(pace.checked(key)?);
        }
        let is_only_paces =
            self.payload.is_none() && self.draft.id.is_none() && self.paces != Paces::default();
        if is_only_paces {
            return Ok(ParsedRow { job: None, paces: self.paces });
        }
        self.draft.payload = self.payload.ok_or_else(|| Error::invalid("it has no `payload`"));
        self.draft.past = self.history.into_past(self.draft.key.is_some()).map(Box::new);
        Ok(ParsedRow { job: Some(self.draft), paces: self.paces })
    }
}

/// It is sent on as a header, and set in a command's environment.
fn idempotency_key(value: &RawValue) -> Result<String> {
    let key = word(value)?;
    if check_id(&key).is_err() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::invalid("it must be a short word of ASCII letters, digits and signs"));
    }
    Ok(key.into())
}

fn set_once<T>(place: &mut Option<T>, value: T, rivals: &str) -> Result<()> {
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

/// What is wrong with some JSON, without the value itself or a place that counts from the wrong start.
fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    match text.rsplit_once(", expected ") {
        Some((_, expected)) if error.is_data() => format!("it must be {expected}"),
        _ => Failure::shorten(text.into()),
    }
}

#[derive(Deserialize)]
struct Failed<'a> {
    #[serde(borrow)]
    at: &'a RawValue,
    attempt: u32,
    error: String,
    spent_attempt: Option<bool>,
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
