//! Jobs in and out as JSON Lines, in constant memory.

use super::Answer;
use super::bulk::Matching;
use crate::body::Lines;
use crate::extract::{ADMIN, As, On, SEND};
use crate::problem::Problem;
use crate::{Addressing, App, Role, Server, shapes, values};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use duely::{ErrorKind, Imported};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;
use std::io;
use std::sync::OnceLock;
use tokio_util::io::StreamReader;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Zone {
    /// The zone of times that name none. The default is the server's.
    tz: Option<String>,
}

/// Send a job for each line of JSON
///
/// A row has a `payload`, and any of `id`, `unique`, `replace`, `in`, `at`, `key`, `priority`,
/// `headers`, `expires_in` and `expires_at`. A line of an export, or a row with `once`, needs the
/// `admin` role. A bad row ends the import, and those before it stay stored.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/import", tag = "bulk", security(("token" = ["send"])),
    params(Zone),
    request_body(
        content = Option<String>, content_type = "text/plain",
        example = r#"{"id": "plan-7", "in": "1h", "payload": {"plan": 7}}"#,
    ),
    responses((status = 200, description = "Every row is stored.", body = shapes::Imported)),
)]
pub(super) async fn import(
    On(queue, Zone { tz }): On<SEND, Zone>,
    As(caller, _): As<SEND, Zone>,
    State(app): State<App>,
    body: Body,
) -> Answer<Imported> {
    let zone = values::zone(tz.as_deref())?;
    let longest = app.duely.max_import_line();
    let refusal = OnceLock::new();
    let mut input = pieces(Lines::new(body, longest, app.import_budget.clone()), &refusal).boxed();
    if app.gates.contains_key(queue.name()) {
        let admitted = input.map_ok(|piece| admit_rows(&app, queue.name(), piece));
        input = admitted.try_flatten().boxed();
    }
    // The reader keeps its last piece, however large, until it has another. So it gets an empty one.
    let input = input.flat_map(|piece| stream::iter([piece, Ok(Bytes::new())]));
    let input = StreamReader::new(input);
    let imported = match caller.has(Role::Admin) {
        true => queue.import(input, &zone, |_| {}).await,
        false => queue.import_new(input, &zone, |_| {}).await,
    };
    let error = match imported {
        Ok(imported) => return Ok(Json(imported)),
        Err(error) => error,
    };
    // The import names the line, but calls any input that it could not read invalid.
    match refusal.into_inner() {
        Some(cause) if error.kind() == ErrorKind::Invalid => {
            Err(Problem::from(error).because_of(cause))
        }
        _ => Err(error.into()),
    }
}

/// The body in pieces of whole lines. If it cannot be read, `refusal` is set to the reason.
fn pieces(lines: Lines, refusal: &OnceLock<Problem>) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(lines, move |mut lines| async move {
        match lines.next().await {
            Ok(piece) => Ok(piece.map(|piece| (piece, lines))),
            Err(problem) => {
                let error = io::Error::other(problem.to_string());
                refusal.set(problem).ok();
                Err(error)
            }
        }
    })
}

/// Passes a piece's lines through the gate one by one, so that those before a bad one are stored.
fn admit_rows(server: &Server, queue: &str, piece: Bytes) -> impl Stream<Item = io::Result<Bytes>> {
    let lines = piece.split_inclusive(|&byte| byte == b'\n');
    let lines: Vec<Bytes> = lines.map(|line| piece.slice_ref(line)).collect();
    stream::iter(lines).map(move |line| admit_row(server, queue, line))
}

type Row<'a> = BTreeMap<String, &'a RawValue>;

/// The line as the queue's gate would have it. A line that is not a row passes unchanged, for the
/// import to refuse in its own words.
fn admit_row(server: &Server, queue: &str, line: Bytes) -> io::Result<Bytes> {
    let text = str::from_utf8(&line).unwrap_or_default();
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let Ok(mut row) = serde_json::from_str::<Row>(text) else {
        return Ok(line.clone());
    };
    if !is_job_to_run(&row) {
        return Ok(line.clone());
    }
    let word =
        |value: &RawValue| values::text(&mut serde_json::Deserializer::from_str(value.get()));
    let mut take = |name| row.remove(name).map_or(Ok(None), word);
    let mut job = Addressing { key: take("key")?, url: take("url")?, headers: BTreeMap::new() };
    if let Some(headers) = row.remove("headers") {
        let headers = serde_json::from_str::<Option<Row>>(headers.get());
        let headers = headers.map_err(|_| io::Error::other("`headers` must be an object"))?;
        for (name, value) in headers.unwrap_or_default() {
            job.headers.extend(word(value)?.map(|value| (name, value)));
        }
    }
    server.admit(queue, &mut job).map_err(io::Error::other)?;
    let key = to_raw_value(&job.key)?;
    let headers = to_raw_value(&job.headers)?;
    row.extend([("key".into(), &*key), ("headers".into(), &*headers)]);
    Ok((serde_json::to_string(&row)? + "\n").into())
}

/// An export also has lines for what the limits remember, and for jobs that have ended. A job may
/// have died for the very reason that a gate would refuse it.
fn is_job_to_run(row: &Row) -> bool {
    let has_payload = row.contains_key("payload") || row.contains_key("payload_base64");
    let state = row.get("state").and_then(|state| serde_json::from_str(state.get()).ok());
    has_payload && !matches!(state, Some("dead" | "done" | "remembered"))
}

/// Write jobs whole, as lines that an import reads
///
/// Secret headers are included. If the store fails midway, the answer breaks off.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/export", tag = "bulk", security(("token" = ["admin"])),
    params(Matching),
    responses((status = 200, description = "JSON Lines.", content_type = "application/jsonl")),
)]
pub(super) async fn export(
    On(queue, jobs): On<ADMIN, Matching>,
) -> Result<impl IntoResponse, Problem> {
    let mut lines = queue.export(&jobs.filter()).fuse();
    // Read before the answer begins, while a failure can still have its status.
    let first = lines.try_next().await?;
    let body = stream::iter(first).map(Ok).chain(lines);
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(body)))
}
