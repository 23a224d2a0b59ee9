//! A stored job as people and tools see it, and its one JSON form.

use crate::model::time::Rfc3339;
use crate::{Failure, JobState, Priority, Result};
use bytes::Bytes;
use serde::Serialize;
use serde::ser::SerializeMap;
use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

/// What stands for the value of a secret header.
pub(crate) const MASK: &str = "***";

/// The state, in an export, of a record that only keeps its id taken.
pub(crate) const REMEMBERED: &str = "remembered";

pub(crate) fn is_secret(header: &str) -> bool {
    header.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("secret-"))
}

/// A copy of a stored job. It serializes to the JSON form of the command line and the HTTP API.
///
/// That form and `Debug` both hide the values of secret headers.
///
/// ```
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let orders = duely::Duely::connect("memory://").await?.queue::<u64>("orders");
/// orders.send(7).id("order-7").await?;
/// let job = orders.get("order-7").await?.unwrap();
/// assert_eq!((job.state, job.decode::<u64>()?), (duely::JobState::Ready, 7));
/// # Ok(()) }
/// ```
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct JobInfo {
    /// The id that the sender chose, or a generated one.
    pub id: String,
    /// The name of this one record, for as long as it exists. An id can have several: dead ones, a
    /// running one and its successor. Whatever takes an id takes an address too.
    pub address: String,
    /// As [`Job::idempotency_key`](crate::Job::idempotency_key).
    pub idempotency_key: String,
    /// The name of its queue.
    pub queue: String,
    /// Its state when it was read.
    pub state: JobState,
    /// The payload, exactly as sent.
    pub payload: Bytes,
    /// Its lane.
    pub key: Option<String>,
    /// Its priority.
    pub priority: Priority,
    /// Its headers, secret ones included. To show them, use [`shown_headers`](Self::shown_headers).
    pub headers: BTreeMap<String, String>,
    /// When it is, or last was, due.
    pub due: SystemTime,
    /// When the store accepted it.
    pub sent_at: SystemTime,
    /// When it dies if it has not started.
    pub expires_at: Option<SystemTime>,
    /// Attempts made, counting one that is running.
    pub attempt: u32,
    /// Its last ten failures, oldest first.
    pub errors: Vec<Failure>,
    /// When it died or was done.
    pub ended_at: Option<SystemTime>,
    /// The worker that is running it.
    pub worker: Option<String>,
}

impl JobInfo {
    /// The text of the latest failure.
    pub fn last_error(&self) -> Option<&str> {
        self.errors.last().map(|failure| failure.error.as_str())
    }

    /// The payload as the type of its queue.
    pub fn decode<T: serde::de::DeserializeOwned + 'static>(&self) -> Result<T> {
        crate::model::codec::decode(&self.payload)
    }

    /// Its headers, with `***` for the value of each whose name starts with `secret-`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let queue = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// let sent = queue.send("hi").header("Secret-Token", "hunter2").await?;
    /// let job = queue.get(&sent.id).await?.unwrap();
    /// assert_eq!(job.shown_headers()["Secret-Token"], "***");
    /// assert!(!serde_json::to_string(&job).unwrap().contains("hunter2"));
    /// assert!(serde_json::to_string(&job.with_secrets()).unwrap().contains("hunter2"));
    /// # Ok(()) }
    /// ```
    pub fn shown_headers(&self) -> BTreeMap<&str, &str> {
        let headers = self.headers.iter();
        headers.map(|(name, value)| (&**name, if is_secret(name) { MASK } else { value })).collect()
    }

    /// Its JSON form with the secret headers left in.
    pub fn with_secrets(&self) -> impl Serialize {
        self.exported(false)
    }

    /// A job that `is_remembered` is done and out of sight, and only keeps its id taken.
    pub(crate) fn exported(&self, is_remembered: bool) -> impl Serialize {
        struct Whole<'a>(&'a JobInfo, bool);
        impl Serialize for Whole<'_> {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let &Self(job, is_remembered) = self;
                match is_remembered {
                    true => job.write(&REMEMBERED, &job.headers, to),
                    false => job.write(&job.state, &job.headers, to),
                }
            }
        }
        Whole(self, is_remembered)
    }

    fn write<S: serde::Serializer>(
        &self,
        state: &impl Serialize,
        headers: &impl Serialize,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("queue", &self.queue)?;
        map.serialize_entry("state", state)?;
        match std::str::from_utf8(&self.payload) {
            Ok(text) => map.serialize_entry("payload", text)?,
            Err(_) => {
                map.serialize_entry("payload_base64", &data_encoding::BASE64.encode(&self.payload))?
            }
        }
        map.serialize_entry("key", &self.key)?;
        map.serialize_entry("priority", &self.priority)?;
        map.serialize_entry("headers", headers)?;
        map.serialize_entry("due", &Rfc3339(self.due))?;
        map.serialize_entry("sent_at", &Rfc3339(self.sent_at))?;
        map.serialize_entry("expires_at", &self.expires_at.map(Rfc3339))?;
        map.serialize_entry("attempt", &self.attempt)?;
        map.serialize_entry("last_error", &self.last_error())?;
        map.serialize_entry("address", &self.address)?;
        map.serialize_entry("idempotency_key", &self.idempotency_key)?;
        if !self.errors.is_empty() {
            map.serialize_entry("errors", &self.errors)?;
        }
        if let Some(ended_at) = self.ended_at {
            map.serialize_entry("ended_at", &Rfc3339(ended_at))?;
        }
        if let Some(worker) = &self.worker {
            map.serialize_entry("worker", worker)?;
        }
        map.end()
    }
}

impl fmt::Debug for JobInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobInfo")
            .field("id", &self.id)
            .field("address", &self.address)
            .field("idempotency_key", &self.idempotency_key)
            .field("queue", &self.queue)
            .field("state", &self.state)
            .field("payload", &self.payload)
            .field("key", &self.key)
            .field("priority", &self.priority)
            .field("headers", &self.shown_headers())
            .field("due", &self.due)
            .field("sent_at", &self.sent_at)
            .field("expires_at", &self.expires_at)
            .field("attempt", &self.attempt)
            .field("errors", &self.errors)
            .field("ended_at", &self.ended_at)
            .field("worker", &self.worker)
            .finish()
    }
}

impl Serialize for JobInfo {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.write(&self.state, &self.shown_headers(), to)
    }
}
