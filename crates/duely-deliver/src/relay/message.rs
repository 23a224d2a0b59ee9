//! An AMQP message as a job, and back.
//!
//! The body is the payload. The properties are kept as AMQP encodes them, so that every header
//! keeps its type.

use crate::error::{Error, Result};
use data_encoding::BASE64;
use duely::{Bytes, NewJob};
use duely_amqp::{Publication, UNREADABLE_HEADER, text};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::protocol::basic::{gen_properties, parse_properties};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use std::collections::BTreeMap;
use std::time::Duration;

// The headers of a message.
const DELAY: &str = "x-delay";
const ID: &str = "x-duely-id";
const CANCEL: &str = "x-duely-cancel";
const MARKER: &str = "x-duely-marker";

// The headers of a job.
const ROUTING_KEY: &str = "amqp-routing-key";
const PROPERTIES: &str = "amqp-properties";
/// Says that the properties were too large for a header, and start the payload instead.
const IN_PAYLOAD: &str = "in-payload";
/// In base64 this leaves room for the routing key within a job's 8 KiB of headers.
const LARGEST_IN_HEADER: usize = 5600;
/// The longest `expiration` that RabbitMQ takes: ten years.
const NEVER: &str = "315360000000";

#[derive(Clone, Default)]
pub(super) struct Message {
    routing_key: ShortString,
    properties: BasicProperties,
    body: Bytes,
}

/// A message in the form that the store keeps.
#[derive(Clone)]
pub(super) struct Storable {
    pub id: Option<String>,
    delay: Duration,
    routing_key: ShortString,
    properties: String,
    payload: Bytes,
}

impl Storable {
    pub(super) fn is_due_soon(&self) -> bool {
        self.delay < Duration::from_mins(1)
    }

    /// The job has no expiry. A message's `expiration` starts when it reaches its consumer's queue.
    pub(super) fn to_job(&self) -> NewJob<Bytes> {
        let job = NewJob::new(&self.payload)
            .header(PROPERTIES, &self.properties)
            .header(ROUTING_KEY, self.routing_key.as_str())
            .after(self.delay);
        match &self.id {
            Some(id) => job.id(id),
            None => job,
        }
    }
}

impl Message {
    pub(super) fn received(delivery: &mut Delivery) -> Self {
        let mut message = Self {
            routing_key: delivery.routing_key.clone(),
            properties: delivery.properties.clone(),
            body: std::mem::take(&mut delivery.data).into(),
        };
        // The inbox adds these, and they say nothing of the message.
        message.remove_header("x-delivery-count");
        message.remove_header("x-acquired-count");
        if message.header(UNREADABLE_HEADER).is_some() {
            let key = message.routing_key.as_str();
            tracing::warn!(
                key,
                "a message has text that is not UTF-8; see its {UNREADABLE_HEADER}"
            );
        }
        message
    }

    pub(super) fn marker(token: &str) -> Self {
        let mut marker = Self::default();
        marker.set_header(MARKER, token);
        // A relay that does not know markers cannot read this, and so will not pass one on.
        marker.set_header(DELAY, "never");
        marker
    }

    /// A job that did not come from the broker goes as a persistent message.
    pub(super) fn of_job(payload: &Bytes, headers: &BTreeMap<String, String>) -> Result<Self> {
        let damaged = || Error::new(format!("the job's `{PROPERTIES}` header is damaged"));
        let (body, properties) = match headers.get(PROPERTIES).map(String::as_str) {
            None => (&payload[..], BasicProperties::default().with_delivery_mode(2)),
            Some(IN_PAYLOAD) => parse_properties(&payload[..]).map_err(|_| damaged())?,
            Some(text) => {
                let encoded = BASE64.decode(text.as_bytes()).map_err(|_| damaged())?;
                let (_, properties) = parse_properties(&encoded[..]).map_err(|_| damaged())?;
                (&payload[..], properties)
            }
        };
        let key = headers.get(ROUTING_KEY).map_or("", String::as_str);
        let routing_key = ShortString::try_new(key)
            .map_err(|_| Error::new("the routing key is longer than 255 bytes"))?;
        Ok(Self { routing_key, properties, body: payload.slice_ref(body) })
    }

