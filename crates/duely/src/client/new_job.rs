//! A job on its way in: its options, and the limits on input.

use crate::model::codec::{Headers, encode_headers};
use crate::model::id::{self, Spelling};
use crate::store::{Due, Outgoing, Past};
use crate::{Error, ErrorKind, Payload, Priority, Result, When};
use bytes::Bytes;
use std::marker::PhantomData;
use std::time::Duration;

const MAX_ID: usize = 256;
const MAX_HEADERS: usize = 8 * 1024;

/// One job of a [`Queue::send_all`](crate::Queue::send_all).
///
/// ```
/// # use {duely::NewJob, std::time::Duration};
/// let job: NewJob<String> = NewJob::new("close").id("order-7").after(Duration::from_secs(1800));
/// ```
#[must_use = "a job does nothing until it is sent"]
pub struct NewJob<T> {
    pub(crate) draft: Draft,
    payload: PhantomData<fn() -> T>,
}

/// A job's options before they are checked.
#[derive(Clone)]
pub(crate) struct Draft {
    pub payload: Result<Bytes>,
    pub id: Option<String>,
    pub unique: bool,
    pub replace: bool,
    pub when: Option<When>,
    pub expires: Option<When>,
    pub key: Option<String>,
    pub priority: Priority,
    pub headers: Headers,
    pub wait: Duration,
    /// Set for a job that is carried over from another store, whose due time then stays as it is.
    pub past: Option<Box<Past>>,
    pub once: bool,
}

/// The options of a job, for each builder that has a `draft`.
macro_rules! job_options {
    () => {
        /// Runs the job after this delay, by the store's clock.
        pub fn after(self, delay: std::time::Duration) -> Self {
            self.at(delay)
        }

        /// Runs the job at this time. A past time means now.
        pub fn at(mut self, time: impl Into<$crate::When>) -> Self {
            self.draft.when = Some(time.into());
            self
        }

        /// Names the job. While the id is taken, sending it again keeps the first job.
        pub fn id(mut self, id: impl Into<String>) -> Self {
            self.draft.id = Some(id.into());
            self
        }

        /// Derives the id from the key, the payload and any `secret-` headers, so that equal jobs
        /// collapse into one.
        pub fn unique(mut self) -> Self {
            self.draft.unique = true;
            self
        }

        /// If the id is taken, swaps that job for this one, unless payload and time are unchanged.
        pub fn replace(mut self) -> Self {
            self.draft.replace = true;
            self
        }

        /// Puts the job in a lane. Jobs with one key run one at a time, in due order.
        pub fn key(mut self, key: impl Into<String>) -> Self {
            self.draft.key = Some(key.into());
            self
        }

        /// Sets the priority.
        pub fn priority(mut self, priority: $crate::Priority) -> Self {
            self.draft.priority = priority;
            self
        }

        /// Makes the job dead if it is still waiting this long after it was sent.
        pub fn expires_in(self, delay: std::time::Duration) -> Self {
            self.expires_at(delay)
        }

        /// Makes the job dead if it is still waiting at this time.
        pub fn expires_at(mut self, time: impl Into<$crate::When>) -> Self {
            self.draft.expires = Some(time.into());
            self
        }

        /// Adds a header. Names that start with `duely-` are reserved.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.draft.headers.insert(name.into(), value.into());
            self
        }

        /// If the queue or the key is full, waits up to this long for room before failing.
        pub fn wait_for_room(mut self, limit: std::time::Duration) -> Self {
            self.draft.wait = limit;
            self
        }
    };
}
pub(crate) use job_options;

impl<T> NewJob<T> {
    /// A job that is due after the queue's `delay`, which by default means now.
    pub fn new(payload: impl Payload<T>) -> Self {
        Self { draft: Draft::new(payload.encode()), payload: PhantomData }
    }

    job_options!();
}

impl<T> std::fmt::Debug for NewJob<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewJob").field("id", &self.draft.id).finish_non_exhaustive()
    }
}

impl Draft {
    pub(crate) fn new(payload: Result<Bytes>) -> Self {
        Self {
            payload,
            id: None,
            unique: false,
            replace: false,
            when: None,
            expires: None,
            key: None,
            priority: Priority::Normal,
            headers: Headers::new(),
            wait: Duration::ZERO,
            past: None,
            once: false,
        }
    }

