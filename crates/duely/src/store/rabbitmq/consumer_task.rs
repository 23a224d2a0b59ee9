//! A task for each consumer of a queue. It owns the consumer's session, makes a new one when the
//! channel is lost, and finishes an exchange even if its caller is dropped.

use super::link::{Link, REDECLARE_PAUSE};
use super::session::Session;
use super::time::now;
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Exchange, Exchanged, Signal, Signals};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

const TIDY_EVERY: Duration = Duration::from_millis(100);
/// The task ends when it holds nothing and has had no request for this long.
const IDLE: Duration = Duration::from_secs(60);

pub(super) enum Command {
    Exchange {
        request: Exchange,
        /// The queue's `delay`.
        delay: Millis,
        caller: oneshot::Sender<Result<Exchanged>>,
    },
    /// The sender is dropped once the session has closed.
    Leave(oneshot::Sender<()>),
}

pub(super) struct ConsumerTask {
    link: Arc<Link>,
    queue: Arc<str>,
    signals: Arc<Signals>,
    session: Option<Session>,
    /// The earliest time for a new session.
    reopen_at: Instant,
}

impl ConsumerTask {
    pub(super) fn spawn(
        link: Arc<Link>,
        queue: Arc<str>,
        signals: Arc<Signals>,
    ) -> mpsc::UnboundedSender<Command> {
        let (sender, commands) = mpsc::unbounded_channel();
        let task = Self { link, queue, signals, session: None, reopen_at: Instant::now() };
        tokio::spawn(task.run(commands));
        sender
    }

    async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let mut asked_at = Instant::now();
        let mut tidied_at = Instant::now();
        let leaver = loop {
            let is_busy = self.session.as_ref().is_some_and(Session::is_busy);
            tokio::select! {
                biased;
                result = self.listen() => {
                    self.check(result).ok();
                }
                command = commands.recv() => match command {
                    Some(Command::Exchange { request, delay, caller }) => {
                        let reply = self.exchange(&request, delay).await;
                        self.answer(caller, reply);
                        asked_at = Instant::now();
                    }
                    Some(Command::Leave(leaver)) => break Some(leaver),
                    None => break None,
                },
                () = sleep_until(tidied_at + TIDY_EVERY), if is_busy => {
                    self.tidy().await;
                    tidied_at = Instant::now();
                }
                () = sleep_until(asked_at + IDLE), if !is_busy => break None,
            }
        };
        drop(commands);
        if let Some(session) = self.session {
            session.close().await;
        }
        drop(leaver);
    }

    async fn listen(&mut self) -> Result<()> {
        match &mut self.session {
            Some(session) => session.listen().await,
            None => std::future::pending().await,
        }
    }

    async fn tidy(&mut self) {
        let Some(session) = &mut self.session else { return };
        let result = session.tidy().await;
        session.dispatch();
        self.check(result).ok();
    }

    /// If the caller has gone, the jobs that were claimed for it are handed back.
    fn answer(&mut self, caller: oneshot::Sender<Result<Exchanged>>, reply: Result<Exchanged>) {
        if let Err(Ok(unheard)) = caller.send(reply)
            && let Some(session) = &mut self.session
        {
            session.withdraw(unheard.leases);
        }
    }

    async fn exchange(&mut self, request: &Exchange, delay: Millis) -> Result<Exchanged> {
        // Unless a session says otherwise, the broker has taken everything back.
        let mut reply = Exchanged {
            stale: request.settle.iter().map(|(token, _)| *token).collect(),
            renewed: vec![None; request.renew.len()],
            ..Exchanged::default()
        };
        if let Some(session) = &mut self.session {
            let result = session.settle(request, &mut reply).await;
            self.check(result).ok();
        }
        if request.claim.max > 0 {
            let result = self.claim(request, delay, &mut reply).await;
            match self.check(result) {
                Err(error) if request.settle.is_empty() && request.renew.is_empty() => {
                    return Err(error);
                }
                // The holder must hear of what it lost now. Its next claim will fail.
                Err(_) => reply.next = Some(now() + 100),
                Ok(()) => {}
            }
        }
        Ok(reply)
    }

    async fn claim(
        &mut self,
        request: &Exchange,
        delay: Millis,
        reply: &mut Exchanged,
    ) -> Result<()> {
        if let Some(quiet) = self.session.take_if(|it| !it.is_busy() && it.read_ahead.is_quiet()) {
            // A subscription that the broker has forgotten looks like an empty queue.
            quiet.close().await;
        }
        let session = match &mut self.session {
            Some(session) => session,
            none => {
                sleep_until(self.reopen_at).await;
                let opening = Session::open(&self.link, self.queue.clone(), self.signals.clone());
                none.insert(opening.await?)
            }
        };
        session.read_ahead.delay = delay;
        session.claim(request, reply).await
    }

    /// Any failure ends the session, and with its channel every lease.
    fn check(&mut self, result: Result<()>) -> Result<()> {
        if let Err(error) = &result
            && self.session.take().is_some()
        {
            self.reopen_at = Instant::now() + REDECLARE_PAUSE;
            tracing::warn!(queue = &*self.queue, %error, "lost the channel, and the jobs leased on it");
            self.signals.send(&self.queue, Signal::ALL);
        }
        result
    }
}
