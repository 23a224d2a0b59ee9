//! What a destination answered.

use crate::quote::Quoter;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;
use std::time::{Duration, SystemTime};

/// Where JSON replies usually give the number of an error, and its text.
const CODE_FIELDS: [&str; 5] = ["code", "errcode", "errorCode", "error_code", "status"];
const TEXT_FIELDS: [&str; 6] = ["msg", "message", "errmsg", "errorMessage", "detail", "error"];

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_hours(24);

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// It may repeat the request's credentials, so it reaches an error only through `quoter`.
    pub body: String,
    pub quoter: Quoter,
}

impl Reply {
    /// Its status, and as much of its body as is safe in a log or a listing.
    pub(crate) fn describe(&self) -> String {
        let mut parts = vec![format!("HTTP {}", self.status)];
        if self.status.is_redirection() {
            parts.push("redirects are not followed".into());
        } else if let Ok(json @ Value::Object(_)) = serde_json::from_str(&self.body) {
            let code = CODE_FIELDS.iter().find_map(|&field| number(&json[field]));
            parts.extend(code.map(|code| format!("code {}", self.quoter.code(code))));
            let text = TEXT_FIELDS.iter().find_map(|&field| json[field].as_str());
            parts.extend(text.and_then(|text| self.quoter.words(text)));
        } else if !self.body.starts_with('<') {
            // An HTML page is left out: it says no more than its status.
            parts.extend(self.quoter.words(&self.body));
        }
        parts.join(": ")
    }

    /// The wait that the receiver asks for, kept between a second and a day.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        let header = self.headers.get(RETRY_AFTER).or(self.headers.get("x-ogw-ratelimit-reset"))?;
        let text = header.to_str().ok()?.trim();
        let wait = match text.parse::<f64>() {
            // The standard has only whole seconds, but services send fractions too.
            Ok(seconds) if seconds.is_finite() => {
                Duration::from_secs_f64(seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64()))
            }
            _ => {
                let date = httpdate::parse_http_date(text).ok()?;
                date.duration_since(SystemTime::now()).unwrap_or_default()
            }
        };
        Some(wait.clamp(SHORTEST_WAIT, LONGEST_WAIT))
    }
}

/// A code, which some services write as a string.
pub(crate) fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
