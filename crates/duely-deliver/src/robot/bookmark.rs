//! How far the first job of a lane has come, kept in the store so that any worker can go on.
//!
//! A lane has at most one bookmark: a job that is never due, in a queue that nobody reads. Losing
//! it repeats parts, and loses none.

use crate::error::{Error, Result};
use crate::signing::fingerprint;
use duely::{Bytes, Job, Queue};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const QUEUE: &str = "duely.bookmarks";
const NEVER: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The bytes of a long text that the robot has accepted.
    pub sent: usize,
    /// The most jobs to merge, once the robot has refused a digest of more.
    pub most: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    subject: String,
    progress: Progress,
}

pub(super) struct Bookmark {
    queue: Queue<Stored>,
    id: String,
    /// Names the text as well as the job, since `replace` or a new template can change it.
    subject: String,
}

impl Bookmark {
    pub(super) fn new(job: &Job<Bytes>, text: &str) -> Self {
        Self {
            queue: job.duely().queue(QUEUE),
            id: fingerprint([job.queue(), job.key().unwrap_or_default()]),
            subject: fingerprint([&job.idempotency_key(), text]),
        }
    }

    pub(super) async fn read(&self) -> Result<Progress> {
        let job = self.queue.get(&self.id).await.map_err(failed)?;
        let stored = job.and_then(|job| job.decode::<Stored>().ok());
        Ok(stored.filter(|it| it.subject == self.subject).map(|it| it.progress).unwrap_or_default())
    }

    pub(super) async fn write(&self, progress: Progress) -> Result<()> {
        let stored = Stored { subject: self.subject.clone(), progress };
        self.queue.send(stored).id(&self.id).replace().after(NEVER).await.map(drop).map_err(failed)
    }

    /// Removes it, if `read` shows that there is one.
    pub(super) async fn remove(&self, read: Progress) -> Result<()> {
        if read != Progress::default() {
            self.queue.cancel(&self.id).await.map_err(failed)?;
        }
        Ok(())
    }
}

fn failed(error: duely::Error) -> Error {
    Error::new(error).context("cannot keep track of the message's parts")
}
