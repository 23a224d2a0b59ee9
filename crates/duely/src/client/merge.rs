//! Merges concurrent single sends into one store call, with no timer.
//!
//! Whatever queues up during a call goes in the next. That one starts as soon as it would be as
//! large as those under way, so the store works on one call while callers fill another, and a busy
//! sender does not wait out two round trips.

use crate::store::{Accepted, Outgoing, batch_len};
use crate::{Duely, Error, ErrorKind, Result};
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

/// A queue has an entry exactly while a task is sending for it.
#[derive(Default)]
pub(crate) struct Merger(Mutex<HashMap<Arc<str>, Pending>>);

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

pub(crate) async fn send(duely: &Duely, queue: &Arc<str>, job: Outgoing) -> Result<Accepted> {
    let (reply, result) = oneshot::channel();
    let new_flusher = {
        let mut queues = duely.0.merger.0.lock();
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
        // A task of its own, so that a caller who is dropped strands nobody.
        let flusher = Flusher { duely: duely.clone(), queue: queue.clone(), finished: false };
        tokio::spawn(flusher.run(call_ready));
    }
    result.await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Uncertain, "the runtime shut down during the send"))
    })
}

struct Flusher {
    duely: Duely,
    queue: Arc<str>,
    finished: bool,
}

impl Flusher {
    async fn run(mut self, call_ready: Arc<Notify>) {
        let (duely, queue) = (&self.duely, &self.queue);
        let (mut calls, mut answered) = (FuturesUnordered::new(), 0);
        loop {
            {
                let mut queues = duely.0.merger.0.lock();
                let pending = queues.get_mut(queue).expect("only its flusher removes an entry");
                pending.under_way -= answered;
                while calls.len() < MOST_CALLS
                    && let Some((jobs, replies)) = pending.next_call()
                {
                    calls.push(call(duely, queue, jobs, replies));
                }
                if calls.is_empty() {
                    queues.remove(queue);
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
            self.duely.0.merger.0.lock().remove(&self.queue);
        }
    }
}

/// Sends the jobs and answers their callers. Returns how many they were.
async fn call(duely: &Duely, queue: &str, jobs: Vec<Outgoing>, replies: Vec<Reply>) -> usize {
    let count = jobs.len();
    match duely.0.store.send(queue, jobs, false).await {
        Ok(results) => replies.into_iter().zip(results).for_each(|(to, it)| drop(to.send(Ok(it)))),
        Err(error) => replies.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
    }
    count
}
