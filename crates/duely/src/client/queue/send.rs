//! Sending.

use super::Queue;
use crate::client::merge;
use crate::client::new_job::{Draft, EXPIRES_FIRST, job_options};
use crate::model::id::Handle;
use crate::model::time::{self, from_millis};
use crate::store::{Accepted, Outgoing, POLL, Watch, batch_len};
use crate::{Error, ErrorKind, NewJob, Outcome, Payload, Result};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Serialize;
use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

/// What a send stored.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sent {
    /// The job's id.
    pub id: String,
    /// When the job with that id is due.
    #[serde(serialize_with = "time::serialize")]
    pub due: SystemTime,
    /// Whether the job is new.
    pub outcome: Outcome,
}

/// A [`Queue::send`] and its options. Await it to send.
#[must_use = "nothing is sent until this is awaited"]
pub struct Sending {
    queue: Queue<Bytes>,
    draft: Draft,
}

impl Sending {
    job_options!();
}

impl std::fmt::Debug for Sending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sending").field("queue", &self.queue).finish_non_exhaustive()
    }
}

impl IntoFuture for Sending {
    type Output = Result<Sent>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.queue.send_draft(self.draft).await })
    }
}

impl<T> Queue<T> {
    /// Sends one job. Once this returns `Ok`, the job is stored.
    ///
    /// Sends that are made at the same time share calls to the store, and have no order among
    /// themselves.
    pub fn send(&self, payload: impl Payload<T>) -> Sending {
        Sending { queue: self.untyped(), draft: Draft::new(payload.encode()) }
    }

    /// Sends many jobs, in order, and answers for each.
    ///
    /// If any job is invalid, none is stored. If the store refuses one, those after it are not
    /// sent, and [`Error::stored`] counts those before it.
    pub fn send_all<I: IntoIterator<Item = NewJob<T>>>(
        &self,
        jobs: I,
    ) -> impl Future<Output = Result<Vec<Sent>>> + Send + use<T, I> {
        let queue = self.untyped();
        let check = |(index, job): (usize, NewJob<T>)| {
            let wait = job.draft.wait;
            let job =
                queue.check(job.draft).map_err(|e| e.context(format!("job {}", index + 1)))?;
            Ok((job, wait))
        };
        let jobs: Result<Vec<_>> = jobs.into_iter().enumerate().map(check).collect();
        async move {
            let mut sent = Vec::new();
            match queue.send_in_order(jobs?.into(), &mut sent).await {
                Ok(()) => Ok(sent),
                Err(error) => Err(error.after_storing(sent.len())),
            }
        }
    }

    pub(crate) fn check(&self, draft: Draft) -> Result<Outgoing> {
        let unique = draft.unique;
        let job = draft.check(self.spelling(), self.duely().max_payload())?;
        self.check_support(&job, unique).map(|()| job)
    }

    pub(crate) async fn send_draft(&self, draft: Draft) -> Result<Sent> {
        let mut room = Room::new(draft.wait);
        let mut job = self.check(draft)?;
        self.prepare().await?;
        loop {
            job.epoch = self.declared_epoch();
            let accepted = merge::send(self.duely(), &self.shared.name, job.clone()).await?;
            if accepted == Accepted::Undeclared {
                Box::pin(self.restore()).await?;
            } else if !room.wait(self, accepted).await? {
                return self.answer(job, accepted);
            }
        }
    }

    /// Sends jobs until one is refused, adding each answer to `sent`. Each comes with the time
    /// that it may wait for room.
    pub(crate) async fn send_in_order(
        &self,
        mut jobs: VecDeque<(Outgoing, Duration)>,
        sent: &mut Vec<Sent>,
    ) -> Result<()> {
        self.prepare().await?;
        sent.reserve(jobs.len());
        let mut room = None;
        while !jobs.is_empty() {
            let all = jobs.iter().map(|(job, _)| job);
            // Room comes a little at a time, and the jobs after a refused one travel for nothing.
            let count = batch_len(all.clone().take(if room.is_some() { 16 } else { usize::MAX }));
            let epoch = self.declared_epoch();
            let batch = all.take(count).map(|job| Outgoing { epoch, ..job.clone() }).collect();
            for accepted in self.store()?.send(self.name(), batch, true).await? {
                if accepted == Accepted::Undeclared {
                    Box::pin(self.restore()).await?;
                    break;
                }
                if !matches!(accepted, Accepted::Stored { .. }) {
                    let room = room.get_or_insert_with(|| Room::new(jobs[0].1));
                    if room.wait(self, accepted).await? {
                        break;
                    }
                }
                room = None;
                let Some((job, _)) = jobs.pop_front() else { break };
                sent.push(self.answer(job, accepted)?);
            }
        }
        Ok(())
    }

    fn answer(&self, job: Outgoing, accepted: Accepted) -> Result<Sent> {
        let name = self.name();
        let key = job.key.as_deref().unwrap_or_default();
        let (kind, refusal) = match accepted {
            Accepted::Stored { outcome, due, serial } => {
                if let Some(journal) = &self.duely().0.journal {
                    journal.note(self, &job, outcome, due, serial);
                }
                let id = match job.handle.unwrap_or(Handle::Generated { due, serial }) {
                    Handle::Chosen(id) => id,
                    generated => self.spelling().id(&generated),
                };
                return Ok(Sent { id, due: from_millis(due), outcome });
            }
            Accepted::QueueFull => {
                (ErrorKind::Full, format!("queue `{name}` is full (`capacity`)"))
            }
            Accepted::KeyFull => {
                (ErrorKind::Full, format!("key {key:?} of queue `{name}` is full (`key_capacity`)"))
            }
            Accepted::OtherKey => (
                ErrorKind::Conflict,
                "`replace` cannot change a job's key; cancel the job and send it again".into(),
            ),
            Accepted::ExpiresFirst => (ErrorKind::Invalid, EXPIRES_FIRST.into()),
            Accepted::Undeclared => {
                (ErrorKind::Unavailable, format!("queue `{name}` has lost its declared settings"))
            }
        };
        Err(Error::new(kind, refusal))
    }
}

/// One job's wait for room.
struct Room {
    limit: Duration,
    waiting: Option<Waiting>,
}

struct Waiting {
    watch: Watch,
    since: Instant,
    /// A test's clock ends the wait too.
    on_test_clock: Option<SystemTime>,
}

impl Room {
    fn new(limit: Duration) -> Self {
        Self { limit, waiting: None }
    }

    /// Returns whether to send the job again.
    async fn wait<T>(&mut self, queue: &Queue<T>, accepted: Accepted) -> Result<bool> {
        if self.limit.is_zero() || !matches!(accepted, Accepted::QueueFull | Accepted::KeyFull) {
            return Ok(false);
        }
        let clock = queue.duely().clock();
        let Some(Waiting { watch, since, on_test_clock }) = &mut self.waiting else {
            // Room may have come before the watch began, so try again at once.
            let (since, on_test_clock) = (Instant::now(), clock.map(|clock| clock.now()));
            let watch = queue.store()?.watch(queue.name()).await?;
            self.waiting = Some(Waiting { watch, since, on_test_clock });
            return Ok(true);
        };
        let moved =
            clock.zip(*on_test_clock).and_then(|(it, since)| it.now().duration_since(since).ok());
        let left = self.limit.saturating_sub(since.elapsed().max(moved.unwrap_or_default()));
        if left.is_zero() {
            return Ok(false);
        }
        // Expiry makes room without a signal.
        let pause = left.min(POLL / 5);
        tokio::time::timeout(pause, async { while !watch.next().await.room {} }).await.ok();
        watch.clear();
        Ok(true)
    }
}
