//! Work that many callers ask for at once.

use std::time::Instant;
use tokio::sync::Mutex;

/// Runs one piece of work at a time. Callers that queue up share the next result.
pub(super) struct Shared<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Shared<T> {
    /// The result of `work`, or of another caller's that began after this call did.
    pub(super) async fn run(&self, work: impl Future<Output = T>) -> T {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        match &*last {
            Some((began, result)) if *began > asked => result.clone(),
            _ => last.insert((Instant::now(), work.await)).1.clone(),
        }
    }
}