    /// Checks everything that needs no store.
    pub(crate) fn check(self, spelling: Spelling, max_payload: usize) -> Result<Outgoing> {
        let payload = self.payload?;
        let advice = "; send a reference to the data, or raise `max_payload` in the store URL";
        check_size("payload", payload.len(), max_payload, advice)?;
        if let Some(key) = &self.key {
            check_key(key)?;
        }
        let size = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        check_size("set of headers", size, MAX_HEADERS, "")?;
        if self.past.is_none() {
            self.headers.keys().try_for_each(|name| check_header(name))?;
        }
        let id = match (self.id, self.unique) {
            (Some(_), true) => {
                return Err(Error::invalid("a job takes an id or `unique`, not both"));
            }
            (None, true) => {
                // A secret header says where a job goes, and one payload for two receivers is two
                // jobs. A NUL safely parts them from the key, which cannot hold one.
                let secrets =
                    self.headers.iter().filter(|(name, _)| crate::model::info::is_secret(name));
                let secrets = secrets.map(|(name, value)| format!("\0{name}\0{value}"));
                let scope: String = self.key.clone().into_iter().chain(secrets).collect();
                Some(id::unique(Some(&scope), &payload))
            }
            (None, false) if self.replace => {
                return Err(Error::invalid("`replace` needs an id or `unique`"));
            }
            (None, false) if self.once => {
                return Err(Error::invalid("`once` needs an id or `unique`"));
            }
            (id, _) => id,
        };
        if let Some(id) = &id {
            check_id(id)?;
            if spelling.split_address(id).is_some() {
                return Err(Error::invalid(format!(
                    "{id:?} is a job's address, and cannot be an id"
                )));
            }
        }
        let has_past = self.past.is_some();
        let check_time = |when: When| match when.checked()? {
            // A job from another queue keeps its times, even past ones.
            Due::At(time) if has_past => Ok::<_, Error>(Due::Exactly(time)),
            time => Ok(time),
        };
        let due = self.when.map(check_time).transpose()?.unwrap_or(Due::Default);
        let expires = self.expires.map(check_time).transpose()?;
        // Two delays, or two times, can be compared without the store's clock. Refusing the job here
        // lets `send_all` refuse its whole batch. The store checks the other cases.
        let expires_first = match (due, expires) {
            (Due::After(due), Some(Due::After(expires))) => expires <= due,
            (Due::At(due), Some(Due::At(expires))) => expires <= due,
            _ => false,
        };
        if expires_first && !has_past {
            return Err(Error::invalid(EXPIRES_FIRST));
        }
        Ok(Outgoing {
            handle: id.map(|id| spelling.handle(id)),
            replace: self.replace,
            due,
            expires,
            priority: self.priority,
            key: self.key,
            headers: encode_headers(&self.headers),
            payload,
            past: self.past,
            once: self.once,
            epoch: None,
        })
    }
}

pub(crate) const EXPIRES_FIRST: &str =
    "the job would expire before it is due; an expiry counts from the send, not from the due time";

fn check_size(what: &str, size: usize, limit: usize, advice: &str) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let message = format!("the {what} is {size} bytes, and the limit is {limit}{advice}");
    Err(Error::new(ErrorKind::TooLarge, message))
}

pub(crate) fn check_id(id: &str) -> Result<()> {
    if id.is_empty() {
        return Err(Error::invalid("the id is empty"));
    }
    check_size("id", id.len(), MAX_ID, "")
}

pub(crate) fn check_key(key: &str) -> Result<()> {
    check_size("key", key.len(), MAX_ID, "")?;
    if key.is_empty() || key.contains('\0') {
        return Err(Error::invalid(format!("the key {key:?} is empty or holds a NUL character")));
    }
    Ok(())
}

fn check_header(name: &str) -> Result<()> {
    if name.is_empty() {
        Err(Error::invalid("a header's name is empty"))
    } else if name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("duely-")) {
        Err(Error::invalid(format!("the header {name:?} is reserved: `duely-` names are Duely's")))
    } else if crate::model::info::is_secret(name) && name.contains([':', '=', ' ']) {
        // Listings show every name, so this one is neither stored nor quoted.
        Err(Error::invalid("a `secret-` header has its value in its name; give the two apart"))
    } else {
        Ok(())
    }
}
