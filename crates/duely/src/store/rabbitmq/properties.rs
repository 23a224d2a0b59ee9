//! A job in AMQP's terms: the body is the payload, and the rest is in properties.
//!
//! Any client may have written what is read here, so every part is optional.

use super::fields::{integer, number, string, to_text};
use super::layout::{Destination, LAYOUT, UNADDRESSED};
use super::message::{Message, Passthrough};
use super::publish::Parcel;
use super::time::{now, serial};
use crate::Failure;
use crate::model::codec::{Headers, decode_headers, encode_headers};
use crate::model::id::{self, Handle};
use crate::model::time::{LATEST, Millis, from_millis, to_millis};
use crate::store::{Due, NUMBER_LIMIT, Record};
use duely_amqp::text;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use std::sync::Arc;

/// All properties must fit in one frame of 128 KiB, with room for ten errors.
const HEADER_ROOM: usize = 96 << 10;
const PERSISTENT: u8 = 2;
/// What follows `duely-` in each header that this release writes.
const KNOWN_HEADERS: [&str; 14] = [
    "attempts",
    "died-at",
    "due",
    "errors",
    "expires-at",
    "format",
    "headers",
    "id",
    "idempotency-key",
    "lapses",
    "queue",
    "sent-at",
    "serial",
    "topic",
];

impl Message {
    pub(super) fn parcel(&self, destination: Destination) -> Parcel {
        self.pack(destination, Some(self.record.due))
    }

    /// A parcel with no due time, which leaves that to the `delay` of each queue that gets it.
    pub(super) fn undated_parcel(&self, destination: Destination) -> Parcel {
        self.pack(destination, None)
    }

    fn pack(&self, destination: Destination, due: Option<Millis>) -> Parcel {
        let mut table = self.write_headers(due);
        if let Destination::Rung(..) | Destination::Foot(_) = destination {
            table.insert("duely-queue".into(), text(&self.queue));
        }
        if let Some(topic) = &self.topic
            && !destination.is_topic()
        {
            table.insert("duely-topic".into(), text(topic));
        }
        let mut properties = self.passthrough.properties.clone();
        if is_short(self.id()) {
            properties = properties.with_message_id(self.id().into());
            if properties.correlation_id().is_none() {
                properties = properties.with_correlation_id(self.id().into());
            }
        } else {
            table.insert("duely-id".into(), text(self.id()));
        }
        let properties = properties
            .with_delivery_mode(PERSISTENT)
            .with_timestamp(self.record.sent_at / 1000)
            .with_headers(table);
        Parcel { destination, properties, payload: self.record.payload.clone() }
    }

    /// Headers are built anew each time: the broker would take its own `x-death` for a cycle.
    fn write_headers(&self, due: Option<Millis>) -> FieldTable {
        let record = &self.record;
        let mut table = self.passthrough.newer_headers.clone();
        let mut awkward = Headers::new();
        for (name, value) in decode_headers(&record.headers) {
            if is_short(&name) && !is_reserved(&name) {
                table.insert(name.into(), text(value));
            } else {
                awkward.insert(name, value);
            }
        }
        if !awkward.is_empty() {
            let json = encode_headers(&awkward).to_vec();
            table.insert("duely-headers".into(), AMQPValue::LongString(json.into()));
        }
        let nonzero = |count: u32| (count > 0).then_some(count.into());
        for (name, value) in [
            ("duely-format", Some(self.passthrough.format.max(LAYOUT))),
            ("duely-serial", Some(record.serial)),
            ("duely-sent-at", Some(record.sent_at)),
            ("duely-due", due),
            ("duely-expires-at", record.expires),
            ("duely-died-at", self.died),
            ("duely-attempts", nonzero(record.attempts)),
            ("duely-lapses", nonzero(record.lapses)),
        ] {
            if let Some(value) = value {
                table.insert(name.into(), integer(value));
            }
        }
        if let Some(key) = &record.idempotency_key {
            table.insert("duely-idempotency-key".into(), text(key));
        }
        if !record.errors.is_empty() {
            let failures = Failure::decode(&record.errors).into_iter().map(write_failure);
            let failures: Vec<_> = failures.collect();
            table.insert("duely-errors".into(), AMQPValue::FieldArray(failures.into()));
        }
        table
    }

