//! One request to a destination.

use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::quote::Quoter;
use crate::reply::Reply;
use crate::secret::Secret;
use duely::Bytes;
use duely_syntax::format_duration;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::Duration;

pub(crate) const JSON: &str = "application/json; charset=utf-8";
/// How many bytes of a reply are read.
const LONGEST_REPLY: usize = 1 << 20;

pub(crate) struct Client {
    client: reqwest::Client,
    headers: HeaderMap,
    timeout: Duration,
}

/// Why a request got no reply.
pub(crate) struct NoReply {
    pub timed_out: bool,
    pub error: Error,
}

impl Client {
    pub(crate) fn new(
        headers: &BTreeMap<String, Secret>,
        timeout: Duration,
        uses_tls: bool,
    ) -> Result<Self> {
        if timeout.is_zero() {
            return Err(Error::new("`timeout` is zero"));
        }
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("duely/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .timeout(timeout)
        };
        let client = match builder().build() {
            // A small container has no CA roots, and plain HTTP needs none. They are still loaded
            // where they exist, for a proxy that is reached by TLS.
            Err(_) if !uses_tls => builder().tls_certs_only([]).build(),
            built => built,
        };
        let client = client.map_err(|error| {
            Error::new(format!(
                "cannot make an HTTPS client ({}); install the system's CA certificates, or name \
                 a file of them in SSL_CERT_FILE",
                causes(error)
            ))
        })?;
        let headers = headers.iter().map(|(name, value)| secret_header(name, value));
        Ok(Self { client, headers: headers.collect::<Result<_>>()?, timeout })
    }

    pub(crate) async fn post(
        &self,
        destination: &Destination<'_>,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Reply, NoReply> {
        let mut request = self.client.post(destination.url.clone()).body(body.clone());
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let sent = request.headers(self.headers.clone()).send().await;
        let mut response = sent.map_err(|error| self.no_reply(error))?;
        // The status stands even if the body breaks off.
        let mut received = Vec::new();
        while received.len() < LONGEST_REPLY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            received.extend(chunk);
        }
        Ok(Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: String::from_utf8_lossy(&received).trim_start_matches('\u{feff}').trim().into(),
            quoter: Quoter::new(destination, &self.headers, body),
        })
    }

    fn no_reply(&self, error: reqwest::Error) -> NoReply {
        let timed_out = error.is_timeout();
        let cause = if timed_out {
            format!("no reply within {}", format_duration(self.timeout))
        } else {
            causes(error)
        };
        NoReply { timed_out, error: Error::new(cause) }
    }
}

fn secret_header(name: &str, value: &Secret) -> Result<(HeaderName, HeaderValue)> {
    let Ok(name) = name.parse::<HeaderName>() else {
        // It is not quoted, since it may be a whole header line with its value.
        return Err(Error::new("a name under `headers` is not valid in HTTP"));
    };
    let Ok(mut value) = value.reveal().parse::<HeaderValue>() else {
        return Err(Error::new(format!("header {name:?} is not valid in HTTP")));
    };
    value.set_sensitive(true);
    Ok((name, value))
}

/// An error with all its causes, and without the URL that it would print.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
