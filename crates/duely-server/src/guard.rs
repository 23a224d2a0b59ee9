//! What every request passes first: the rules that keep other people's web pages out.

use crate::App;
use crate::problem::Problem;
use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::IpAddr;
use std::time::Instant;
use tracing::Level;

pub(crate) async fn guard(State(app): State<App>, request: Request, next: Next) -> Response {
    // The route, and never the URL, whose query can hold a destination's secret.
    let to_log = tracing::enabled!(Level::DEBUG).then(|| {
        let route = request.extensions().get::<MatchedPath>().cloned();
        (request.method().clone(), route, Instant::now())
    });
    let mut response = match check(&request, app.auth.is_loopback()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if let Some((method, route, began)) = to_log {
        let route = route.as_ref().map(MatchedPath::as_str);
        let status = response.status().as_u16();
        tracing::debug!(%method, route, status, took = ?began.elapsed(), "request");
    }
    response
}

fn check(request: &Request, loopback: bool) -> Result<(), Problem> {
    let authority = || request.uri().authority().map(Authority::as_str);
    let host = header_of(request, "host").or_else(authority);
    // A page can point its own name at 127.0.0.1, and its requests are then not cross-site.
    if loopback && !host.is_none_or(is_local) {
        let detail = "without a token this server answers only to localhost and loopback addresses";
        return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_host", detail));
    }
    let cross_site = match (header_of(request, "sec-fetch-site"), header_of(request, "origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => false,
        (Some(_), _) => !follows_link_to_dashboard(request),
        // Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback.
        (None, Some(origin)) => !is_origin_of(origin, host),
    };
    if cross_site {
        let detail = "requests from another site's pages are refused; call the API from a server";
        return Err(Problem::new(StatusCode::FORBIDDEN, "cross_site", detail));
    }
    Ok(())
}

/// A value that is not text matches nothing, rather than counting as absent.
fn header_of<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_origin_of(origin: &str, host: Option<&str>) -> bool {
    let Some((_scheme, origin)) = origin.split_once("://") else { return false };
    host.is_some_and(|host| origin.eq_ignore_ascii_case(host))
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

/// The page that holds the link can neither read the dashboard nor act through it.
fn follows_link_to_dashboard(request: &Request) -> bool {
    request.method() == Method::GET
        && request.uri().path() == "/"
        && header_of(request, "sec-fetch-dest") == Some("document")
}
