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
/// How long a closing connection's unread input is thrown away.
const LINGER: Duration = Duration::from_secs(5);
const MAX_HEAD: usize = 64 * 1024;
/// The most that a connection reads ahead of its request's handler.
const MAX_BUFFER: usize = 128 * 1024;

pub(crate) async fn accept(server: &Server, mut listener: TcpListener) {
    let service = TowerToHyperService::new(server.router());
    let room = Arc::new(Semaphore::new(server.max_connections.min(Semaphore::MAX_PERMITS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_header_size(MAX_HEAD);
    http.max_buf_size(MAX_BUFFER);
    // Callers past the limit wait in the kernel's backlog.
    while let Ok(permit) = room.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let serving = serve(stream, http.clone(), service.clone(), server.stopping.subscribe());
        tokio::spawn(async move {
            serving.await;
            drop(permit);
        });
    }
}

async fn serve(
    stream: TcpStream,
    http: http1::Builder,
    service: TowerToHyperService<Router>,
    stopping: watch::Receiver<bool>,
) {
    stream.set_nodelay(true).ok();
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIME));
    let mut stream = pin!(stream);
    let connection = http.serve_connection(TokioIo::new(stream.as_mut()), service);
    if let Err(error) = answer_until_stopped(connection, stopping).await {
        tracing::debug!(%error, "a connection broke off");
        return;
    }
    // Closing with a refused body unread would reset the connection, and a client that is still
    // writing would never see the refusal.
    timeout(LINGER, io::copy(&mut stream, &mut io::sink())).await.ok();
}

async fn answer_until_stopped(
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
