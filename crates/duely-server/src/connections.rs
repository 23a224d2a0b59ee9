//! Accepting connections, within limits that `axum::serve` does not offer.

use crate::{Server, stopped};
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// How long requests have to finish at shutdown.
pub(crate) const GRACE: Duration = Duration::from_secs(10);
/// The time to a request's last header, from the connection's start or its last answer.
const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 64 * 1024;

pub(crate) async fn accept(server: &Server, mut listener: TcpListener) {
    let service = TowerToHyperService::new(server.router());
    let room = Arc::new(Semaphore::new(server.max_connections.min(Semaphore::MAX_PERMITS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_header_size(MAX_HEAD);
    // Callers past the limit wait in the kernel's backlog.
    while let Ok(place) = room.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        stream.set_nodelay(true).ok();
        let connection = http.serve_connection(TokioIo::new(stream), service.clone());
        let mut stopping = server.stopping.subscribe();
        tokio::spawn(async move {
            let mut connection = std::pin::pin!(connection);
            let ending = tokio::select! {
                biased;
                ending = &mut connection => ending,
                () = stopped(&mut stopping) => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            };
            if let Err(error) = ending {
                tracing::debug!(%error, "a connection broke off");
            }
            drop(place);
        });
    }
}
