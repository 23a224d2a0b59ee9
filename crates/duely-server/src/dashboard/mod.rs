//! The dashboard's files. They hold no data, so they need no token: the page asks for one.

use crate::App;
use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use duely_syntax::settings;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

/// Only these files run or load, no text can become markup, and no other page can frame this one.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! assets {
    ($($media_type:literal: $($name:literal)+;)+) => {
        &[$($((concat!("/assets/", $name), $media_type, include_str!(concat!("assets/", $name))),)+)+]
    };
}

/// The path, media type and text of each file.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "base.css" "chart.css" "parts.css" "phone.css";
    "text/javascript; charset=utf-8":
        "actions.js" "api.js" "chart.js" "dialog.js" "dom.js" "format.js" "health.js" "keyboard.js"
        "main.js" "parts.js" "route.js" "text.js" "pages/doctor.js" "pages/job.js" "pages/jobs.js"
        "pages/keys.js" "pages/queue.js" "pages/queues.js" "pages/schedules.js" "pages/settings.js"
        "pages/sign-in.js" "pages/workers.js";
};

pub(crate) fn routes() -> Router<App> {
    let mut router = Router::new().route("/", get(page));
    for &(path, media_type, text) in ASSETS {
        router = router.route(path, get(async move || file(media_type, text)));
    }
    router.route("/assets/meanings.json", get(meanings))
}

/// What each queue setting means, by its name.
async fn meanings() -> impl IntoResponse {
    let meanings: Value = settings::ALL.iter().map(|it| (it.name, it.help())).collect();
    file("application/json", meanings.to_string())
}

async fn page(OriginalUri(uri): OriginalUri) -> impl IntoResponse {
    const IN_ATTRIBUTE: &AsciiSet = &CONTROLS.add(b'"').add(b'&').add(b'<').add(b'>').add(b'\\');
    // Nested at `/jobs`, the page has no closing slash, and `assets/` alone would be `/assets/`.
    let root = match uri.path().rsplit('/').next().unwrap_or_default() {
        "" => String::new(),
        last => format!("./{}/", utf8_percent_encode(last, IN_ATTRIBUTE)),
    };
    file("text/html; charset=utf-8", include_str!("index.html").replace("{root}", &root))
}

fn file(media_type: &'static str, text: impl IntoResponse) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, media_type), (header::CONTENT_SECURITY_POLICY, POLICY)], text)
}
