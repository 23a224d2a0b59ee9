//! Reading a request. Each refusal is a [`Problem`], and the caller is checked before the rest.

use crate::App;
use crate::auth::{Caller, Role};
use crate::body::read;
use crate::problem::Problem;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use duely::Queue;
use duely_syntax::with_name_meant;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;

const MAX_JSON: usize = 2 << 20;

// A type cannot take an enum as a parameter, so these index `Role::ALL`.
pub(crate) const SEND: usize = Role::Send as usize;
pub(crate) const WORK: usize = Role::Work as usize;
pub(crate) const READ: usize = Role::Read as usize;
pub(crate) const ADMIN: usize = Role::Admin as usize;

/// The options of a route that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoOptions {}

/// A caller who has the role, and the query's options.
pub(crate) struct As<const ROLE: usize, O = NoOptions>(pub Arc<Caller>, pub O);

impl<const ROLE: usize, O: DeserializeOwned> FromRequestParts<App> for As<ROLE, O> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let caller = app.auth.caller(&parts.headers)?;
        caller.require(Role::ALL[ROLE])?;
        Ok(Self(caller.clone(), options(parts)?))
    }
}

/// The path's queue, on which the caller has the role, and the query's options.
pub(crate) struct On<const ROLE: usize, O = NoOptions>(pub Queue<Bytes>, pub O);

impl<const ROLE: usize, O: DeserializeOwned> FromRequestParts<App> for On<ROLE, O> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let caller = app.auth.caller(&parts.headers)?;
        caller.require(Role::ALL[ROLE])?;
        let path = Segments::from_request_parts(parts, app).await?;
        caller.require_queue(path.get("queue"))?;
        Ok(Self(app.duely.queue(path.get("queue")), options(parts)?))
    }
}

/// The parameters in the path, decoded.
pub(crate) struct Segments(RawPathParams);

impl Segments {
    pub(crate) fn get(&self, name: &str) -> &str {
        // The last, as the path that the router is mounted on may use the same name.
        self.0.iter().filter(|(key, _)| *key == name).last().map_or("", |(_, value)| value)
    }
}

impl FromRequestParts<App> for Segments {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        RawPathParams::from_request_parts(parts, app).await.map(Self).map_err(Problem::invalid)
    }
}

fn options<O: DeserializeOwned>(parts: &Parts) -> Result<O, Problem> {
    let query = parts.uri.query().unwrap_or_default();
    // The parser would put U+FFFD in place of bad bytes, and two ids could become one.
    if percent_encoding::percent_decode_str(query).decode_utf8().is_err() {
        return Err(Problem::invalid("the query is not percent-encoded UTF-8"));
    }
    let query = serde_html_form::Deserializer::from_bytes(query.as_bytes());
    serde_path_to_error::deserialize(query).map_err(|error| misread("query", &error))
}

fn misread<E: std::fmt::Display>(part: &str, error: &serde_path_to_error::Error<E>) -> Problem {
    // Serde's words are not JSON's.
    let message =
        error.inner().to_string().replace("map, expected a sequence", "object, expected an array");
    let has_no_place = error.path().iter().len() == 0 || message.starts_with("unknown field");
    let message = with_name_meant(&message);
    if has_no_place {
        Problem::invalid(format!("in the {part}: {message}"))
    } else {
        Problem::invalid(format!("in `{}` of the {part}: {message}", error.path()))
    }
}

/// A body that is a job's payload.
pub(crate) struct Payload(pub Bytes);

impl FromRequest<App> for Payload {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let limit = app.duely.max_payload();
        read(request.into_body(), "payload", limit, &app.body_budget).await.map(Self)
    }
}

/// A JSON body, whatever its `Content-Type` says, since `curl -d` calls everything a form. No body
/// at all reads as `{}`.
pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let body = read(request.into_body(), "body", MAX_JSON, &app.body_budget).await?;
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let mut json =
            serde_json::Deserializer::from_slice(if text.is_empty() { b"{}" } else { text });
        let value = serde_path_to_error::deserialize(&mut json);
        let value = value.map_err(|error| misread("JSON body", &error))?;
        json.end().map_err(|error| Problem::invalid(format!("in the JSON body: {error}")))?;
        Ok(Self(value))
    }
}

/// No body, or `{}`. A filter that was put there by mistake must not come to mean every job.
pub(crate) struct NoBody;

impl FromRequest<App> for NoBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        match read(request.into_body(), "body", MAX_JSON, &app.body_budget).await?.trim_ascii() {
            b"" | b"{}" => Ok(Self),
            _ => Err(Problem::invalid("this takes no body; its options go in the query")),
        }
    }
}
