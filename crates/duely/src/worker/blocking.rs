//! The threads that run plain functions.

use crate::client::ending::{BoxError, HandlerResult};
use futures_util::future::BoxFuture;
use std::sync::{Arc, LazyLock};
use tokio::runtime::{Builder, Handle, Runtime};

/// A pool of our own. The program's runtime would wait for a handler as it shuts down, long after
/// it had stopped renewing that handler's lease; these threads end with the process.
static POOL: LazyLock<Runtime> = LazyLock::new(|| {
    let mut pool = Builder::new_current_thread();
    // The pool needs no limit of its own, as each listener's `concurrency` bounds its threads.
    pool.max_blocking_threads(1 << 20).thread_name("duely-handler");
    pool.build().expect("a runtime with no drivers needs nothing of the system")
});

pub(super) fn on_pool<A: Send + 'static, R: HandlerResult>(
    handler: impl Fn(A) -> R + Send + Sync + 'static,
) -> impl Fn(A) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync {
    let handler = Arc::new(handler);
    move |jobs| {
        let handler = handler.clone();
        Box::pin(async {
            let span = tracing::Span::current();
            let runtime = Handle::current();
            let call = move || {
                let _in_span = span.enter();
                let _in_runtime = runtime.enter();
                handler(jobs).into_result()
            };
            match POOL.spawn_blocking(call).await.map_err(|error| error.try_into_panic()) {
                Ok(result) => result,
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                Err(Err(cancelled)) => Err(cancelled.into()),
            }
        })
    }
}
