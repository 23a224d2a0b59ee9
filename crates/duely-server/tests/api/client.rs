//! A running server, and a short way to call it.

use duely::{Bytes, Duely, Queue};
use duely_server::{Auth, Server};
use reqwest::header::HeaderMap;
use serde_json::Value;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Api {
    pub duely: Duely,
    pub address: SocketAddr,
    headers: Vec<(&'static str, String)>,
    http: reqwest::Client,
    stop: CancellationToken,
    stopped: Arc<CancellationToken>,
}

impl Api {
    pub(crate) async fn open(store: &str) -> Self {
        Self::start(store, |duely| Server::new(duely, Auth::loopback())).await
    }

    pub(crate) async fn start(store: &str, make: impl FnOnce(Duely) -> Server) -> Self {
        let duely = Duely::connect(store).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = Self {
            duely: duely.clone(),
            address: listener.local_addr().unwrap(),
            headers: Vec::new(),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            stop: CancellationToken::new(),
            stopped: Arc::default(),
        };
        let server = make(duely);
        let stop = api.stop.clone();
        let stopped = api.stopped.clone();
        tokio::spawn(async move {
            server.serve(listener, stop.cancelled()).await;
            stopped.cancel();
        });
        api
    }

    pub(crate) async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    pub(crate) fn queue(&self, name: &str) -> Queue<Bytes> {
        self.duely.queue(name)
    }

    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name, value.into()));
        api
    }

    pub(crate) fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.call("GET", path, "").await
    }

    pub(crate) async fn post(&self, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        self.call("POST", path, body).await
    }

    pub(crate) async fn call(
        &self,
        method: &str,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> Reply {
        let url = format!("http://{}{path}", self.address);
        let request = self.http.request(method.parse().unwrap(), url).body(body);
        let request =
            self.headers.iter().fold(request, |it, (name, value)| it.header(*name, value));
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Reply { status, headers, text: response.text().await.unwrap() }
    }

    /// Claims every due job of a queue that can start.
    pub(crate) async fn claim(&self, queue: &str) -> Value {
        self.post(&format!("/v1/queues/{queue}/claim?max=1000"), "").await.is(200)["jobs"].take()
    }

    /// Settles a claimed job with `how`, which holds its `outcome`.
    pub(crate) async fn settle(&self, job: &Value, mut how: Value) {
        how["token"] = job["token"].clone();
        let path = format!("/v1/queues/{}/settle", job["queue"].as_str().unwrap());
        let answer = self.post(&path, format!("[{how}]")).await.is(200);
        assert_eq!(answer["results"][0]["result"], "ok");
    }

    /// Sends a job to queue `q`, and claims it.
    pub(crate) async fn start_job(&self, options: &str, payload: &'static str) -> Value {
        self.post(&format!("/v1/queues/q/jobs?{options}"), payload).await.is(201);
        let mut claimed = self.claim("q").await;
        assert_eq!(each(&claimed, "payload"), serde_json::json!([payload]));
        claimed[0].take()
    }

    /// Opens a connection and writes `request` as it is.
    pub(crate) async fn write(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }
}

pub(crate) async fn read_to_end(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn refused(&self, status: u16, because: &str) -> Value {
        let problem = self.is(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(problem["status"], status);
        assert!(problem["detail"].as_str().unwrap().contains(because), "{problem}");
        problem
    }
}

/// One field of each item of a list.
pub(crate) fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
