//! Accepting connections, within limits that `axum::serve` does not offer.

use crate::{Server, stopped};
use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;
use tokio::io;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;

/// How long requests have to finish at shutdown.
pub(crate) const GRACE: Duration = Duration::from_secs(10);
/// The time to a request's last header, from the connection's start or its last answer.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// How long a client may leave its answer unread.
const WRITE_TIME: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);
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
        let (http, service, stopping) =
            (http.clone(), service.clone(), server.stopping.subscribe());
        tokio::spawn(async move {
            let mut stream = TimeoutWriter::new(stream);
            stream.set_timeout(Some(WRITE_TIME));
            let mut stream = pin!(stream);
            let connection = http.serve_connection(TokioIo::new(stream.as_mut()), service);
            match converse(connection, stopping).await {
                // Closing with a refused body unread would reset the connection, and a client that
                // is still writing would never see the refusal.
                Ok(()) => drop(timeout(LINGER, io::copy(&mut stream, &mut io::sink())).await),
                Err(error) => tracing::debug!(%error, "a connection broke off"),
            }
            drop(place);
        });
    }
}

async fn converse(
    connection: http1::Connection<
        TokioIo<Pin<&mut TimeoutWriter<TcpStream>>>,
        TowerToHyperService<Router>,
    >,
    mut stopping: watch::Receiver<bool>,
) -> hyper::Result<()> {
    let mut connection = pin!(connection);
    tokio::select! {
        biased;
        ending = &mut connection => ending,
        () = stopped(&mut stopping) => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    }
}
