//! Errors: at start-up, and as `application/problem+json`.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use duely::ErrorKind;
use serde::Serialize;
use std::fmt::{self, Display};
use utoipa::ToSchema;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// A server cannot be set up as asked. The text holds no secret.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Why a request failed, in the form of RFC 9457.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    /// The status in words.
    title: &'static str,
    status: u16,
    /// The kind of failure, for programs.
    code: &'static str,
    /// The cause, for people.
    detail: String,
    /// How many jobs of an import, or copies of a message, were stored before the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<usize>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, detail: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { title, status: status.as_u16(), code, detail: detail.to_string(), stored: None }
    }

    pub(crate) fn invalid(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", detail)
    }

    pub(crate) fn forbidden(detail: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub(crate) fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub(crate) fn too_large(detail: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    }

    pub(crate) fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    }

    pub(crate) fn uncertain(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "uncertain", detail)
    }

    /// This problem's words, with the status and code of its cause.
    pub(crate) fn because_of(self, cause: Self) -> Self {
        Self { detail: self.detail, stored: self.stored, ..cause }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}

impl From<duely::Error> for Problem {
    fn from(error: duely::Error) -> Self {
        let problem = match error.kind() {
            ErrorKind::Invalid => Self::invalid(&error),
            ErrorKind::TooLarge => Self::too_large(&error),
            ErrorKind::Forbidden => Self::forbidden(&error),
            ErrorKind::NotFound => Self::not_found(&error),
            ErrorKind::Full => Self::new(StatusCode::TOO_MANY_REQUESTS, "full", &error),
            ErrorKind::Conflict => Self::new(StatusCode::CONFLICT, "conflict", &error),
            ErrorKind::Unsupported => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, "unsupported", &error)
            }
            ErrorKind::Unavailable => Self::unavailable(&error),
            ErrorKind::Uncertain => Self::uncertain(&error),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "store", &error),
        };
        Self { stored: Some(error.stored()).filter(|&stored| stored > 0), ..problem }
    }
}

impl From<duely_syntax::Error> for Problem {
    fn from(error: duely_syntax::Error) -> Self {
        Self::invalid(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it was made from a status");
        if status.is_server_error() {
            tracing::warn!(code = self.code, error = self.detail, "a request failed");
        }
        let advice = match self.code {
            "full" | "unavailable" => Some((header::RETRY_AFTER, "1")),
            "unauthorized" => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let mut response = (status, axum::Json(self)).into_response();
        for (name, value) in advice.into_iter().chain([(header::CONTENT_TYPE, MEDIA_TYPE)]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}
