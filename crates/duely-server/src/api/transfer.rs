//! Jobs in and out as JSON Lines, in constant memory.

use super::Answer;
use super::bulk::Matching;
use crate::extract::{ADMIN, BODY_TIME, On, SEND};
use crate::problem::Problem;
use crate::values::{self, MAX_COUNT};
use crate::{Addressing, App, Server, shapes};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use duely::{Imported, Page};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;
use std::io;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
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
/// `headers`, `expires_in` and `expires_at`; or it is a line of an export. A bad row ends the
/// import, and those before it stay stored.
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
    State(app): State<App>,
    body: Body,
) -> Answer<Imported> {
    let (zone, mut input) = (values::zone(tz.as_deref())?, chunks(body).boxed());
    if app.gates.contains_key(queue.name()) {
        // The library's own limit on a line is lower, and so has the last word on most.
        let longest = app.duely.max_payload().saturating_mul(8).saturating_add(1 << 20);
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), longest);
        let lines = FramedRead::new(StreamReader::new(input), lines).map_err(io::Error::other);
        input = lines.map(|line| admit_row(&app, queue.name(), &line?)).boxed();
    }
    Ok(Json(queue.import(StreamReader::new(input), &zone, |_| {}).await?))
}

fn chunks(body: Body) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(body.into_data_stream(), |mut chunks| async move {
        let silent = |_| io::Error::other(format!("nothing arrived for {BODY_TIME:?}"));
        let next = tokio::time::timeout(BODY_TIME, chunks.try_next()).await.map_err(silent)?;
        Ok(next.map_err(io::Error::other)?.map(|chunk| (chunk, chunks)))
    })
}

type Row<'a> = BTreeMap<String, &'a RawValue>;

/// The line as the queue's gate would have it. A line that is not a row passes unchanged, for the
/// import to refuse in its own words.
fn admit_row(server: &Server, queue: &str, line: &[u8]) -> io::Result<Bytes> {
    let text = str::from_utf8(line).unwrap_or_default();
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let Ok(mut row) = serde_json::from_str::<Row>(text) else {
        return Ok([line, b"\n"].concat().into());
    };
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
    let (key, headers) = (to_raw_value(&job.key)?, to_raw_value(&job.headers)?);
    row.extend([("key".into(), &*key), ("headers".into(), &*headers)]);
    Ok((serde_json::to_string(&row)? + "\n").into())
}

/// Write jobs whole, as lines that an import reads
///
/// Secret headers are included. If the store fails midway, the answer breaks off.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/export", tag = "bulk", security(("token" = ["admin"])),
    params(Matching),
    responses((status = 200, description = "A job on each line.", content_type = "application/jsonl")),
)]
pub(super) async fn export(
    On(queue, jobs): On<ADMIN, Matching>,
) -> Result<impl IntoResponse, Problem> {
    let filter = jobs.filter();
    // Read before the answer begins, while a failure can still have its status.
    let first = queue.list(&filter, None, MAX_COUNT).await?;
    let rest = stream::try_unfold(first.next.clone(), move |cursor| {
        let (queue, filter) = (queue.clone(), filter.clone());
        async move {
            let Some(cursor) = cursor else { return Ok(None) };
            let mut page = queue.list(&filter, Some(&cursor), MAX_COUNT).await?;
            let next = page.next.take();
            Ok(Some((page, next)))
        }
    });
    let body = stream::iter([duely::Result::<Page>::Ok(first)]).chain(rest).map_ok(lines);
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(body)))
}

fn lines(page: Page) -> Vec<u8> {
    let mut lines = Vec::new();
    for job in &page.jobs {
        serde_json::to_writer(&mut lines, &job.with_secrets()).expect("a job is JSON");
        lines.push(b'\n');
    }
    lines
}
