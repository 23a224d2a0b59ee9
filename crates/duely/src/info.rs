//! A stored job as people and tools see it, and its one JSON form.

use crate::error::unknown;
use crate::id::number;
use crate::time::{self, Rfc3339, from_millis, to_millis};
use crate::{Error, Result};
use bytes::Bytes;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::SystemTime;

/// Gives an enum its lower-case words, for `Display` and `FromStr`.
macro_rules! words {
    ($type:ident, $what:literal, $($variant:ident = $word:literal),+) => {
        impl $type {
            /// The word for this value in JSON and on the command line.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match word.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(unknown($what, word, &[$($word),+])),
                }
            }
        }
    };
}

/// Which of the jobs that are due goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Before all others.
    High = 1,
    /// The default.
    #[default]
    Normal = 2,
    /// When nothing else is due.
    Low = 3,
}

words!(Priority, "priority", High = "high", Normal = "normal", Low = "low");

impl Priority {
    pub(crate) fn from_rank(rank: u64) -> Self {
        match rank {
            1 => Self::High,
            3 => Self::Low,
            _ => Self::Normal,
        }
    }
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// Not yet due, or waiting for a retry.
    Scheduled,
    /// Due, and waiting for a worker or for its turn.
    Ready,
    /// Claimed by a worker.
    Running,
    /// Out of attempts, given up or expired. Stays until it is retried or removed.
    Dead,
    /// Finished, and kept for the queue's `keep_done`.
    Done,
}

words!(
    JobState,
    "state",
    Scheduled = "scheduled",
    Ready = "ready",
    Running = "running",
    Dead = "dead",
    Done = "done"
);

/// What stands for the value of a secret header.
pub(crate) const MASK: &str = "***";

pub(crate) fn is_secret(header: &str) -> bool {
    header.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("secret-"))
}

/// A copy of a stored job. It serializes to the JSON form of the command line and the HTTP API.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JobInfo {
    /// The id that the sender chose, or a generated one.
    pub id: String,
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
        crate::codec::decode(&self.payload)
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

    /// Its JSON form with the secret headers left in, for an export.
    pub fn with_secrets(&self) -> impl Serialize {
        struct Whole<'a>(&'a JobInfo);
        impl Serialize for Whole<'_> {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                self.0.write(&self.0.headers, to)
            }
        }
        Whole(self)
    }

    fn write<S: serde::Serializer>(
        &self,
        headers: &impl Serialize,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("queue", &self.queue)?;
        map.serialize_entry("state", &self.state)?;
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

impl Serialize for JobInfo {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.write(&self.shown_headers(), to)
    }
}

/// One thing that went wrong with a job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// When it happened.
    #[serde(serialize_with = "time::serialize")]
    pub at: SystemTime,
    /// How many attempts had been made by then.
    pub attempt: u32,
    /// What happened.
    pub error: String,
}

impl Failure {
    const KEPT: usize = 10;

    /// Cuts an error's text to the size that is stored.
    pub(crate) fn shorten(mut error: String) -> String {
        error.truncate(error.floor_char_boundary(1000));
        error
    }

    /// The stored form of the latest failures: for each, time (6 bytes), attempt (4), length (2)
    /// and text.
    pub(crate) fn encode(failures: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for failure in &failures[failures.len().saturating_sub(Self::KEPT)..] {
            let error = Self::shorten(failure.error.clone());
            bytes.extend(&to_millis(failure.at).to_be_bytes()[2..]);
            bytes.extend(failure.attempt.to_be_bytes());
            bytes.extend((error.len() as u16).to_be_bytes());
            bytes.extend(error.as_bytes());
        }
        bytes
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Vec<Self> {
        std::iter::from_fn(|| {
            let head = bytes.split_off(..12)?;
            let text = bytes.split_off(..number(&head[10..]) as usize)?;
            Some(Self {
                at: from_millis(number(&head[..6])),
                attempt: number(&head[6..10]) as u32,
                error: String::from_utf8_lossy(text).into_owned(),
            })
        })
        .collect()
    }
}
