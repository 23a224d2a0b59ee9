//! Changing every job that matches.

use super::Answer;
use super::jobs::{NewTime, filter};
use crate::extract::{ADMIN, JsonBody, NoBody, On};
use crate::values::Length;
use crate::{App, shapes};
use axum::Json;
use axum::extract::State;
use duely::{Filter, JobState};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Matching {
    /// Only jobs in this state.
    #[param(value_type = Option<shapes::JobState>)]
    state: Option<JobState>,
    /// Only jobs with this key.
    key: Option<String>,
}

impl Matching {
    pub(super) fn filter(self) -> Filter {
        filter(self.state, self.key)
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Count {
    /// How many jobs were changed.
    count: u64,
}

/// Retry every dead job that matches
#[utoipa::path(
    post, path = "/v1/queues/{queue}/retry", tag = "bulk", security(("token" = ["admin"])),
    params(Matching), responses((status = 200, description = "They are ready.", body = Count)),
)]
pub(super) async fn retry_all(On(queue, jobs): On<ADMIN, Matching>, _: NoBody) -> Answer<Count> {
    Ok(Json(Count { count: queue.retry_all(&jobs.filter()).await? }))
}

/// Cancel every unfinished job that matches
#[utoipa::path(
    post, path = "/v1/queues/{queue}/cancel", tag = "bulk", security(("token" = ["admin"])),
    params(Matching), responses((status = 200, description = "They are cancelled.", body = Count)),
)]
pub(super) async fn cancel_all(
    State(app): State<App>,
    On(queue, jobs): On<ADMIN, Matching>,
    _: NoBody,
) -> Answer<Count> {
    app.try_to_catch_up(queue.name()).await;
    Ok(Json(Count { count: queue.cancel_all(&jobs.filter()).await? }))
}

/// Remove every job that matches, dead and done ones too
#[utoipa::path(
    post, path = "/v1/queues/{queue}/purge", tag = "bulk", security(("token" = ["admin"])),
    params(Matching), responses((status = 200, description = "They are gone.", body = Count)),
)]
pub(super) async fn purge(
    State(app): State<App>,
    On(queue, jobs): On<ADMIN, Matching>,
    _: NoBody,
) -> Answer<Count> {
    app.try_to_catch_up(queue.name()).await;
    Ok(Json(Count { count: queue.purge(&jobs.filter()).await? }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MatchingAndWhen {
    state: Option<JobState>,
    key: Option<String>,
    #[serde(rename = "in")]
    after: Option<Length>,
    at: Option<String>,
    tz: Option<String>,
}

/// Give every waiting job that matches a new due time
#[utoipa::path(
    post, path = "/v1/queues/{queue}/reschedule", tag = "bulk", security(("token" = ["admin"])),
    params(Matching), request_body = NewTime,
    responses((status = 200, description = "They are moved.", body = Count)),
)]
pub(super) async fn reschedule_all(
    State(app): State<App>,
    On(queue, MatchingAndWhen { state, key, after, at, tz }): On<ADMIN, MatchingAndWhen>,
    JsonBody(time): JsonBody<NewTime>,
) -> Answer<Count> {
    let when = time.or_in_query(after, at, tz)?;
    app.try_to_catch_up(queue.name()).await;
    Ok(Json(Count { count: queue.reschedule_all(&filter(state, key), when).await? }))
}
