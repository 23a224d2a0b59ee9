//! The time of a store under test.

use crate::model::time::{LATEST, Millis, Rfc3339, from_millis, millis, system_millis, to_millis};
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
/// let clock = duely::testing::Clock::default();
/// let day = Duration::from_secs(86_400);
/// let mail = clock.connect("memory://").await?.queue::<String>("mail");
/// mail.send("your trial ends").after(day).await?;
/// clock.advance(day);
/// assert_eq!(mail.stats().await?.ready, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Clock(Arc<ClockInner>);

struct ClockInner {
    now: AtomicU64,
    stores: Mutex<Vec<Weak<dyn Sleepers>>>,
}

/// Those who sleep until a time by this clock, and must be told when it is moved.
pub(crate) trait Sleepers: Send + Sync {
    fn wake_all(&self);
}

impl Clock {
    /// A clock that shows this time.
    pub fn at(time: SystemTime) -> Self {
        Self(Arc::new(ClockInner {
            now: to_millis(time).min(LATEST).into(),
            stores: Mutex::default(),
        }))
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
        for store in self.0.stores.lock().iter().filter_map(Weak::upgrade) {
            store.wake_all();
        }
    }

    pub(crate) fn millis(&self) -> Millis {
        self.0.now.load(SeqCst)
    }

    pub(crate) fn wakes(&self, sleepers: &Arc<impl Sleepers + 'static>) {
        self.0.stores.lock().push(Arc::downgrade(sleepers) as Weak<dyn Sleepers>);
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
