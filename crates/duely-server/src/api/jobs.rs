//! Finding jobs, and changing one.

use super::Answer;
use crate::extract::{ADMIN, JsonBody, On, READ, SEND, Segments};
use crate::problem::Problem;
use crate::values::{self, Length};
use crate::{App, shapes};
use axum::Json;
use axum::extract::State;
use duely::{Bytes, Cancel, ErrorKind, Filter, JobInfo, JobState, Page, Queue, When, Why};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Listing {
    /// Only jobs in this state.
    #[param(value_type = Option<shapes::JobState>)]
    state: Option<JobState>,
    /// Only jobs with this key.
    key: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default, deserialize_with = "values::count")]
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

pub(super) fn filter(state: Option<JobState>, key: Option<String>) -> Filter {
    let filter = Filter::all().state(state);
    match key {
        Some(key) => filter.key(key),
        None => filter,
    }
}

/// List jobs
///
/// Waiting jobs come first, in due order; then running, dead and done ones.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/jobs", tag = "jobs", security(("token" = ["read"])),
    params(Listing), responses((status = 200, description = "A page.", body = shapes::Page)),
)]
pub(super) async fn list_jobs(On(queue, listing): On<READ, Listing>) -> Answer<Page> {
    let Listing { state, key, cursor, limit } = listing;
    Ok(Json(queue.list(&filter(state, key), cursor.as_deref(), limit.unwrap_or(100)).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Which {
    /// The id or address, when the path has `-` for it. Clients drop `.` and `..` from a path.
    id: Option<String>,
}

impl Which {
    fn id(self, path: &Segments) -> Result<String, Problem> {
        match (path.get("id"), self.id) {
            (id, None) => Ok(id.into()),
            ("-", Some(id)) => Ok(id),
            _ => Err(Problem::invalid("with `id` in the query, write `-` for it in the path")),
        }
    }
}

fn missing(queue: &Queue<Bytes>, id: &str) -> Problem {
    let hint = "one that is done stays only for `keep_done`";
    Problem::not_found(format!("queue `{}` has no job {id:?}; {hint}", queue.name()))
}

/// Get a job
///
/// The unfinished job with this id, or else the latest that is dead or done. Here and on every
/// route that takes an id, a job's `address` means that one record.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/jobs/{id}", tag = "jobs", security(("token" = ["read"])),
    params(Which), responses((status = 200, description = "The job.", body = shapes::Job)),
)]
pub(super) async fn get_job(
    State(app): State<App>,
    On(queue, which): On<READ, Which>,
    path: Segments,
) -> Answer<JobInfo> {
    let id = which.id(&path)?;
    let mut job = queue.get(&id).await?;
    if job.is_none() && app.catch_up(queue.name()).await? {
        job = queue.get(&id).await?;
    }
    job.map(Json).ok_or_else(|| missing(&queue, &id))
}

/// Say why a job has not run, or what became of it
#[utoipa::path(
    get, path = "/v1/queues/{queue}/jobs/{id}/why", tag = "jobs", security(("token" = ["read"])),
    params(Which), responses((status = 200, description = "The reason.", body = shapes::Why)),
)]
pub(super) async fn why(
    State(app): State<App>,
    On(queue, which): On<READ, Which>,
    path: Segments,
) -> Answer<Why> {
    let id = which.id(&path)?;
    let mut why = queue.why(&id).await?;
    if why.is_none() && app.catch_up(queue.name()).await? {
        why = queue.why(&id).await?;
    }
    why.map(Json).ok_or_else(|| missing(&queue, &id))
}

/// A new due time.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "in": "5m" })))]
pub(super) struct NewTime {
    #[serde(rename = "in")]
    after: Option<Length>,
    /// RFC 3339, `2027-01-02 15:04:05`, or Unix seconds or milliseconds.
    #[serde(default, deserialize_with = "values::text")]
    at: Option<String>,
    /// The zone of a time that names none. The default is the server's.
    tz: Option<String>,
}

