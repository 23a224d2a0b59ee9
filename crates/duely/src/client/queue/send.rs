//! Sending.

use super::Queue;
use super::room::RoomWait;
use crate::client::new_job::{Draft, EXPIRES_FIRST, job_options};
use crate::model::id::Handle;
use crate::model::time::{self, Millis, from_millis};
use crate::store::{Accepted, Due, End, Outgoing, Status, batch_len};
use crate::{Error, ErrorKind, NewJob, Outcome, Payload, Priority, Result, Settings};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Serialize;
use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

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
        self.check_support(&job, unique)?;
        Ok(job)
    }

    /// Refuses a job with an option that a broker could only ignore.
    fn check_support(&self, job: &Outgoing, unique: bool) -> Result<()> {
        let ended = job.ended();
        let options = [
            ("`unique`", unique),
            ("`replace`", job.replace),
            ("`once`", job.once),
            ("keys", job.key.is_some()),
            ("priorities", job.priority != Priority::Normal),
            ("keeping jobs that are done", ended.is_some_and(|(end, _)| end != End::Dead)),
        ];
        let asked = options.into_iter().find(|&(_, is_asked)| is_asked);
        asked.map_or(Ok(()), |(option, _)| self.catalog(option).map(drop))
    }

    /// Readies the queue for a send.
    async fn prepare(&self) -> Result<()> {
        self.store()?;
        let Some((declaration, done)) = &self.inner.declaration else { return Ok(()) };
        // Boxed, so that this rare path does not swell the future of every send.
        let fill_in = || {
            Box::pin(async {
                let build = self.build(declaration)?;
                let config = self.fill_in(&build).await?;
                if build.settings != Settings::new() || build.topic.is_some() {
                    self.remember(&config, |declared| declared.sender = Some(build));
                }
                Ok::<_, Error>(())
            })
        };
        done.get_or_try_init(fill_in).await?;
        Ok(())
    }

    pub(crate) async fn send_draft(&self, draft: Draft) -> Result<Sent> {
        let mut room = RoomWait::new(draft.wait);
        let mut job = self.check(draft)?;
        self.prepare().await?;
        loop {
            job.epoch = self.declared_epoch();
            let accepted = self.duely().0.merger.send(&self.inner.name, job.clone()).await?;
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
            // While the queue is full, send few jobs at a time: the store takes none of those that
            // follow one it refuses.
            let count = batch_len(all.clone().take(if room.is_some() { 16 } else { usize::MAX }));
            let epoch = self.declared_epoch();
            let batch = all.take(count).map(|job| Outgoing { epoch, ..job.clone() }).collect();
            for accepted in self.store()?.send(self.name(), batch, true).await? {
                if accepted == Accepted::Undeclared {
                    Box::pin(self.restore()).await?;
                    break;
                }
                if !matches!(accepted, Accepted::Stored { .. }) {
                    let room = room.get_or_insert_with(|| RoomWait::new(jobs[0].1));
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
                if outcome != Outcome::Kept {
                    self.add_to_journal(&job, due, serial);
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

    /// Does nothing unless the connection is a test harness's.
    fn add_to_journal(&self, job: &Outgoing, due: Millis, serial: u64) {
        let Some(journal) = &self.duely().0.journal else { return };
        let Some(clock) = self.duely().clock() else { return };
        let now = clock.millis();
        let job = Outgoing { due: Due::Exactly(due), past: None, ..job.clone() };
        let record = job.into_record(serial, now * 1000, 0);
        journal.add(self.info(record, Status::Waiting, now));
    }
}
