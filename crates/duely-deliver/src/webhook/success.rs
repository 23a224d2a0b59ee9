//! What a webhook's reply must say for its job to be done.

use crate::error::{Error, Result};
use serde_json::Value;

/// A delivery's `success`.
pub(super) struct Success(Value);

impl Success {
    pub(super) fn new(expected: Value) -> Result<Self> {
        if has_empty_part(&expected) {
            return Err(Error::new(
                "`success` has an empty table or list; write it like `{ code = 0 }` or `\"OK\"`",
            ));
        }
        Ok(Self(expected))
    }

    pub(super) fn is_met_by(&self, body: &str) -> bool {
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        matches(&self.0, &body)
    }
}

fn has_empty_part(expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.is_empty() || fields.values().any(has_empty_part),
        Value::Array(choices) => choices.is_empty() || choices.iter().any(has_empty_part),
        _ => false,
    }
}

fn matches(expected: &Value, found: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, it)| matches(it, &found[name])),
        Value::Array(choices) => choices.iter().any(|choice| matches(choice, found)),
        // Gson writes a whole number in a map as `200.0`.
        Value::Number(number) if found.is_f64() => number.as_f64() == found.as_f64(),
        // Services write a code now as `0` and now as `"0"`.
        _ => as_text(expected) == as_text(found),
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
