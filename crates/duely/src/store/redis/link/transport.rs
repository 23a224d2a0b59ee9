//! The byte stream to a server: TCP, TLS or a Unix socket.

use super::redis_url::{Host, RedisUrl};
use crate::store::certificates::{Proof, Tls};
use futures_util::future::select_ok;
use rustls::pki_types::ServerName;
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) async fn open(url: &RedisUrl, host: &Host) -> io::Result<Box<dyn Stream>> {
    match host {
        #[cfg(unix)]
        Host::Unix(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
        #[cfg(not(unix))]
        Host::Unix(_) => Err(io::Error::other("this system has no Unix sockets")),
        Host::Tcp { name, port, .. } => {
            let tcp = open_tcp(name, *port).await?;
            let Some(tls) = &url.tls else { return Ok(Box::new(tcp)) };
            // Sentinels and nodes announce addresses, which certificates seldom hold. A server that
            // proves a name of the URL is one that we trust to say where the primaries are, so it
            // may be a primary too.
            let names = host.names().chain(url.hosts.iter().flat_map(Host::names));
            Ok(Box::new(secure(tcp, tls, names).await?))
        }
    }
}

/// The server's certificate must hold one of `names`. It is asked for by the first.
async fn secure(
    tcp: TcpStream,
    tls: &Tls,
    names: impl Iterator<Item = &str>,
) -> io::Result<TlsStream<TcpStream>> {
    let names: Vec<ServerName> = names.filter_map(|name| name.to_owned().try_into().ok()).collect();
    let Some(first) = names.first().cloned() else {
        return Err(io::Error::other("no certificate can hold its name"));
    };
    TlsConnector::from(Arc::new(tls.config(Proof::Name(names)))).connect(first, tcp).await
}

/// Tries all of the name's addresses at once, so that a silent one delays nothing.
async fn open_tcp(name: &str, port: u16) -> io::Result<TcpStream> {
    let addresses = lookup_host((name, port)).await?;
    let tries: Vec<_> = addresses.map(|address| Box::pin(TcpStream::connect(address))).collect();
    if tries.is_empty() {
        return Err(io::Error::other("its name has no address"));
    }
    let (tcp, _) = select_ok(tries).await?;
    tcp.set_nodelay(true)?;
    Ok(tcp)
}

/// Whether the server answers `PING` and then hangs up at `HELLO`. twemproxy meets each command
/// that it lacks so, and could otherwise not be told from a server that is going down.
pub(super) async fn hangs_up_at_hello(url: &RedisUrl, host: &Host) -> io::Result<bool> {
    let mut stream = open(url, host).await?;
    stream.write_all(&redis::cmd("PING").get_packed_command()).await?;
    let mut reply = [0; 256];
    let length = stream.read(&mut reply).await?;
    let answer = &reply[..length];
    if !answer.starts_with(b"+PONG") && !answer.starts_with(b"-NOAUTH") {
        return Ok(false);
    }
    stream.write_all(&redis::cmd("HELLO").arg(3).get_packed_command()).await?;
    Ok(matches!(stream.read(&mut reply).await, Ok(0) | Err(_)))
}
