//! Queues: their counts, settings, keys and workers.

use super::Answer;
use crate::auth::Caller;
use crate::extract::{ADMIN, As, JsonBody, On, READ};
use crate::values::{self, Length};
use crate::{App, Server, shapes};
use axum::Json;
use axum::extract::State;
use duely::{Bytes, Counts, KeyInfo, Queue, Setting, Settings, WorkerInfo};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

/// Asks each queue that the caller reaches, a few at a time, and answers in order of their names.
pub(super) async fn ask_each<T, F: Future<Output = duely::Result<T>>>(
    server: &Server,
    caller: &Caller,
    ask: impl Fn(Queue<Bytes>) -> F,
) -> duely::Result<Vec<T>> {
    let mut names = server.duely.queues().await?;
    names.retain(|name| caller.reaches(name));
    stream::iter(names).map(|name| ask(server.duely.queue(name))).buffered(16).try_collect().await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Summary {
    pub name: String,
    #[serde(flatten)]
    #[schema(value_type = shapes::Counts)]
    pub counts: Counts,
}

pub(super) async fn summary(queue: Queue<Bytes>) -> duely::Result<Summary> {
    Ok(Summary { name: queue.name().into(), counts: queue.stats().await? })
}

#[derive(Serialize, ToSchema)]
pub(super) struct Queues {
    queues: Vec<Summary>,
}

/// List the queues, with their counts
#[utoipa::path(
    get, path = "/v1/queues", tag = "queues", security(("token" = ["read"])),
    responses((status = 200, description = "Those that the token reaches.", body = Queues)),
)]
pub(super) async fn list_queues(As(caller, _): As<READ>, State(app): State<App>) -> Answer<Queues> {
    Ok(Json(Queues { queues: ask_each(&app, &caller, summary).await? }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Details {
    #[serde(flatten)]
    summary: Summary,
    #[schema(value_type = Vec<shapes::Setting>)]
    settings: Vec<Setting>,
}

async fn details(queue: Queue<Bytes>) -> Answer<Details> {
    let (summary, settings) = tokio::try_join!(summary(queue.clone()), queue.settings())?;
    Ok(Json(Details { summary, settings }))
}

/// Get a queue's counts and settings
#[utoipa::path(
    get, path = "/v1/queues/{queue}", tag = "queues", security(("token" = ["read"])),
    responses((status = 200, description = "The queue.", body = Details)),
)]
pub(super) async fn get_queue(On(queue, _): On<READ>) -> Answer<Details> {
    details(queue).await
}

/// Settings by name. `null` takes one back.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Object, examples(json!({ "key_rate": "20/1m", "paused": false, "lease": null })))]
pub(super) struct Changes(BTreeMap<String, Value>);

/// Change a queue's settings, or pause it
///
/// What is set here wins over code and config files, until it is taken back. `"paused": false`
/// ends a pause, whoever asked for it.
#[utoipa::path(
    patch, path = "/v1/queues/{queue}", tag = "queues", security(("token" = ["admin"])),
    request_body = Changes,
    responses((status = 200, description = "The queue as it now is.", body = Details)),
)]
pub(super) async fn change_queue(
    On(queue, _): On<ADMIN>,
    JsonBody(Changes(changes)): JsonBody<Changes>,
) -> Answer<Details> {
    let mut set = Settings::new();
    let mut unset = Vec::new();
    let mut resumes = false;
    for (name, value) in changes {
        match value {
            // As a plain setting it would also override a pause that a config file declares later.
            value if name == "paused" && (value == false || value == "false") => resumes = true,
            Value::Null => unset.push(name),
            Value::String(text) => set = set.setting(&name, text),
            value => set = set.setting(&name, value),
        }
    }
    // Checked first, so that a bad request changes nothing.
    set.check()?;
    queue.unset(&unset).await?;
    queue.set(set).await?;
    if resumes {
        queue.resume().await?;
    }
    details(queue).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct KeyRange {
    /// Where to start, in byte order.
    #[serde(default)]
    from: String,
    #[serde(default, deserialize_with = "values::count")]
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Keys {
    #[schema(value_type = Vec<shapes::Key>)]
    keys: Vec<KeyInfo>,
    /// The `from` of the next page, unless this is the last.
    next: Option<String>,
}

/// List the keys that have unfinished jobs
#[utoipa::path(
    get, path = "/v1/queues/{queue}/keys", tag = "queues", security(("token" = ["read"])),
    params(KeyRange), responses((status = 200, description = "A page.", body = Keys)),
)]
pub(super) async fn list_keys(On(queue, range): On<READ, KeyRange>) -> Answer<Keys> {
    let limit = range.limit.unwrap_or(100);
    let keys = queue.keys(&range.from, limit).await?;
    let mut next = None;
    if let Some(last) = keys.get(limit - 1) {
        next =
            queue.keys(&last.key, 2).await?.into_iter().map(|it| it.key).find(|it| *it > last.key);
    }
    Ok(Json(Keys { keys, next }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Workers {
    workers: Vec<Listening>,
}

#[derive(Serialize, ToSchema)]
struct Listening {
    #[serde(flatten)]
    #[schema(value_type = shapes::Worker)]
    worker: WorkerInfo,
    /// Whether it is still there.
    listening: bool,
}

/// List the workers of the last hour
#[utoipa::path(
    get, path = "/v1/queues/{queue}/workers", tag = "queues", security(("token" = ["read"])),
    responses((status = 200, description = "The latest first.", body = Workers)),
)]
pub(super) async fn list_workers(On(queue, _): On<READ>) -> Answer<Workers> {
    let (workers, counts) = tokio::try_join!(queue.workers(), queue.stats())?;
    let describe =
        |worker: WorkerInfo| Listening { listening: worker.is_listening(counts.at), worker };
    Ok(Json(Workers { workers: workers.into_iter().map(describe).collect() }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Timeline {
    steps: Vec<Step>,
}

/// The jobs that fall due after the step before, and within this long from now.
#[derive(Serialize, ToSchema)]
struct Step {
    /// `0s` for the jobs that are due, and `null` for the last step, which has no end.
    #[schema(value_type = Option<Length>)]
    within: Option<String>,
    jobs: u64,
}

/// Count the waiting jobs by when they fall due
#[utoipa::path(
    get, path = "/v1/queues/{queue}/timeline", tag = "queues", security(("token" = ["read"])),
    responses((status = 200, description = "The nearest first.", body = Timeline)),
)]
pub(super) async fn timeline(On(queue, _): On<READ>) -> Answer<Timeline> {
    let steps = queue.timeline().await?.into_iter();
    let steps = steps
        .map(|it| Step { within: it.within.map(duely_syntax::format_duration), jobs: it.jobs });
    Ok(Json(Timeline { steps: steps.collect() }))
}