    pub(super) fn to_storable(&self) -> Result<Storable> {
        let encoded =
            gen_properties(&self.properties)(Vec::new().into()).map_err(Error::new)?.write;
        let (properties, payload) = if encoded.len() <= LARGEST_IN_HEADER {
            (BASE64.encode(&encoded), self.body.clone())
        } else {
            (IN_PAYLOAD.into(), [&encoded, &self.body[..]].concat().into())
        };
        Ok(Storable {
            delay: self.delay()?,
            id: self.scalar(ID)?,
            routing_key: self.routing_key.clone(),
            properties,
            payload,
        })
    }

    /// The message, bound for this exchange.
    pub(super) fn to(&self, exchange: &ShortString) -> Publication {
        let Self { routing_key, properties, body } = self.clone();
        Publication { exchange: exchange.clone(), routing_key, properties, body }
    }

    /// The same message with the reason why it was not held.
    pub(super) fn refused(&self, reason: &str, own_user: &str) -> Self {
        let mut refused = self.clone();
        refused.set_header("x-duely-reason", reason);
        // The broker would act on these two: it drops what has expired, and refuses another user.
        if let Some(expiration) = self.properties.expiration() {
            refused.set_header("x-duely-expiration", expiration.as_str());
            refused.properties = refused.properties.with_expiration(NEVER.into());
        }
        if let Some(user) = self.properties.user_id() {
            refused.set_header("x-duely-user-id", user.as_str());
            refused.properties = refused.properties.with_user_id(ShortString::truncated(own_user));
        }
        refused
    }

    /// The other properties are left out: a client that publishes again may give the copy a new
    /// `message_id` or `timestamp`.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        self.routing_key == other.routing_key
            && self.body == other.body
            && self.properties.headers() == other.properties.headers()
    }

    pub(super) fn marker_token(&self) -> Result<Option<String>> {
        self.scalar(MARKER)
    }

    pub(super) fn id_to_cancel(&self) -> Result<Option<String>> {
        self.scalar(CANCEL)
    }

    fn delay(&self) -> Result<Duration> {
        let Some(text) = self.scalar(DELAY)? else { return Ok(Duration::ZERO) };
        let millis = text.trim().parse::<f64>().ok().filter(|millis| millis.is_finite());
        let millis = millis.ok_or_else(|| {
            let start: String = text.chars().take(40).collect();
            Error::new(format!("`x-delay` is {start:?}, not a number of milliseconds"))
        })?;
        // The cast makes a negative delay zero, and an endless one too long for the store.
        Ok(Duration::from_millis(millis.ceil() as u64))
    }

    /// A header that holds text or a number, as text. Clients differ in the type that they choose.
    fn scalar(&self, name: &str) -> Result<Option<String>> {
        use AMQPValue::*;
        let refusal = || Error::new(format!("`{name}` is neither a number nor text"));
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).map_err(|_| refusal());
        Ok(Some(match self.header(name) {
            None | Some(Void) => return Ok(None),
            Some(ShortShortInt(number)) => number.to_string(),
            Some(ShortShortUInt(number)) => number.to_string(),
            Some(ShortInt(number)) => number.to_string(),
            Some(ShortUInt(number)) => number.to_string(),
            Some(LongInt(number)) => number.to_string(),
            Some(LongUInt(number)) => number.to_string(),
            Some(LongLongInt(number)) => number.to_string(),
            Some(Float(number)) => number.to_string(),
            Some(Double(number)) => number.to_string(),
            Some(DecimalValue(number)) => {
                format!("{}e-{}", number.value.cast_signed(), number.scale)
            }
            Some(LongString(string)) => text(string.as_bytes())?,
            Some(ByteArray(bytes)) => text(bytes.as_slice())?,
            Some(_) => return Err(refusal()),
        }))
    }

    fn header(&self, name: &str) -> Option<&AMQPValue> {
        self.properties.headers().as_ref()?.inner().get(name)
    }

    fn set_header(&mut self, name: &str, value: &str) {
        let mut headers = self.properties.headers().clone().unwrap_or_default();
        headers.insert(name.into(), text(value));
        self.properties = std::mem::take(&mut self.properties).with_headers(headers);
    }

    fn remove_header(&mut self, name: &str) {
        let Some(headers) = self.properties.headers().as_ref().filter(|it| it.contains_key(name))
        else {
            return;
        };
        let mut headers = headers.inner().clone();
        headers.remove(name);
        self.properties =
            std::mem::take(&mut self.properties).with_headers(FieldTable::from(headers));
    }
}
