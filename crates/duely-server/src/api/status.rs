//! The server's own state, and the caller's.

use super::Answer;
use super::queues::ask_each;
use crate::extract::{As, READ};
use crate::problem::Problem;
use crate::{App, Role, prometheus, shapes};
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use duely::{Counts, ErrorKind, Finding, Queue};
use serde::Serialize;
use std::time::Duration;
use tokio::time::timeout;
use utoipa::ToSchema;

/// Less than a probe or a scrape is usually given.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, ToSchema)]
pub(super) struct Me {
    /// The token's name, if it has one.
    name: Option<String>,
    /// All that the caller has: an admin has every role.
    roles: Vec<Role>,
    /// The queues that the caller is limited to, or `null`. A `*` ends a prefix.
    queues: Option<Vec<String>>,
    namespace: String,
    /// The version of the server.
    version: &'static str,
}

/// Say what the caller may do
#[utoipa::path(
    get, path = "/v1/me", tag = "server", security(("token" = [])),
    responses((status = 200, description = "The caller.", body = Me)),
)]
pub(super) async fn me(State(app): State<App>, headers: HeaderMap) -> Answer<Me> {
    let caller = app.auth.caller(&headers)?;
    Ok(Json(Me {
        name: caller.name.clone(),
        roles: Role::ALL.into_iter().filter(|&role| caller.has(role)).collect(),
        queues: caller.queues.clone(),
        namespace: app.duely.namespace().into(),
        version: env!("CARGO_PKG_VERSION"),
    }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Findings {
    #[schema(value_type = Vec<shapes::Finding>)]
    findings: Vec<Finding>,
}

/// Check the store, and look for queues that nobody reads
#[utoipa::path(
    get, path = "/v1/doctor", tag = "server", security(("token" = ["read"])),
    responses((status = 200, description = "What was found, good or bad.", body = Findings)),
)]
pub(super) async fn doctor(As(caller, _): As<READ>, State(app): State<App>) -> Answer<Findings> {
    caller.require_every_queue()?;
    Ok(Json(Findings { findings: app.duely.doctor().await? }))
}

/// Say that the process is alive
#[utoipa::path(
    get, path = "/healthz", tag = "server",
    responses((status = 200, description = "It is.", body = String)),
)]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Say whether the store answers
#[utoipa::path(
    get, path = "/readyz", tag = "server",
    responses((status = 200, description = "It does.", body = String)),
)]
pub(super) async fn readiness(State(app): State<App>) -> Result<&'static str, Problem> {
    if *app.stopping.borrow() {
        return Err(Problem::unavailable("the server is stopping"));
    }
    // The cause stays out of the answer, which needs no token.
    store_answers(&app)
        .await
        .then_some("ok\n")
        .ok_or_else(|| Problem::unavailable("the store does not answer"))
}

async fn store_answers(app: &App) -> bool {
    matches!(timeout(PATIENCE, app.duely.queue::<()>("readyz").stats()).await, Ok(Ok(_)))
}

/// Get metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "server", security(("token" = ["read"])),
    responses((status = 200, description = "Those of the token's queues.", body = String)),
)]
pub(super) async fn metrics(
    State(app): State<App>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let caller = app.auth.caller(&headers)?;
    caller.require(Role::Read)?;
    let queues = match timeout(PATIENCE, ask_each(&app, caller, counts)).await {
        Ok(Ok(queues)) => Some(queues),
        // A broker cannot list its queues.
        Ok(Err(error)) if error.kind() == ErrorKind::Unsupported => {
            store_answers(&app).await.then(Vec::new)
        }
        _ => None,
    };
    let mut text = prometheus::render_store(queues.as_deref());
    text.extend(app.metrics.as_ref().map(|metrics| metrics.render(caller)));
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

async fn counts(queue: Queue<Bytes>) -> duely::Result<(String, Counts)> {
    Ok((queue.name().into(), queue.stats().await?))
}
