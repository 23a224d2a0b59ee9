//! Schedules.

use super::Answer;
use super::queues::ask_each;
use crate::extract::{ADMIN, As, JsonBody, On, READ, Segments};
use crate::problem::Problem;
use crate::values::{self, Length};
use crate::{Addressing, App, shapes};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use duely::{Bytes, Queue, Schedule, ScheduleInfo};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Whose {
    /// Only this queue's.
    queue: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Schedules {
    #[schema(value_type = Vec<shapes::Schedule>)]
    schedules: Vec<ScheduleInfo>,
}

/// List the schedules
#[utoipa::path(
    get, path = "/v1/schedules", tag = "schedules", security(("token" = ["read"])), params(Whose),
    responses((status = 200, description = "Those of the token's queues.", body = Schedules)),
)]
pub(super) async fn list_schedules(
    As(caller, whose): As<READ, Whose>,
    State(app): State<App>,
) -> Answer<Schedules> {
    let schedules_of = |queue: Queue<Bytes>| async move { queue.schedules().await };
    let schedules = match whose.queue {
        Some(queue) => {
            caller.require_queue(&queue)?;
            schedules_of(app.duely.queue(queue)).await?
        }
        None => ask_each(&app, &caller, schedules_of).await?.concat(),
    };
    Ok(Json(Schedules { schedules }))
}

/// A schedule: `cron` or `every`, and the job that each tick makes.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "cron": "0 6 * * MON", "tz": "Europe/Paris", "payload": "weekly" })))]
pub(super) struct Rule {
    /// Five fields, or six with seconds first.
    cron: Option<String>,
    /// The zone of `cron`. The default is UTC.
    tz: Option<String>,
    every: Option<Length>,
    /// A string, or any other JSON value, which is taken as its exact text.
    #[serde(default, deserialize_with = "values::text")]
    #[schema(value_type = Option<Value>)]
    payload: Option<String>,
    /// Keeps two ticks from running at once.
    key: Option<String>,
}

/// Add a schedule, or change the one of this name
#[utoipa::path(
    put, path = "/v1/schedules/{queue}/{name}", tag = "schedules", security(("token" = ["admin"])),
    request_body = Rule,
    responses((status = 200, description = "The schedule is stored.", body = shapes::Schedule)),
)]
pub(super) async fn put_schedule(
    On(queue, _): On<ADMIN>,
    State(app): State<App>,
    path: Segments,
    JsonBody(rule): JsonBody<Rule>,
) -> Answer<ScheduleInfo> {
    let schedule = match (rule.cron, rule.tz, rule.every) {
        (Some(line), zone, None) => Schedule::cron(&line, zone.as_deref().unwrap_or("UTC")),
        (None, None, Some(Length(period))) => Schedule::every(period),
        _ => return Err(Problem::invalid("give `cron`, with or without `tz`, or else `every`")),
    };
    let mut addressing = Addressing { key: rule.key, ..Addressing::default() };
    app.admit(queue.name(), &mut addressing)?;
    let schedule = schedule.payload(Bytes::from(rule.payload.unwrap_or_default()));
    let schedule = addressing.key.into_iter().fold(schedule, Schedule::key);
    Ok(Json(queue.schedule(path.get("name"), schedule).await?))
}

/// Remove a schedule
#[utoipa::path(
    delete, path = "/v1/schedules/{queue}/{name}", tag = "schedules",
    security(("token" = ["admin"])),
    responses((status = 204, description = "It is gone. Jobs that it has made stay.")),
)]
pub(super) async fn remove_schedule(
    On(queue, _): On<ADMIN>,
    path: Segments,
) -> Result<StatusCode, Problem> {
    let name = path.get("name");
    if queue.unschedule(name).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    Err(Problem::not_found(format!("queue `{}` has no schedule {name:?}", queue.name())))
}
