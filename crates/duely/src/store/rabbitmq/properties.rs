//! A job in AMQP's terms: the body is the payload, and the rest is in properties.
//!
//! Any client may have written what is read here, so every part is optional and may be of any type.

use super::layout::{Destination, LAYOUT};
use super::message::Message;
use super::publish::Parcel;
use super::{now, serial};
use crate::model::codec::{Headers, decode_headers, encode_headers};
use crate::model::id::{self, Handle};
use crate::model::time::{LATEST, Millis, from_millis, to_millis};
use crate::store::{Due, NUMBER_LIMIT, Record};
use crate::{Failure, Priority};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use std::sync::Arc;

/// All properties must fit in one frame of 128 KiB, with room for ten errors.
const HEADER_ROOM: usize = 96 << 10;
const PERSISTENT: u8 = 2;

/// What a message came with that a job has no field for. It is passed on unchanged.
#[derive(Default)]
pub(super) struct Passthrough {
    properties: BasicProperties,
    format: u64,
}

impl Message {
    /// Headers are built anew each time: the broker would take its own `x-death` for a cycle.
    pub(super) fn parcel(&self, destination: Destination, dated: bool) -> Parcel {
        let (record, mut table) = (&self.record, FieldTable::default());
        let mut add = |name: &str, value| _ = table.insert(name.into(), value);
        let (plain, awkward): (Headers, Headers) = decode_headers(&record.headers)
            .into_iter()
            .partition(|(name, _)| is_short(name) && !is_reserved(name));
        plain.iter().for_each(|(name, value)| add(name, text(value)));
        if !awkward.is_empty() {
            add("duely-headers", AMQPValue::LongString(encode_headers(&awkward).to_vec().into()));
        }
        let nonzero = |count: u32| (count > 0).then_some(count.into());
        for (name, value) in [
            ("duely-format", Some(self.passthrough.format.max(LAYOUT))),
            ("duely-serial", Some(record.serial)),
            ("duely-sent-at", Some(record.sent_at)),
            ("duely-due", dated.then_some(record.due)),
            ("duely-expires-at", record.expires),
            ("duely-died-at", self.died),
            ("duely-attempts", nonzero(record.attempts)),
            ("duely-lapses", nonzero(record.lapses)),
        ] {
            value.into_iter().for_each(|value| add(name, integer(value)));
        }
        if !record.errors.is_empty() {
            let failures = Failure::decode(&record.errors).into_iter().map(write_failure);
            add("duely-errors", AMQPValue::FieldArray(failures.collect::<Vec<_>>().into()));
        }
        if let Destination::Rung(..) | Destination::Foot(_) = destination {
            add("duely-queue", text(&self.queue));
        }
        let mut properties = self.passthrough.properties.clone();
        match self.id() {
            id if !is_short(id) => add("duely-id", text(id)),
            id if properties.correlation_id().is_some() => {
                properties = properties.with_message_id(id.into());
            }
            id => properties = properties.with_message_id(id.into()).with_correlation_id(id.into()),
        }
        let properties = properties
            .with_delivery_mode(PERSISTENT)
            .with_timestamp(record.sent_at / 1000)
            .with_headers(table);
        Parcel { destination, properties, payload: record.payload.clone() }
    }

    pub(super) fn id(&self) -> &str {
        match &self.record.handle {
            Handle::Chosen(id) => id,
            Handle::Generated { .. } => unreachable!("a broker's ids are spelled out"),
        }
    }

    /// Reads a message of `queue`, which has this `delay`.
    pub(super) fn read(delivery: Delivery, queue: Arc<str>, delay: Millis) -> Self {
        let (properties, none) = (&delivery.properties, FieldTable::default());
        let table = properties.headers().as_ref().unwrap_or(&none);
        let time = |name| number(table, name).map(|time| time.min(LATEST));
        let count = |name| number(table, name).map_or(0, |it| it.min(u32::MAX.into()) as u32);
        let labels = [properties.message_id(), properties.correlation_id()];
        let labels = labels.into_iter().flatten().map(ShortString::to_string);
        let id = string(table, "duely-id").into_iter().chain(labels).find(|id| !id.is_empty());
        let stamp = properties.timestamp().map(|seconds| seconds.saturating_mul(1000).min(now()));
        // A topic's publisher cannot know each queue's delay, so it leaves the due time open.
        let delayed = |sent_at: Millis| Due::After(delay).resolve(sent_at * 1000 + 999, 0);
        let failures = table.inner().get("duely-errors").and_then(AMQPValue::as_array);
        let failures = failures.into_iter().flat_map(|it| it.as_slice()).filter_map(read_failure);
        let record = Record {
            handle: Handle::Chosen(id.unwrap_or_else(id::random)),
            serial: number(table, "duely-serial")
                .filter(|&it| it < NUMBER_LIMIT)
                .unwrap_or_else(serial),
            due: time("duely-due").or(time("duely-sent-at").map(delayed)).unwrap_or_else(now),
            sent_at: time("duely-sent-at").or(stamp).unwrap_or_else(now),
            expires: time("duely-expires-at"),
            priority: Priority::Normal,
            key: None,
            attempts: count("duely-attempts"),
            lapses: count("duely-lapses"),
            errors: Failure::encode(&failures.collect::<Vec<_>>()).into(),
            headers: encode_headers(&read_headers(table)),
            payload: delivery.data.into(),
        };
        let format = number(table, "duely-format").unwrap_or(LAYOUT);
        let passthrough = Passthrough { properties: worth_keeping(properties), format };
        Self { queue, record, died: time("duely-died-at"), passthrough }
    }

