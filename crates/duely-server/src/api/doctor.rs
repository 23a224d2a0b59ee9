//! The doctor's findings.

use super::Answer;
use crate::App;
use crate::extract::{As, READ};
use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub(super) struct Findings {
    #[schema(value_type = Vec<crate::shapes::Finding>)]
    findings: Vec<duely::Finding>,
}

/// Check the store, and look for due jobs that nobody reads
#[utoipa::path(
    get, path = "/v1/doctor", tag = "server", security(("token" = ["read"])),
    responses((status = 200, description = "All that was checked.", body = Findings)),
)]
pub(super) async fn doctor(As(caller, _): As<READ>, State(app): State<App>) -> Answer<Findings> {
    caller.require_every_queue()?;
    Ok(Json(Findings { findings: app.duely.doctor().await? }))
}
