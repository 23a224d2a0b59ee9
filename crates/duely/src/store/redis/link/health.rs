//! Telling a connection that is dead from one that is slow.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

/// A connection that owes a reply and is silent for this many seconds is taken for dead.
pub(super) const SILENCE: u32 = 5;

#[derive(Default)]
pub(super) struct Health {
    retired: AtomicBool,
    on_retire: Notify,
    /// How many commands await a reply.
    waiting: AtomicU32,
    /// For how many seconds some have waited since the server last showed life.
    silence: AtomicU32,
    on_silence: Notify,
}

impl Health {
    pub(super) fn retire(&self) {
        self.retired.store(true, SeqCst);
        self.on_retire.notify_waiters();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.load(SeqCst)
    }

    pub(super) async fn retired(&self) {
        let retired = self.on_retire.notified();
        if !self.is_retired() {
            retired.await;
        }
    }

    /// Waits for a command's reply, unless the server is silent for too long.
    pub(super) async fn unless_silent<T>(&self, reply: impl Future<Output = T>) -> Option<T> {
        let _waiting = Waiting::on(self);
        tokio::select! {
            biased;
            reply = reply => Some(reply),
            () = self.on_silence.notified() => None,
        }
    }

    /// One timer for the connection costs less than one for each command.
    pub(super) async fn watch_for_silence(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.waiting.load(SeqCst) == 0 {
                continue;
            }
            let silent_for = self.silence.fetch_add(1, SeqCst);
            if silent_for >= SILENCE {
                self.retire();
                self.on_silence.notify_waiters();
            }
        }
    }

    fn note_life(&self) {
        self.silence.store(0, SeqCst);
    }
}

/// Counts a command as waiting, until it is answered or given up.
struct Waiting<'a>(&'a Health);

impl<'a> Waiting<'a> {
    fn on(health: &'a Health) -> Self {
        health.waiting.fetch_add(1, SeqCst);
        Self(health)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, SeqCst);
    }
}

/// A stream whose traffic counts as a sign of life. A large job on a slow network may take longer
/// than [`SILENCE`] to cross it.
pub(super) struct Monitored<S> {
    stream: S,
    health: Arc<Health>,
    /// Whether the last write found the system's buffer full.
    was_full: bool,
}

impl<S> Monitored<S> {
    pub(super) fn new(stream: S, health: Arc<Health>) -> Self {
        Self { stream, health, was_full: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Monitored<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.health.note_life();
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Monitored<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        // The system takes writes for a dead server too. But once its buffer is full, it makes room
        // only as the server acknowledges.
        if self.was_full && written.is_ready() {
            self.health.note_life();
        }
        self.was_full = written.is_pending();
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    #[tokio::test]
    async fn a_write_shows_life_only_if_the_server_made_room_for_it() -> io::Result<()> {
        let health = Arc::<Health>::default();
        health.silence.store(3, SeqCst);
        let (ours, mut theirs) = duplex(4);
        let mut ours = Monitored::new(ours, health.clone());
        ours.write_all(b"fits").await?;
        assert!(ours.write_all(b"more").now_or_never().is_none());
        assert_eq!(health.silence.load(SeqCst), 3);

        theirs.read_u32().await?;
        ours.write_all(b"more").await?;
        assert_eq!(health.silence.load(SeqCst), 0);
        Ok(())
    }
}
