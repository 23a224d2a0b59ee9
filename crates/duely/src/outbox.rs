//! Merges concurrent single sends into one store call, with no timer: whatever queued up during
//! one call goes in the next.

use crate::store::{Accepted, Outgoing, batch_len};
use crate::{Duely, Error, ErrorKind, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::oneshot;

type Reply = oneshot::Sender<Result<Accepted>>;
type Waiting = (Outgoing, Reply);

/// A queue has an entry exactly while a task is sending for it.
#[derive(Default)]
pub(crate) struct Outbox(Mutex<HashMap<Arc<str>, Vec<Waiting>>>);

pub(crate) async fn send(duely: &Duely, queue: &Arc<str>, job: Outgoing) -> Result<Accepted> {
    let (reply, result) = oneshot::channel();
    let idle = {
        let mut queues = duely.0.outbox.0.lock();
        match queues.get_mut(queue) {
            Some(waiting) => {
                waiting.push((job, reply));
                false
            }
            None => queues.insert(queue.clone(), vec![(job, reply)]).is_none(),
        }
    };
    if idle {
        // A task of its own, so that a caller who is dropped strands nobody.
        tokio::spawn(Flusher { duely: duely.clone(), queue: queue.clone(), finished: false }.run());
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
    async fn run(mut self) {
        while let Some((jobs, replies)) = self.take() {
            match self.duely.0.store.send(&self.queue, jobs, false).await {
                Ok(results) => {
                    for (reply, result) in replies.into_iter().zip(results) {
                        reply.send(Ok(result)).ok();
                    }
                }
                Err(error) => replies.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
            }
        }
    }

    fn take(&mut self) -> Option<(Vec<Outgoing>, Vec<Reply>)> {
        let mut queues = self.duely.0.outbox.0.lock();
        let waiting = queues.get_mut(&self.queue)?;
        if waiting.is_empty() {
            queues.remove(&self.queue);
            self.finished = true;
            return None;
        }
        let count = batch_len(waiting.iter().map(|(job, _)| job));
        Some(waiting.drain(..count).unzip())
    }
}

impl Drop for Flusher {
    /// If the task's runtime ends, senders on other runtimes must not wait for it.
    fn drop(&mut self) {
        if !self.finished {
            self.duely.0.outbox.0.lock().remove(&self.queue);
        }
    }
}