    /// Reads a message of `queue`, which has this `delay`.
    pub(super) fn read(delivery: Delivery, queue: Arc<str>, delay: Millis) -> Self {
        let properties = &delivery.properties;
        let none = FieldTable::default();
        let table = properties.headers().as_ref().unwrap_or(&none);
        let time = |name| number(table, name).map(|time| time.min(LATEST));
        let count = |name| number(table, name).map_or(0, |it| it.min(u32::MAX.into()) as u32);

        let known_serial = number(table, "duely-serial").filter(|&it| it < NUMBER_LIMIT);
        let stamp = properties.timestamp().map(|seconds| seconds.saturating_mul(1000).min(now()));
        // It may have been sent at the very end of that millisecond.
        let after_delay = |sent_at: Millis| Due::After(delay).resolve(sent_at * 1000 + 999, 0);
        let handle = Handle::Chosen(read_id(properties, table));
        let due = time("duely-due").or(time("duely-sent-at").map(after_delay)).unwrap_or_else(now);
        let sent_at = time("duely-sent-at").or(stamp).unwrap_or_else(now);
        let record = Record {
            idempotency_key: string(table, "duely-idempotency-key"),
            expires: time("duely-expires-at"),
            attempts: count("duely-attempts"),
            lapses: count("duely-lapses"),
            errors: Failure::encode(&read_failures(table)).into(),
            headers: encode_headers(&read_headers(table)),
            payload: delivery.data.into(),
            ..Record::plain(handle, known_serial.unwrap_or_else(serial), due, sent_at)
        };
        Self {
            queue,
            topic: read_name(table, "duely-topic"),
            record,
            died: time("duely-died-at"),
            passthrough: read_passthrough(properties, table),
        }
    }

    /// Reads a message that is on the ladder, where it names its own queue.
    pub(super) fn read_from_ladder(delivery: Delivery) -> Self {
        let table = delivery.properties.headers().as_ref();
        let queue = table.and_then(|table| read_name(table, "duely-queue"));
        Self::read(delivery, queue.unwrap_or_else(|| UNADDRESSED.into()), 0)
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

fn read_id(properties: &BasicProperties, table: &FieldTable) -> String {
    let candidates = [
        string(table, "duely-id"),
        properties.message_id().as_ref().map(ShortString::to_string),
        properties.correlation_id().as_ref().map(ShortString::to_string),
    ];
    candidates.into_iter().flatten().find(|id| !id.is_empty()).unwrap_or_else(id::random)
}

/// The name of a queue or a topic.
fn read_name(table: &FieldTable, header: &str) -> Option<Arc<str>> {
    let name = string(table, header)?;
    duely_syntax::check_name("queue", &name).ok()?;
    Some(name.into())
}

fn read_passthrough(properties: &BasicProperties, table: &FieldTable) -> Passthrough {
    let format = number(table, "duely-format").unwrap_or(LAYOUT);
    let mut newer_headers = FieldTable::default();
    if format > LAYOUT {
        for (name, value) in table {
            if name.as_str().strip_prefix("duely-").is_some_and(|it| !KNOWN_HEADERS.contains(&it)) {
                newer_headers.insert(name.clone(), value.clone());
            }
        }
    }
    Passthrough { properties: worth_keeping(properties), format, newer_headers }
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
    let mut properties = BasicProperties::default();
    for (value, set) in kept {
        if let Some(value) = value {
            properties = set(properties, value.clone());
        }
    }
    properties
}

fn read_headers(table: &FieldTable) -> Headers {
    let plain = table.inner().iter().filter(|(name, _)| !is_reserved(name.as_str()));
    let plain = plain.map(|(name, value)| (name.to_string(), to_text(value)));
    let awkward = decode_headers(string(table, "duely-headers").unwrap_or_default().as_bytes());
    let mut headers = Headers::new();
    let mut room = HEADER_ROOM;
    for (name, value) in plain.chain(awkward) {
        // AMQP adds six bytes to each, for its type and two lengths.
        let size = name.len() + value.len() + 6;
        if size <= room {
            room -= size;
            headers.insert(name, value);
        }
    }
    headers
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
    table.insert("spent-attempt".into(), AMQPValue::Boolean(failure.spent_attempt));
    AMQPValue::FieldTable(table)
}

fn read_failures(table: &FieldTable) -> Vec<Failure> {
    let stored = table.inner().get("duely-errors").and_then(AMQPValue::as_array);
    let mut failures = Vec::new();
    for value in stored.into_iter().flat_map(|stored| stored.as_slice()) {
        failures.extend(read_failure(value, &failures));
    }
    failures
}

fn read_failure(value: &AMQPValue, earlier: &[Failure]) -> Option<Failure> {
    let table = value.as_field_table()?;
    let attempt = number(table, "attempt")?.try_into().ok()?;
    let spent_attempt = table.inner().get("spent-attempt").and_then(AMQPValue::as_bool);
    Some(Failure {
        at: from_millis(number(table, "at")?.min(LATEST)),
        attempt,
        spent_attempt: spent_attempt.unwrap_or_else(|| Failure::seems_spent(attempt, earlier)),
        error: string(table, "error")?,
    })
}
