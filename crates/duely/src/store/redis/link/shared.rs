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
        if let Some((began, result)) = &*last
            && *began > asked
        {
            return result.clone();
        }
        let began = Instant::now();
        let result = work.await;
        *last = Some((began, result.clone()));
        result
    }
}