    /// Refuses what a later release wrote.
    pub(super) fn check_format(&self) -> Result<(), String> {
        let found = self.passthrough.format;
        if found <= LAYOUT {
            return Ok(());
        }
        Err(format!(
            "its data has format {found}, and this release of Duely reads up to {LAYOUT}; upgrade Duely"
        ))
    }
}

/// The queue that a message on the ladder is bound for.
pub(super) fn bound_for(delivery: &Delivery) -> Option<String> {
    let queue = string(delivery.properties.headers().as_ref()?, "duely-queue");
    queue.filter(|queue| duely_syntax::check_name("queue", queue).is_ok())
}

/// How often the broker has had to take this message back.
pub(super) fn returns(delivery: &Delivery) -> u32 {
    let count =
        delivery.properties.headers().as_ref().and_then(|it| number(it, "x-delivery-count"));
    if delivery.redelivered { count.unwrap_or(1).min(u32::MAX.into()) as u32 } else { 0 }
}

/// Not `expiration`, which would cut a wait short, nor `user_id`, which the broker checks.
fn worth_keeping(from: &BasicProperties) -> BasicProperties {
    type Setter = fn(BasicProperties, ShortString) -> BasicProperties;
    let kept: [(_, Setter); 6] = [
        (from.content_type(), BasicProperties::with_content_type),
        (from.content_encoding(), BasicProperties::with_content_encoding),
        (from.correlation_id(), BasicProperties::with_correlation_id),
        (from.reply_to(), BasicProperties::with_reply_to),
        (from.kind(), BasicProperties::with_type),
        (from.app_id(), BasicProperties::with_app_id),
    ];
    kept.into_iter().fold(BasicProperties::default(), |properties, (value, set)| match value {
        Some(value) if is_short(value.as_str()) => set(properties, value.clone()),
        _ => properties,
    })
}

fn read_headers(table: &FieldTable) -> Headers {
    let plain = table.inner().iter().filter(|(name, _)| !is_reserved(name.as_str()));
    let plain = plain.map(|(name, value)| (name.to_string(), to_text(value)));
    let awkward = decode_headers(string(table, "duely-headers").unwrap_or_default().as_bytes());
    let mut room = HEADER_ROOM;
    let fits = |(name, value): &(String, String)| {
        let left = room.checked_sub(name.len() + value.len() + 6);
        room = left.unwrap_or(room);
        left.is_some()
    };
    plain.chain(awkward).filter(fits).collect()
}

/// Whether this header means something to the broker or to this store.
fn is_reserved(name: &str) -> bool {
    let ours = ["duely-", "x-death", "x-first-death-", "x-last-death-"];
    ours.iter().any(|start| name.starts_with(start))
        || matches!(name, "CC" | "BCC" | "x-delivery-count" | "x-acquired-count")
}

/// Whether AMQP can carry this as a name or an id.
fn is_short(text: &str) -> bool {
    text.len() <= 255 && !text.contains('\0')
}

fn write_failure(failure: Failure) -> AMQPValue {
    let mut table = FieldTable::default();
    table.insert("at".into(), integer(to_millis(failure.at)));
    table.insert("attempt".into(), integer(failure.attempt.into()));
    table.insert("error".into(), text(&failure.error));
    AMQPValue::FieldTable(table)
}

fn read_failure(value: &AMQPValue) -> Option<Failure> {
    let table = value.as_field_table()?;
    Some(Failure {
        at: from_millis(number(table, "at")?.min(LATEST)),
        attempt: number(table, "attempt")?.try_into().ok()?,
        error: string(table, "error")?,
    })
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn integer(number: u64) -> AMQPValue {
    AMQPValue::LongLongInt(number as i64)
}

fn string(table: &FieldTable, name: &str) -> Option<String> {
    table.inner().get(name).map(to_text)
}

fn number(table: &FieldTable, name: &str) -> Option<u64> {
    match table.inner().get(name)? {
        AMQPValue::LongLongInt(number) => (*number).try_into().ok(),
        // Scripting languages write a time as a float or as text.
        other => to_text(other).parse::<f64>().ok().map(|number| number.ceil() as u64),
    }
}

/// Text as it is, and anything else as JSON.
fn to_text(value: &AMQPValue) -> String {
    match to_json(value) {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}

fn to_json(value: &AMQPValue) -> serde_json::Value {
    match value {
        AMQPValue::LongString(bytes) => String::from_utf8_lossy(bytes.as_bytes()).into(),
        AMQPValue::ByteArray(bytes) => String::from_utf8_lossy(bytes.as_slice()).into(),
        AMQPValue::FieldArray(values) => values.as_slice().iter().map(to_json).collect(),
        AMQPValue::FieldTable(table) => {
            table.inner().iter().map(|(name, value)| (name.to_string(), to_json(value))).collect()
        }
        // Serde writes each of the others as `{"its type": its value}`.
        scalar => match serde_json::to_value(scalar) {
            Ok(serde_json::Value::Object(tagged)) => tagged.into_values().next().into(),
            _ => serde_json::Value::Null,
        },
    }
}
