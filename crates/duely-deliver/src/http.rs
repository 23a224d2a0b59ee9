//! One request to a destination. Nothing that leaves this module quotes its credentials.

use crate::error::{Error, Result};
use crate::route::Target;
use crate::secret::{Secret, scrub};
use duely::Bytes;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::{Duration, SystemTime};

pub(crate) const JSON: &str = "application/json; charset=utf-8";
/// How much of a reply is read.
const LONGEST_REPLY: usize = 64 * 1024;

pub(crate) struct Client {
    client: reqwest::Client,
    headers: HeaderMap,
    timeout: Duration,
}

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Client {
    pub(crate) fn new(headers: &BTreeMap<String, Secret>, timeout: Duration) -> Result<Self> {
        if timeout.is_zero() {
            return Err(Error::new("`timeout` is zero"));
        }
        let header = |(name, value): (&String, &Secret)| {
            let header = name.parse().ok().zip(value.reveal().parse().ok());
            let (name, mut value): (HeaderName, HeaderValue) = header
                .ok_or_else(|| Error::new(format!("header {name:?} is not valid in HTTP")))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        let client = reqwest::Client::builder()
            .user_agent(concat!("duely/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(timeout)
            .build()
            .map_err(|error| Error::new(causes(error)).context("cannot make an HTTP client"))?;
        Ok(Self { client, headers: headers.iter().map(header).collect::<Result<_>>()?, timeout })
    }

    pub(crate) async fn post(
        &self,
        target: &Target<'_>,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Reply> {
        let request = self.client.post(target.url.clone()).body(body);
        let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
        let mut response = request.headers(self.headers.clone()).send().await.map_err(|error| {
            Error::new(match error.is_timeout() {
                true => format!("no reply within {}", duely_syntax::format_duration(self.timeout)),
                false => self.quote(target, &causes(error)),
            })
        })?;
        // The status stands even if the body breaks off.
        let mut body = Vec::new();
        while body.len() < LONGEST_REPLY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        Ok(Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: String::from_utf8_lossy(&body).into_owned(),
        })
    }

    /// Makes a receiver's words fit for a log or a listing: one short line with no secret.
    pub(crate) fn quote(&self, target: &Target<'_>, text: &str) -> String {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        let text = scrub(text, &target.url, headers.chain(target.secret));
        text.trim().chars().take(400).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

impl Reply {
    /// Its status and body, which have yet to be [quoted](Client::quote).
    pub(crate) fn describe(&self) -> String {
        let (status, body) = (self.status, self.body.trim());
        match body {
            _ if status.is_redirection() => format!("HTTP {status}: redirects are not followed"),
            "" => format!("HTTP {status}"),
            _ => format!("HTTP {status}: {body}"),
        }
    }

    /// The wait that the receiver asks for, kept between a second and a day.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        let header = self.headers.get(RETRY_AFTER).or(self.headers.get("x-ogw-ratelimit-reset"))?;
        let text = header.to_str().ok()?.trim();
        let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
        let wait = text.parse().ok().map(Duration::from_secs);
        let wait = wait.or_else(|| httpdate::parse_http_date(text).ok().map(until))?;
        Some(wait.clamp(Duration::from_secs(1), Duration::from_hours(24)))
    }
}

fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
