//! Merges concurrent single sends into one store call, with no timer.
//!
//! Whatever queues up during a call goes in the next. That one starts as soon as it would be as
//! large as those under way, so the store works on one call while callers fill another, and a busy
//! sender does not wait out two round trips.

use crate::store::{Accepted, Outgoing, Store, batch_len};
use crate::{Error, ErrorKind, Result};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::{Notify, oneshot};

/// A call is not cut short of this many jobs, as each has a cost of its own.
const WORTH_A_CALL: usize = 32;
/// More calls at once would gain nothing, and would hold up the workers that share the connection.
const MOST_CALLS: usize = 3;

type Reply = oneshot::Sender<Result<Accepted>>;

pub(crate) struct Merger {
    store: Arc<dyn Store>,
    /// A queue has an entry exactly while a task is sending for it.
    queues: Mutex<HashMap<Arc<str>, Pending>>,
}

#[derive(Default)]
struct Pending {
    waiting: Vec<(Outgoing, Reply)>,
    /// Jobs whose call has not been answered.
    under_way: usize,
    /// Notified when another call should start.
    call_ready: Arc<Notify>,
}

impl Pending {
    fn add(&mut self, job: Outgoing, reply: Reply) {
        self.waiting.push((job, reply));
        if self.waiting.len() == self.under_way {
            self.call_ready.notify_one();
        }
    }

    fn next_call(&mut self) -> Option<(Vec<Outgoing>, Vec<Reply>)> {
        if self.waiting.len() < self.under_way.max(1) {
            return None;
        }
        let half = (self.waiting.len() + self.under_way).div_ceil(2).max(WORTH_A_CALL);
        let count = batch_len(self.waiting.iter().take(half).map(|(job, _)| job));
        self.under_way += count;
        Some(self.waiting.drain(..count).unzip())
    }
}

impl Merger {
    pub(super) fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { store, queues: Mutex::default() })
    }

    pub(crate) async fn send(
        self: &Arc<Self>,
        queue: &Arc<str>,
        job: Outgoing,
    ) -> Result<Accepted> {
        let (reply, result) = oneshot::channel();
        let new_flusher = {
            let mut queues = self.queues.lock();
            if let Some(pending) = queues.get_mut(queue) {
                pending.add(job, reply);
                None
            } else {
                let pending = queues.entry(queue.clone()).or_default();
                pending.add(job, reply);
                Some(pending.call_ready.clone())
            }
        };
        if let Some(call_ready) = new_flusher {
            // The calls run in a task of their own, so that they go on if this caller is dropped.
            let flusher = Flusher { merger: self.clone(), queue: queue.clone(), finished: false };
            tokio::spawn(flusher.run(call_ready));
        }
        result.await.unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::Uncertain, "the runtime shut down during the send"))
        })
    }

    /// Sends the jobs and answers those callers who still wait. Returns how many jobs there were.
    async fn call(&self, queue: &str, jobs: Vec<Outgoing>, replies: Vec<Reply>) -> usize {
        let count = jobs.len();
        match self.store.send(queue, jobs, false).await {
            Ok(results) => {
                for (reply, accepted) in replies.into_iter().zip(results) {
                    reply.send(Ok(accepted)).ok();
                }
            }
            Err(error) => {
                for reply in replies {
                    reply.send(Err(error.clone())).ok();
                }
            }
        }
        count
    }
}

/// The task that makes one queue's calls, until no job waits.
struct Flusher {
    merger: Arc<Merger>,
    queue: Arc<str>,
    finished: bool,
}

impl Flusher {
    async fn run(mut self, call_ready: Arc<Notify>) {
        let mut calls = FuturesUnordered::new();
        let mut answered = 0;
        loop {
            {
                let mut queues = self.merger.queues.lock();
                let pending =
                    queues.get_mut(&self.queue).expect("only its flusher removes an entry");
                pending.under_way -= answered;
                while calls.len() < MOST_CALLS
                    && let Some((jobs, replies)) = pending.next_call()
                {
                    calls.push(self.merger.call(&self.queue, jobs, replies));
                }
                if calls.is_empty() {
                    queues.remove(&self.queue);
                    self.finished = true;
                    return;
                }
            }
            answered = tokio::select! {
                biased;
                Some(count) = calls.next() => count,
                () = call_ready.notified() => 0,
            };
        }
    }
}

impl Drop for Flusher {
    /// If the task's runtime ends, senders on other runtimes must not wait for it.
    fn drop(&mut self) {
        if !self.finished {
            self.merger.queues.lock().remove(&self.queue);
        }
    }
}
