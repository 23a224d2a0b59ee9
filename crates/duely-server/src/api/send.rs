//! Sending one job, to a queue or a topic.

use crate::extract::{As, On, Payload, SEND, Segments};
use crate::problem::Problem;
use crate::values::{self, Length};
use crate::{Addressing, App, Server, shapes, stopped};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use duely::{Bytes, ErrorKind, Outcome, Priority, Published, Sent};
use serde::Deserialize;
use std::time::Duration;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// The delay.
    #[serde(rename = "in")]
    after: Option<Length>,
    /// The due time: RFC 3339, `2027-01-02 15:04:05`, or Unix seconds or milliseconds.
    at: Option<String>,
    /// The zone of a time that names none. The default is the server's.
    tz: Option<String>,
    /// While this id is taken, sending it again keeps the first job.
    id: Option<String>,
    /// Derives the id from the key and the payload.
    #[serde(default, deserialize_with = "values::flag")]
    unique: bool,
    /// If the id is taken, swaps that job for this one.
    #[serde(default, deserialize_with = "values::flag")]
    replace: bool,
    /// Jobs with one key run one at a time, in due order.
    key: Option<String>,
    #[serde(default)]
    #[param(value_type = shapes::Priority)]
    priority: Priority,
    /// The job is dead if it is still waiting after this long.
    #[serde(alias = "expires-in")]
    expires_in: Option<Length>,
    /// A header of the job, as `NAME=VALUE`.
    #[serde(default)]
    header: Vec<String>,
    /// How long to wait for room in a full queue or key: at most 60s.
    #[serde(default, deserialize_with = "values::wait")]
    #[param(value_type = Length)]
    wait: Duration,
    /// Where to deliver the job, if the queue's `allow` lists it.
    url: Option<String>,
}

impl Options {
    fn addressing(&mut self) -> Result<Addressing, Problem> {
        let header = |header: &String| match header.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Err(Problem::invalid("write each `header` as NAME=VALUE")),
        };
        let headers = self.header.iter().map(header).collect::<Result<_, _>>()?;
        Ok(Addressing { key: self.key.take(), url: self.url.take(), headers })
    }
}

/// A send and a publish have the same methods, but no trait in common.
macro_rules! with_options {
    ($job:expr, $options:ident, $addressing:ident) => {{
        let mut job = $job.priority($options.priority).wait_for_room($options.wait);
        if let Some(when) =
            values::when($options.after, $options.at.as_deref(), $options.tz.as_deref())?
        {
            job = job.at(when);
        }
        if let Some(id) = $options.id {
            job = job.id(id);
        }
        if $options.unique {
            job = job.unique();
        }
        if $options.replace {
            job = job.replace();
        }
        if let Some(Length(life)) = $options.expires_in {
            job = job.expires_in(life);
        }
        if let Some(key) = $addressing.key {
            job = job.key(key);
        }
        $addressing.headers.into_iter().fold(job, |job, (name, value)| job.header(name, value))
    }};
}

/// Send a job
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs", tag = "jobs", security(("token" = ["send"])),
    params(Options),
    request_body(content = Option<String>, content_type = "text/plain", description = "The payload: any bytes, of any content type."),
    responses(
        (status = 201, description = "The job is stored.", body = shapes::Sent),
        (status = 200, description = "Its id was taken: kept or replaced.", body = shapes::Sent),
    ),
)]
pub(super) async fn send(
    On(queue, mut options): On<SEND, Options>,
    State(app): State<App>,
    Payload(payload): Payload,
) -> Result<(StatusCode, Json<Sent>), Problem> {
    let mut addressing = options.addressing()?;
    app.admit(queue.name(), &mut addressing)?;
    let sending = with_options!(queue.send(payload), options, addressing);
    let sent = unless_stopped(&app, options.wait, sending).await?;
    Ok((status([&sent]), Json(sent)))
}

/// Send a copy to every queue of a topic
#[utoipa::path(
    post, path = "/v1/topics/{topic}/jobs", tag = "topics", security(("token" = ["send"])),
    params(Options),
    request_body(content = Option<String>, content_type = "text/plain", description = "The payload: any bytes, of any content type."),
    responses(
        (status = 201, description = "Every copy is stored.", body = shapes::Published),
        (status = 200, description = "Every queue had the id.", body = shapes::Published),
    ),
)]
pub(super) async fn publish(
    As(caller, mut options): As<SEND, Options>,
    State(app): State<App>,
    path: Segments,
    Payload(payload): Payload,
) -> Result<(StatusCode, Json<Published>), Problem> {
    let topic = path.get("topic");
    let addressing = options.addressing()?;
    if addressing.url.is_some() {
        return Err(Problem::invalid("`url` is for one queue, and a topic would copy it to all"));
    }
    if caller.queues.is_some() || !app.gates.is_empty() {
        let bindings = match app.duely.bindings().await {
            // A broker cannot list them, and each gate's listener checks again.
            Err(error) if error.kind() == ErrorKind::Unsupported && caller.queues.is_none() => {
                Vec::new()
            }
            bindings => bindings?,
        };
        for queue in bindings.iter().filter(|it| it.topic == topic).map(|it| &it.queue) {
            if !caller.reaches(queue) {
                let detail = format!("topic `{topic}` has a queue that the token may not send to");
                return Err(Problem::forbidden(detail));
            }
            // All copies are alike, so each gate checks the job, and none changes it.
            app.admit(queue, &mut addressing.clone())?;
        }
    }
    let topic = app.duely.topic::<Bytes>(topic);
    let publishing = with_options!(topic.publish(payload), options, addressing);
    let published = unless_stopped(&app, options.wait, publishing).await?;
    Ok((status(published.queues.values()), Json(published)))
}

fn status<'a>(copies: impl IntoIterator<Item = &'a Sent>) -> StatusCode {
    let mut copies = copies.into_iter().peekable();
    // A broker names no copies, and each is new.
    match copies.peek().is_none() || copies.any(|sent| sent.outcome == Outcome::Created) {
        true => StatusCode::CREATED,
        false => StatusCode::OK,
    }
}

/// A wait for room must not hold up a shutdown.
async fn unless_stopped<T>(
    server: &Server,
    wait: Duration,
    sending: impl IntoFuture<Output = duely::Result<T>>,
) -> Result<T, Problem> {
    if wait.is_zero() {
        return Ok(sending.await?);
    }
    let giving_up = async {
        stopped(&mut server.stopping.subscribe()).await;
        // Time enough for a send that found room.
        tokio::time::sleep(Duration::from_millis(500)).await;
    };
    tokio::select! {
        sent = sending => Ok(sent?),
        () = giving_up => Err(Problem::uncertain("the server stopped while the job waited for room")),
    }
}
