//! Queues whose jobs arrive by another way, a moment after their sender was answered.

use crate::Server;
use crate::problem::Problem;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

/// The longest that a request waits for jobs that are on their way.
const PATIENCE: Duration = Duration::from_secs(10);

/// Waits until every job that was on its way to a queue is stored.
pub(crate) type CatchUp = Arc<dyn Fn() -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

impl Server {
    /// Says that something else feeds `queue`, as a relay does, and that its senders are answered
    /// before their jobs are stored. `catch_up` waits until all such jobs are in the store.
    ///
    /// The server calls it when it cancels or moves jobs, and before it says that there is no job.
    pub fn fed_by<F, E>(
        mut self,
        queue: impl Into<String>,
        catch_up: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        let catch_up = move || catch_up().map_err(|error| error.to_string()).boxed();
        self.feeds.insert(queue.into(), Arc::new(catch_up));
        self
    }

    /// Waits for the jobs that are on their way to `queue`. Returns whether it can have any.
    pub(crate) async fn catch_up(&self, queue: &str) -> Result<bool, Problem> {
        let Some(catch_up) = self.feeds.get(queue) else { return Ok(false) };
        let cause = match tokio::time::timeout(PATIENCE, catch_up()).await {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(error)) => error,
            Err(_) => "what feeds it is behind".into(),
        };
        Err(Problem::unavailable(format!(
            "jobs may still be on their way to queue `{queue}`, so ask again: {cause}"
        )))
    }

    /// For a change to many jobs, which goes ahead either way. The feed may be behind only because
    /// the queue is full, and the change may be the cure.
    pub(crate) async fn try_to_catch_up(&self, queue: &str) {
        if let Err(error) = self.catch_up(queue).await {
            tracing::warn!(%error, "changing only the jobs that are already stored");
        }
    }
}
