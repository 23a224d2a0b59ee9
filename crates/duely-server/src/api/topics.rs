//! Topics and their bindings.

use super::Answer;
use crate::App;
use crate::extract::{ADMIN, As, On, READ, Segments};
use crate::problem::Problem;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use duely::Bytes;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub(super) struct Topics {
    topics: Vec<Topic>,
}

#[derive(Serialize, ToSchema)]
struct Topic {
    name: String,
    queues: Vec<String>,
}

/// List the topics, with their queues
#[utoipa::path(
    get, path = "/v1/topics", tag = "topics", security(("token" = ["read"])),
    responses((status = 200, description = "Those of the token's queues.", body = Topics)),
)]
pub(super) async fn list_topics(As(caller, _): As<READ>, State(app): State<App>) -> Answer<Topics> {
    let mut bindings = app.duely.bindings().await?;
    bindings.retain(|binding| caller.reaches(&binding.queue));
    let topics = bindings.chunk_by(|a, b| a.topic == b.topic).map(|bindings| Topic {
        name: bindings[0].topic.clone(),
        queues: bindings.iter().map(|binding| binding.queue.clone()).collect(),
    });
    Ok(Json(Topics { topics: topics.collect() }))
}

/// Give a queue a copy of each later message
#[utoipa::path(
    put, path = "/v1/topics/{topic}/queues/{queue}", tag = "topics",
    security(("token" = ["admin"])), responses((status = 204, description = "The queue is bound.")),
)]
pub(super) async fn bind(
    As(caller, _): As<ADMIN>,
    State(app): State<App>,
    path: Segments,
) -> Result<StatusCode, Problem> {
    // Otherwise a limited token could have any topic copied into a queue that it reads.
    caller.require_every_queue()?;
    app.duely.topic::<Bytes>(path.get("topic")).bind(path.get("queue")).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Stop copying a topic to a queue
#[utoipa::path(
    delete, path = "/v1/topics/{topic}/queues/{queue}", tag = "topics",
    security(("token" = ["admin"])), responses((status = 204, description = "It is unbound.")),
)]
pub(super) async fn unbind(
    On(queue, _): On<ADMIN>,
    State(app): State<App>,
    path: Segments,
) -> Result<StatusCode, Problem> {
    let topic = path.get("topic");
    let queue = queue.name();
    match app.duely.topic::<Bytes>(topic).unbind(queue).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::not_found(format!("queue `{queue}` is not bound to `{topic}`"))),
    }
}
