//! The time of a store under test.

use crate::store::Signals;
use crate::time::{LATEST, Millis, Rfc3339, from_millis, millis, system_millis, to_millis};
use crate::{Duely, Result};
use parking_lot::Mutex;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

/// A clock that stands still until it is moved. A store connected through it keeps its time.
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// let (clock, day) = (duely::testing::Clock::default(), Duration::from_secs(86_400));
/// let mail = clock.connect("memory://").await?.queue::<String>("mail");
/// mail.send("your trial ends").after(day).await?;
/// clock.advance(day);
/// assert_eq!(mail.stats().await?.ready, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Clock(Arc<Hands>);

struct Hands {
    now: AtomicU64,
    stores: Mutex<Vec<Weak<Signals>>>,
}

impl Clock {
    /// A clock that shows this time.
    pub fn at(time: SystemTime) -> Self {
        Self(Arc::new(Hands { now: to_millis(time).min(LATEST).into(), stores: Mutex::default() }))
    }

    /// Connects to a SQLite, memory or Redis store that keeps this clock's time.
    pub async fn connect(&self, url: impl AsRef<str>) -> Result<Duely> {
        Duely::open(url.as_ref(), Some(self.clone()), None).await
    }

    /// The time that it shows.
    pub fn now(&self) -> SystemTime {
        from_millis(self.millis())
    }

    /// Moves it forward, and wakes the workers.
    pub fn advance(&self, by: Duration) {
        self.set(from_millis(self.millis().saturating_add(millis(by)).min(LATEST)));
    }

    /// Moves it to any time up to the year 9999, and wakes the workers.
    pub fn set(&self, time: SystemTime) {
        self.0.now.store(to_millis(time).min(LATEST), SeqCst);
        self.0.stores.lock().iter().filter_map(Weak::upgrade).for_each(|store| store.wake_all());
    }

    pub(crate) fn millis(&self) -> Millis {
        self.0.now.load(SeqCst)
    }

    pub(crate) fn wakes(&self, signals: &Arc<Signals>) {
        self.0.stores.lock().push(Arc::downgrade(signals));
    }
}

impl Default for Clock {
    /// A clock that shows the start of the present second.
    fn default() -> Self {
        Self::at(from_millis(system_millis() / 1000 * 1000))
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Clock({})", Rfc3339(self.now()))
    }
}
