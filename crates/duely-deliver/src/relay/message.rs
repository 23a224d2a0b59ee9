//! An AMQP message as a job, and back.
//!
//! The body is the payload. The properties are kept as AMQP encodes them, so that every header
//! keeps its type.

use crate::error::{Error, Result};
use data_encoding::BASE64;
use duely::{Bytes, Job, NewJob};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::protocol::basic::{gen_properties, parse_properties};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use std::collections::BTreeMap;
use std::time::Duration;

const ROUTING_KEY: &str = "amqp-routing-key";
const PROPERTIES: &str = "amqp-properties";
/// Says that the properties were too large for a header, and start the payload instead.
const IN_PAYLOAD: &str = "in-payload";
/// In base64 this leaves room for the routing key within a job's 8 KiB of headers.
const LARGEST_IN_HEADER: usize = 5600;

pub(super) struct Message {
    pub routing_key: ShortString,
    pub properties: BasicProperties,
    pub body: Bytes,
}

impl Message {
    pub(super) fn received(delivery: &mut Delivery) -> Self {
        let (routing_key, properties) = (delivery.routing_key.clone(), delivery.properties.clone());
        let mut message =
            Self { routing_key, properties, body: std::mem::take(&mut delivery.data).into() };
        // The intake's own queue adds these, and they say nothing of the message.
        for name in ["x-delivery-count", "x-acquired-count"] {
            if message.header(name).is_some() {
                message.edit_headers(|headers| drop(headers.remove(name)));
            }
        }
        message
    }

    /// A job that did not come from the broker goes as a persistent message.
    pub(super) fn of_job(job: &Job<Bytes>) -> Result<Self> {
        let damaged = || Error::new(format!("the job's `{PROPERTIES}` header is damaged"));
        let (payload, key) = (job.payload(), job.header(ROUTING_KEY).unwrap_or_default());
        let (body, properties) = match job.header(PROPERTIES) {
            None => (&payload[..], BasicProperties::default().with_delivery_mode(2)),
            Some(IN_PAYLOAD) => parse_properties(&payload[..]).map_err(|_| damaged())?,
            Some(text) => {
                let encoded = BASE64.decode(text.as_bytes()).map_err(|_| damaged())?;
                (&payload[..], parse_properties(&encoded[..]).map_err(|_| damaged())?.1)
            }
        };
        let routing_key = ShortString::try_new(key)
            .map_err(|_| Error::new("the routing key is longer than 255 bytes"))?;
        Ok(Self { routing_key, properties, body: payload.slice_ref(body) })
    }

    pub(super) fn to_job(&self) -> Result<NewJob<Bytes>> {
        let encoded =
            gen_properties(&self.properties)(Vec::new().into()).map_err(Error::new)?.write;
        let job = match encoded.len() {
            ..=LARGEST_IN_HEADER => {
                NewJob::new(&self.body).header(PROPERTIES, BASE64.encode(&encoded))
            }
            _ => NewJob::new([&encoded, &self.body[..]].concat()).header(PROPERTIES, IN_PAYLOAD),
        };
        let job = job.header(ROUTING_KEY, self.routing_key.as_str()).after(self.delay()?);
        Ok(match self.scalar("x-duely-id")? {
            Some(id) => job.id(id),
            None => job,
        })
    }

    /// The same message with the reason why it was not held.
    pub(super) fn refused(mut self, reason: &str, own_user: &str) -> Self {
        let text = |text: &str| AMQPValue::LongString(text.into());
        self.edit_headers(|headers| drop(headers.insert("x-duely-reason".into(), text(reason))));
        // The broker would act on these two: it drops what has expired, and refuses another user.
        let Self { properties, .. } = &self;
        let (expiration, user) = (properties.expiration().clone(), properties.user_id().clone());
        if let Some(expiration) = expiration {
            let kept = text(expiration.as_str());
            self.edit_headers(|headers| drop(headers.insert("x-duely-expiration".into(), kept)));
            self.properties = self.properties.with_expiration("315360000000".into());
        }
        if let Some(user) = user {
            let kept = text(user.as_str());
            self.edit_headers(|headers| drop(headers.insert("x-duely-user-id".into(), kept)));
            self.properties = self.properties.with_user_id(ShortString::truncated(own_user));
        }
        self
    }

    pub(super) fn has_key_and_body_of(&self, other: &Delivery) -> bool {
        self.routing_key == other.routing_key && self.body == other.data
    }

    pub(super) fn has_headers_of(&self, other: &Delivery) -> bool {
        self.properties.headers() == other.properties.headers()
    }

    fn delay(&self) -> Result<Duration> {
        let Some(text) = self.scalar("x-delay")? else { return Ok(Duration::ZERO) };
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

    fn edit_headers(&mut self, edit: impl FnOnce(&mut BTreeMap<ShortString, AMQPValue>)) {
        let mut headers = self.properties.headers().clone().unwrap_or_default().inner().clone();
        edit(&mut headers);
        self.properties =
            std::mem::take(&mut self.properties).with_headers(FieldTable::from(headers));
    }
}
