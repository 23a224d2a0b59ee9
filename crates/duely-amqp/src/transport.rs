//! Puts the [`Mender`] between the socket and lapin.

use crate::mend::Mender;
use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use bytes::{Buf, BytesMut};
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::Stream;
use lapin::tcp::{AMQPUriTcpExt, OwnedTLSConfig};
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// A TCP stream, with or without TLS.
type Socket = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

pub(crate) async fn connect(
    uri: AMQPUri,
    tls: OwnedTLSConfig,
    properties: ConnectionProperties,
) -> lapin::Result<Connection> {
    let tokio = Tokio::current();
    let runtime = Runtime::new(RuntimeParts::new(tokio.clone(), MendingReactor(tokio.clone())));
    let open = async move |uri: AMQPUri, _| {
        let runtime = Runtime::new(tokio.clone());
        let socket = uri.connect_with_config_async(tls.as_ref(), &runtime).await?;
        // Any TLS is inside the socket, so lapin has none to add.
        Ok(AsyncTcpStream::Plain(MendedSocket::new(socket)))
    };
    Connection::connector(uri, runtime, open, properties).await
}

/// A socket whose incoming frames are mended.
struct MendedSocket {
    socket: Socket,
    mender: Mender,
    /// The start of a frame whose end has not arrived.
    received: BytesMut,
    mended: BytesMut,
}

impl MendedSocket {
    fn new(socket: Socket) -> Self {
        Self {
            socket,
            mender: Mender::default(),
            received: BytesMut::new(),
            mended: BytesMut::new(),
        }
    }
}

impl AsyncRead for MendedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        while this.mended.is_empty() {
            let count = ready!(Pin::new(&mut this.socket).poll_read(context, buffer))?;
            if count == 0 {
                return Poll::Ready(Ok(0));
            }
            this.received.extend_from_slice(&buffer[..count]);
            this.mender.move_frames(&mut this.received, &mut this.mended);
        }
        let count = buffer.len().min(this.mended.len());
        this.mended.copy_to_slice(&mut buffer[..count]);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for MendedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, buffer)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, buffers)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(context)
    }
}

/// Tokio's timers under another type of stream, since lapin takes that type from its reactor.
#[derive(Clone, Debug)]
struct MendingReactor(Tokio);

impl Reactor for MendingReactor {
    type TcpStream = MendedSocket;
    type Sleep = <Tokio as Reactor>::Sleep;

    /// lapin never calls this, and its bounds cannot be named outside their crate.
    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<MendedSocket, _>(io::ErrorKind::Unsupported.into())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(
        &self,
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<MendedSocket>> + Send + 'static {
        let connecting = self.0.tcp_connect_addr(address);
        async move { Ok(MendedSocket::new(AsyncTcpStream::Plain(connecting.await?))) }
    }
}
