//! What a destination answered.

use crate::quote::Quoter;
use duely_syntax::{parse_duration, parse_time};
use jiff::tz::TimeZone;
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
        // A proxy may join the header to its own, as in `60, 120`.
        let longest_listed = || {
            let waits: Option<Vec<_>> = text.split(',').map(read_wait).collect();
            waits?.into_iter().max()
        };
        let wait = read_wait(text).or_else(longest_listed)?;
        Some(wait.clamp(SHORTEST_WAIT, LONGEST_WAIT))
    }
}

/// The standard has whole seconds and HTTP dates. Services also send fractions, durations such as
/// `60s`, Unix times and dates in other forms.
fn read_wait(text: &str) -> Option<Duration> {
    /// No receiver asks for thirty years, so a number from here on is a Unix time.
    const FIRST_UNIX_TIME: f64 = 1e9;
    let text = text.trim();
    let seconds = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite());
    if seconds.is_none_or(|seconds| seconds >= FIRST_UNIX_TIME)
        && let Ok(time) = parse_time(text, &TimeZone::UTC)
    {
        let time = SystemTime::try_from(time).ok()?;
        return Some(time.duration_since(SystemTime::now()).unwrap_or_default());
    }
    match seconds {
        Some(it) => Some(Duration::from_secs_f64(it.clamp(0.0, LONGEST_WAIT.as_secs_f64()))),
        None => parse_duration(text).ok(),
    }
}

/// A code, which some services write as a string.
pub(crate) fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
