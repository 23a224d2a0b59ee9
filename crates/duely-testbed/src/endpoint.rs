use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::AppendHeaders;
use tokio::sync::oneshot;

use crate::free_port;

/// An HTTP server that answers as a test says, and remembers what it was sent.
pub struct Endpoint {
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
    _stop: oneshot::Sender<()>,
}

/// What an [`Endpoint`] was sent.
#[derive(Clone, Debug)]
pub struct Request {
    /// The path and the query, as they were written.
    pub target: String,
    /// The query, decoded.
    pub query: HashMap<String, String>,
    /// The headers, by their names in lower case.
    pub headers: HashMap<String, String>,
    /// The body.
    pub body: Vec<u8>,
}

/// What an [`Endpoint`] answers.
#[derive(Clone, Debug)]
pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    delay: Duration,
}

impl Response {
    /// An answer with this status and body.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string(), delay: Duration::ZERO }
    }

    /// Adds a header.
    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// Holds the answer back for this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

impl Endpoint {
    /// Starts a server on a thread of its own.
    pub fn start(answer: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let port = free_port();
        let (_stop, stopped) = oneshot::channel();
        let endpoint = Self { port, requests: Arc::default(), _stop };
        let requests = endpoint.requests.clone();
        let answer = Arc::new(Mutex::new(answer));
        let handle = async move |uri: Uri, Query(query), headers: HeaderMap, body: Bytes| {
            let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
            let headers = headers.iter().map(|(name, it)| (name.to_string(), text(it.as_bytes())));
            let target = uri.to_string();
            let headers = headers.collect();
            let request = Request { target, query, headers, body: body.into() };
            let Response { status, headers, body, delay } = answer.lock().unwrap()(&request);
            requests.lock().unwrap().push(request);
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            (StatusCode::from_u16(status).expect("a status"), AppendHeaders(headers), body)
        };
        let router = axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("a free port");
        listener.set_nonblocking(true).expect("a socket that does not block");
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                tokio::select! { _ = axum::serve(listener, router) => {}, _ = stopped => {} }
            });
        });
        endpoint
    }

    /// `http://127.0.0.1:PORT` and then `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
