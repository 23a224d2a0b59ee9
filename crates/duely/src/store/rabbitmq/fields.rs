//! The values in a table of headers, which any client may have written in any type.

use lapin::types::{AMQPValue, FieldTable};

pub(super) fn integer(number: u64) -> AMQPValue {
    AMQPValue::LongLongInt(number as i64)
}

pub(super) fn string(table: &FieldTable, name: &str) -> Option<String> {
    table.inner().get(name).map(to_text)
}

pub(super) fn number(table: &FieldTable, name: &str) -> Option<u64> {
    match table.inner().get(name)? {
        AMQPValue::LongLongInt(number) => (*number).try_into().ok(),
        // Scripting languages write a time as a float or as text.
        other => to_text(other).parse::<f64>().ok().map(|number| number.ceil() as u64),
    }
}

/// Text as it is, and anything else as JSON.
pub(super) fn to_text(value: &AMQPValue) -> String {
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
