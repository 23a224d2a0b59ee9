//! The connection to a store. Each module here is a piece of the state that its clones share.

mod consumer;
mod declarations;
mod import_budget;
mod journal;
mod merge;
mod meter;

pub(crate) use consumer::Consumer;
pub(crate) use declarations::OwnDeclarations;
pub(crate) use import_budget::Share;
pub(crate) use journal::Journal;
pub(crate) use meter::Outcomes;

use crate::model::clock::Clock;
use crate::model::policy::Policy;
use crate::store::{self, Address, Store};
use crate::{Result, Settings};
use consumer::Consumers;
use declarations::Declarations;
use import_budget::ImportBudget;
use merge::Merger;
use std::sync::Arc;

/// A connection to one namespace of a store. Cheap to clone.
///
/// ```
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// let duely = duely::Duely::connect("memory://?namespace=shop").await?;
/// duely.queue::<String>("mail").send("welcome").await?;
/// assert_eq!(duely.queues().await?, ["mail"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Duely(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub store: Arc<dyn Store>,
    pub address: Address,
    pub merger: Arc<Merger>,
    pub consumers: Consumers,
    pub declarations: Declarations,
    pub import_budget: ImportBudget,
    clock: Option<Clock>,
    pub journal: Option<Journal>,
}

impl Duely {
    /// Connects to `sqlite://duely.db`, `memory://`, `postgres://user@host/db`, `redis://host` or
    /// `amqp://host`.
    ///
    /// Each URL takes `?namespace=` and `?max_payload=` (in bytes; 1 MiB by default).
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::open(url.as_ref(), None, None).await
    }

    /// Refuses a URL that [`connect`](Self::connect) could not read, without opening the store.
    ///
    /// ```
    /// assert!(duely::Duely::check_url("redis://10.0.0.5?replicas=1").is_ok());
    /// assert!(duely::Duely::check_url("redis://10.0.0.5?replica=1").is_err());
    /// ```
    pub fn check_url(url: impl AsRef<str>) -> Result<()> {
        let address = Address::parse(url.as_ref())?;
        store::check(&address)
            .map_err(|error| error.context(format!("bad store URL \"{address}\"")))
    }

    /// Refuses settings that [`declare`](crate::Queue::declare) would refuse on this store, without opening it.
    ///
    /// ```
    /// let limited = duely::Settings::new().rate("20/1m");
    /// assert!(duely::Duely::check_settings("sqlite://duely.db", &limited).is_ok());
    /// ```
    pub fn check_settings(url: impl AsRef<str>, settings: &Settings) -> Result<()> {
        settings.check()?;
        store::check_policy(&Address::parse(url.as_ref())?, &Policy::new(settings)?)
    }

    pub(crate) async fn open(
        url: &str,
        clock: Option<Clock>,
        journal: Option<Journal>,
    ) -> Result<Self> {
        let address = Address::parse(url)?;
        let store = store::open(&address, clock.clone()).await;
        let store = store.map_err(|error| error.context(format!("cannot open {address}")))?;
        let store: Arc<dyn Store> = store.into();
        Ok(Self(Arc::new(Inner {
            merger: Merger::new(store.clone()),
            store,
            address,
            consumers: Consumers::default(),
            declarations: Declarations::default(),
            import_budget: ImportBudget::new(),
            clock,
            journal,
        })))
    }

    /// The names of the queues that have been used, sorted.
    pub async fn queues(&self) -> Result<Vec<String>> {
        let mut names = self.0.store.queues().await?;
        names.sort();
        Ok(names)
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.0.address.namespace
    }

    /// The largest payload that a send accepts, in bytes.
    pub fn max_payload(&self) -> usize {
        self.0.address.max_payload
    }

    /// The longest line that an [import](crate::Queue::import) accepts, in bytes.
    pub fn max_import_line(&self) -> usize {
        // JSON spends up to six bytes on one, and a row has headers and errors too.
        6 * self.max_payload() + (256 << 10)
    }

    pub(crate) fn clock(&self) -> Option<&Clock> {
        self.0.clock.as_ref()
    }
}

/// The store's URL, without its credentials.
impl std::fmt::Display for Duely {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.address.fmt(f)
    }
}

impl std::fmt::Debug for Duely {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Duely({self}, namespace {})", self.namespace())
    }
}
