//! The HTTP API and dashboard of Duely, as an axum [`Router`].
//!
//! ```
//! use duely_server::{Auth, Role, Server, Token};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let secret = "4f9c2d7e8b1a6035";
//! let duely = duely::Duely::connect("memory://").await?;
//! let shop = Token::new(secret, [Role::Send])?.queues(["orders", "mail.*"])?;
//! let server = Server::new(duely, Auth::tokens([shop])?);
//! let app = axum::Router::new().nest("/jobs", server.router());
//! # Ok(()) }
//! ```

mod api;
mod auth;
mod body;
mod connections;
mod dashboard;
mod extract;
mod feed;
mod gate;
mod guard;
mod openapi;
mod problem;
mod prometheus;
mod shapes;
mod values;

pub use auth::{Auth, Role, Token};
pub use gate::{Addressing, Gate};
pub use problem::Error;
pub use prometheus::Metrics;

use axum::Router;
use axum::http::{Method, StatusCode};
use duely::Duely;
use problem::Problem;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// The API of one namespace. Clones share their shutdown.
///
/// ```no_run
/// use duely_server::{Auth, Server};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let duely = duely::Duely::connect("sqlite://duely.db").await?;
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8090").await?;
/// Server::new(duely, Auth::loopback()).serve(listener, tokio::signal::ctrl_c()).await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    duely: Duely,
    auth: Auth,
    metrics: Option<Metrics>,
    gates: HashMap<String, Arc<dyn Gate>>,
    feeds: HashMap<String, feed::CatchUp>,
    max_connections: usize,
    body_budget: body::Budget,
    /// Imports have a budget of their own, so that slow ones hold up no send.
    import_budget: body::Budget,
    /// Whoever holds a receiver is waited for at shutdown.
    stopping: watch::Sender<bool>,
}

/// The state of every handler.
type App = Arc<Server>;

impl Server {
    /// A server for the queues of `duely`, open to those whom `auth` lets in.
    pub fn new(duely: Duely, auth: Auth) -> Self {
        Self {
            duely,
            auth,
            metrics: None,
            gates: HashMap::new(),
            feeds: HashMap::new(),
            max_connections: 4096,
            body_budget: body::Budget::default(),
            import_budget: body::Budget::default(),
            stopping: watch::Sender::new(false),
        }
    }

    /// Adds this process's outcomes, lateness and throttling to `/metrics`.
    pub fn metrics(self, metrics: Metrics) -> Self {
        Self { metrics: Some(metrics), ..self }
    }

    /// Passes every job for `queue` through `gate`.
    pub fn gate(mut self, queue: impl Into<String>, gate: impl Gate) -> Self {
        self.gates.insert(queue.into(), Arc::new(gate));
        self
    }

    /// How many connections [`serve`](Self::serve) holds at once. The default is 4,096.
    pub fn max_connections(self, limit: std::num::NonZeroU32) -> Self {
        Self { max_connections: limit.get() as usize, ..self }
    }

    /// Every route. Whoever mounts it calls [`stop`](Self::stop) at shutdown, and
    /// [`keep_schedules`](Self::keep_schedules) if some queue with a schedule has no worker.
    pub fn router(&self) -> Router {
        let api = openapi::with_document(api::routes().merge(api::probes()));
        self.finish(api.merge(dashboard::routes()))
    }

    /// Only `/metrics`, `/healthz` and `/readyz`, for a worker that has no use for the API.
    pub fn probes(&self) -> Router {
        self.finish(api::probes().into())
    }

    fn finish(&self, routes: Router<App>) -> Router {
        let app = Arc::new(self.clone());
        routes
            .fallback(async || Problem::not_found("no such path; /openapi.json lists them"))
            .method_not_allowed_fallback(async |method: Method| {
                let detail = format!("this path does not take {method}; see the `Allow` header");
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", detail)
            })
            .layer(axum::middleware::from_fn_with_state(app.clone(), guard::guard))
            .with_state(app)
    }

    /// Answers on `listener` and keeps schedules ticking until `stop` completes, then gives the
    /// requests under way 10 seconds to finish.
    pub async fn serve(&self, listener: TcpListener, stop: impl Future) {
        tokio::select! {
            () = connections::accept(self, listener) => {}
            () = async { self.keep_schedules().await; std::future::pending().await } => {}
            _ = stop => {}
        }
        self.stop().await;
    }

    /// Makes the jobs of every queue's schedules, until this future is dropped. It returns at once
    /// on a store that has no schedules.
    pub async fn keep_schedules(&self) {
        self.duely.tick_all().await;
    }

    /// Ends every long poll, and waits until jobs that reached no client are handed back.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        if tokio::time::timeout(connections::GRACE, self.stopping.closed()).await.is_err() {
            tracing::warn!("stopping with requests still under way");
        }
    }
}

/// Completes when the server stops, which in turn waits for the receiver to be dropped.
async fn stopped(stopping: &mut watch::Receiver<bool>) {
    stopping.wait_for(|stopping| *stopping).await.ok();
}
