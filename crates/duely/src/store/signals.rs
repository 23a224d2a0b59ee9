//! Wake-ups. They are hints: a lost one costs at most a [`POLL`].

use crate::model::clock::Sleepers;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::broadcast;

/// The longest that a consumer sleeps. Stores do not announce what is due later than this.
pub(crate) const POLL: Duration = Duration::from_secs(5);

/// What changed in a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Signal {
    /// There will be something to do this much later.
    pub due_in: Option<Duration>,
    /// A job left a queue that has a capacity.
    pub room: bool,
    /// A running job was cancelled, or the settings changed.
    pub check: bool,
}

impl Signal {
    /// For when we cannot know what was missed.
    pub(crate) const ALL: Self = Self { due_in: Some(Duration::ZERO), room: true, check: true };
}

/// Passes signals to the watchers in this process.
#[derive(Default)]
pub(crate) struct Signals(Mutex<HashMap<String, broadcast::Sender<Signal>>>);

impl Signals {
    pub(crate) fn watch(&self, queue: &str) -> Watch {
        let mut queues = self.0.lock();
        // Drop the queues that nobody watches, but only when the map would otherwise grow. That
        // keeps the average cost of a watch low.
        if queues.len() == queues.capacity() {
            queues.retain(|_, sender| sender.receiver_count() > 0);
        }
        Watch(queues.entry(queue.into()).or_insert_with(|| broadcast::channel(16).0).subscribe())
    }

    /// The queues that someone is watching.
    pub(crate) fn watched(&self) -> Vec<String> {
        let queues = self.0.lock();
        let watched = queues.iter().filter(|(_, sender)| sender.receiver_count() > 0);
        watched.map(|(queue, _)| queue.clone()).collect()
    }

    pub(crate) fn send(&self, queue: &str, signal: Signal) {
        if let Some(sender) = self.0.lock().get(queue) {
            sender.send(signal).ok();
        }
    }

    pub(crate) fn wake_all(&self) {
        for sender in self.0.lock().values() {
            sender.send(Signal::ALL).ok();
        }
    }
}

impl Sleepers for Signals {
    fn wake_all(&self) {
        Signals::wake_all(self);
    }
}

/// One queue's signals.
pub(crate) struct Watch(broadcast::Receiver<Signal>);

impl Watch {
    pub(crate) async fn next(&mut self) -> Signal {
        match self.0.recv().await {
            Ok(signal) => signal,
            Err(broadcast::error::RecvError::Lagged(_)) => Signal::ALL,
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Forgets the signals so far, just before a look at the store that will cover them.
    pub(crate) fn clear(&mut self) {
        self.0 = self.0.resubscribe();
    }
}