impl NewTime {
    /// The time may be in the body or, as it is for a send, in the query.
    pub(super) fn or_in_query(
        self,
        after: Option<Length>,
        at: Option<String>,
        tz: Option<String>,
    ) -> Result<When, Problem> {
        let in_body = values::when(self.after, self.at.as_deref(), self.tz.as_deref())?;
        let in_query = values::when(after, at.as_deref(), tz.as_deref())?;
        in_body.xor(in_query).ok_or_else(|| {
            Problem::invalid(r#"give the new time once, as `in` or `at`: {"in":"5m"}"#)
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WhichAndWhen {
    id: Option<String>,
    #[serde(rename = "in")]
    after: Option<Length>,
    at: Option<String>,
    tz: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Moved {
    id: String,
    #[schema(value_type = shapes::Time)]
    due: String,
}

/// Give a waiting job a new due time
#[utoipa::path(
    patch, path = "/v1/queues/{queue}/jobs/{id}", tag = "jobs", security(("token" = ["send"])),
    params(Which), request_body = NewTime,
    responses((status = 200, description = "The job is moved.", body = Moved)),
)]
pub(super) async fn reschedule_job(
    State(app): State<App>,
    On(queue, WhichAndWhen { id, after, at, tz }): On<SEND, WhichAndWhen>,
    path: Segments,
    JsonBody(time): JsonBody<NewTime>,
) -> Answer<Moved> {
    let id = Which { id }.id(&path)?;
    let when = time.or_in_query(after, at, tz)?;
    let mut moved = queue.reschedule(&id, when).await;
    let is_missing = moved.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if is_missing && app.catch_up(queue.name()).await? {
        moved = queue.reschedule(&id, when).await;
    }
    let due = moved?;
    Ok(Json(Moved { id, due: duely_syntax::format_time(due) }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Changed {
    id: String,
    /// `cancelled`, `was_running`, `retried` or `discarded`.
    outcome: &'static str,
}

/// A [`Changed`] whose outcome is in the library's own words.
#[derive(Serialize)]
pub(super) struct Cancelled {
    id: String,
    outcome: Cancel,
}

/// Cancel an unfinished job
#[utoipa::path(
    delete, path = "/v1/queues/{queue}/jobs/{id}", tag = "jobs", security(("token" = ["send"])),
    params(Which), responses((status = 200, description = "It will not run again.", body = Changed)),
)]
pub(super) async fn cancel_job(
    State(app): State<App>,
    On(queue, which): On<SEND, Which>,
    path: Segments,
) -> Answer<Cancelled> {
    let id = which.id(&path)?;
    let outcome = cancel(&app, &queue, &id).await?;
    if outcome == Cancel::NotFound {
        let detail = format!("queue `{}` has no unfinished job {id:?}", queue.name());
        return Err(Problem::not_found(detail));
    }
    Ok(Json(Cancelled { id, outcome }))
}

/// Cancels the stored job at once, and then any with its id that was still on its way.
async fn cancel(app: &App, queue: &Queue<Bytes>, id: &str) -> Result<Cancel, Problem> {
    let stored = queue.cancel(id).await?;
    let arrived = match app.catch_up(queue.name()).await {
        Ok(true) => queue.cancel(id).await?,
        Ok(false) => Cancel::NotFound,
        Err(problem) if stored == Cancel::NotFound => return Err(problem),
        Err(_) => Cancel::NotFound,
    };
    Ok(if stored == Cancel::NotFound { arrived } else { stored })
}

/// Make a dead job ready again
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs/{id}/retry", tag = "jobs",
    security(("token" = ["admin"])),
    params(Which), responses((status = 200, description = "The job is ready.", body = Changed)),
)]
pub(super) async fn retry_job(
    On(queue, which): On<ADMIN, Which>,
    path: Segments,
) -> Answer<Changed> {
    let id = which.id(&path)?;
    queue.retry(&id).await?;
    Ok(Json(Changed { id, outcome: "retried" }))
}

/// Remove a dead job
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs/{id}/discard", tag = "jobs",
    security(("token" = ["admin"])),
    params(Which), responses((status = 200, description = "The job is gone.", body = Changed)),
)]
pub(super) async fn discard_job(
    On(queue, which): On<ADMIN, Which>,
    path: Segments,
) -> Answer<Changed> {
    let id = which.id(&path)?;
    queue.discard(&id).await?;
    Ok(Json(Changed { id, outcome: "discarded" }))
}
