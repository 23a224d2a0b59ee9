//! The OpenAPI document: what the handlers declare, and what holds for all of them.

use crate::App;
use crate::problem::{self, Problem};
use axum::Router;
use axum::body::Bytes;
use axum::http::header;
use axum::routing::get;
use duely_syntax::settings::{self, Definition, Kind};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

#[derive(OpenApi)]
#[openapi(
    info(title = "Duely", description = "Delayed jobs and rate-limited delivery."),
    components(schemas(
        Problem,
        crate::values::Length,
        crate::shapes::JobState,
        crate::shapes::Priority
    ))
)]
struct Frame;

pub(crate) fn with_document(routes: OpenApiRouter<App>) -> Router<App> {
    let (router, api) =
        OpenApiRouter::with_openapi(Frame::openapi()).merge(routes).split_for_parts();
    let mut document = json!(api);
    document["components"]["securitySchemes"] = json!({ "token": {
        "type": "http",
        "scheme": "bearer",
        "description": "Each operation names the role that it needs; `admin` has them all.",
    } });
    document["components"]["schemas"]["Changes"]["properties"] =
        settings::ALL.iter().map(|setting| (setting.name, setting_schema(setting))).collect();
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            operation["responses"]["default"] = json!({
                "description": "The request failed.",
                "content": {
                    problem::MEDIA_TYPE: { "schema": { "$ref": "#/components/schemas/Problem" } },
                },
            });
        }
        let names = path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        item["parameters"] = names.map(path_parameter).collect();
    }
    let document = Bytes::from(document.to_string());
    let answer = ([(header::CONTENT_TYPE, "application/json")], document);
    router.route("/openapi.json", get(answer))
}

/// The default is only described, since a generated client would send it with every change.
fn setting_schema(setting: &Definition) -> Value {
    let types = match setting.kind {
        Kind::Count { .. } => json!(["integer", "string", "null"]),
        Kind::Switch => json!(["boolean", "string", "null"]),
        _ => json!(["string", "null"]),
    };
    json!({ "type": types, "description": setting.help(), "examples": [setting.example] })
}

fn path_parameter(name: &str) -> Value {
    let (description, example) = match name {
        "id" => ("The job's id, percent-encoded; or `-`, with the id in the query.", "order-7"),
        _ => ("Up to 100 bytes of letters, digits and `. _ - :`.", "orders"),
    };
    json!({
        "name": name,
        "in": "path",
        "required": true,
        "description": description,
        "schema": { "type": "string", "minLength": 1, "examples": [example] },
    })
}
