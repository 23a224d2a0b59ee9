//! A queue's handle. Each module here gives it one group of methods.

mod builds;
mod bulk;
mod change;
mod claim;
mod configure;
mod count;
mod exchange;
mod filter;
mod info;
mod list;
mod restore;
mod room;
mod schedules;
mod send;
mod swap;
pub(super) mod ticks;
mod transfer;
mod walk;
mod why;

pub use change::Cancel;
pub use claim::{Claimed, Settle, Settled};
pub use count::{Counts, Upcoming};
pub(crate) use exchange::TimedReply;
pub use filter::Filter;
pub use list::{KeyInfo, Page};
pub use send::{Sending, Sent};
pub use transfer::Imported;
pub use why::{Reason, Why};

use crate::client::declaration::Declaration;
use crate::model::error::unsupported;
use crate::model::id::Spelling;
use crate::store::{Broker, Catalog, JobRef, Store};
use crate::{Duely, Error, Result};
use bytes::Bytes;
use std::marker::PhantomData;
use std::sync::Arc;
use tokio::sync::OnceCell;

/// A queue whose payloads are `T`. Cheap to clone.
///
/// A `String` is stored as plain UTF-8, [`Bytes`] as they are, and any other type as JSON.
///
/// ```
/// # use {duely::Cancel, std::time::Duration};
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// let timeouts = duely.queue::<u64>("order-timeouts");
/// timeouts.send(&7).id("order-7").after(Duration::from_secs(1800)).await?;
/// assert_eq!(timeouts.stats().await?.scheduled, 1);
/// assert_eq!(timeouts.cancel("order-7").await?, Cancel::Cancelled);
/// # Ok(()) }
/// ```
pub struct Queue<T> {
    inner: Arc<QueueInner>,
    payload: PhantomData<fn() -> T>,
}

struct QueueInner {
    duely: Duely,
    name: Arc<str>,
    name_check: Result<()>,
    spelling: Spelling,
    /// A listener's settings, to store before the first send.
    declaration: Option<(Declaration, OnceCell<()>)>,
}

impl Duely {
    /// The queue of this name, whose payloads are `T`. A queue exists from its first use.
    pub fn queue<T>(&self, name: impl AsRef<str>) -> Queue<T> {
        Queue::new(self.clone(), name.as_ref(), None)
    }
}

impl<T> Queue<T> {
    pub(crate) fn new(duely: Duely, name: &str, declaration: Option<Declaration>) -> Self {
        let inner = QueueInner {
            name_check: duely_syntax::check_name("queue", name).map_err(Error::from),
            spelling: Spelling::new(duely.namespace(), name),
            declaration: declaration.map(|declaration| (declaration, OnceCell::new())),
            name: name.into(),
            duely,
        };
        Self { inner: Arc::new(inner), payload: PhantomData }
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    pub(crate) fn duely(&self) -> &Duely {
        &self.inner.duely
    }

    pub(crate) fn spelling(&self) -> Spelling {
        self.inner.spelling
    }

    pub(crate) fn untyped(&self) -> Queue<Bytes> {
        Queue { inner: self.inner.clone(), payload: PhantomData }
    }

    /// The only way to the store, so that a bad name never reaches it.
    pub(crate) fn store(&self) -> Result<&dyn Store> {
        self.inner.name_check.clone()?;
        Ok(&*self.duely().0.store)
    }

    pub(crate) fn catalog(&self, feature: &str) -> Result<&dyn Catalog> {
        self.store()?.catalog().ok_or_else(|| unsupported(feature))
    }

    pub(crate) fn broker(&self) -> Result<Option<&dyn Broker>> {
        Ok(self.store()?.broker())
    }

    /// Reads an id, or an address.
    fn job_ref(&self, text: &str) -> Result<JobRef> {
        let (id, serial) = match self.spelling().split_address(text) {
            Some((id, serial)) => (id, Some(serial)),
            None => (text, None),
        };
        crate::client::new_job::check_id(id)?;
        Ok(JobRef { handle: self.spelling().handle(id.into()), serial, ended: None })
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), payload: PhantomData }
    }
}

impl<T> std::fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Queue").field(&self.name()).finish()
    }
}
