//! Workers that a test controls.

use crate::prelude::*;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

/// A worker in the background. Dropping it ends it at once.
pub(crate) struct Running {
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<()>>,
}

impl Running {
    /// Returns once the worker has declared its queues.
    pub(crate) async fn start(worker: Worker) -> Self {
        let ((stop, stopped), (ready, started)) = (oneshot::channel(), oneshot::channel());
        let worker = worker.on_start(async |_| _ = ready.send(()));
        let task = tokio::spawn(worker.run_until(stopped));
        if started.await.is_err() {
            panic!("the worker did not start: {:?}", task.await);
        }
        Self { stop: Some(stop), task }
    }

    /// Asks for a clean shutdown at once. The future waits for its end.
    pub(crate) fn stop(&mut self) -> impl Future<Output = ()> {
        self.stop.take();
        async { (&mut self.task).await.expect("no panic").expect("a clean shutdown") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
        // Or the worker could take this for a clean shutdown, before it is aborted.
        std::mem::forget(self.stop.take());
    }
}

/// A worker whose handler gives each job to the test, and waits to be told how it ends.
pub(crate) struct Probe {
    worker: Running,
    runs: mpsc::UnboundedReceiver<Run>,
}

/// A job that is running. Dropping it makes its handler return `Ok`.
pub(crate) struct Run {
    job: Job<String>,
    pub began: SystemTime,
    error: oneshot::Sender<anyhow::Error>,
}

impl Probe {
    pub(crate) async fn start(
        worker: Worker,
        queue: &str,
        options: impl FnOnce(Listener) -> Listener,
    ) -> Self {
        let (to_test, runs) = mpsc::unbounded_channel();
        let listener = Listener::new(queue, move |job| {
            let (error, failure) = oneshot::channel();
            to_test.send(Run { job, began: SystemTime::now(), error }).ok();
            async { failure.await.map_or(Ok(()), Err) }
        });
        Self { worker: Running::start(worker.listen(options(listener))).await, runs }
    }

    /// Waits for the next job to start.
    pub(crate) async fn next(&mut self) -> Run {
        let run = tokio::time::timeout(secs(120), self.runs.recv()).await;
        run.expect("no job started").expect("the worker has ended")
    }

    /// Lets this many jobs succeed, and returns their payloads, sorted, with spaces between.
    pub(crate) async fn finish(&mut self, count: usize) -> String {
        let mut payloads = Vec::new();
        for _ in 0..count {
            payloads.push(self.next().await.payload().clone());
        }
        payloads.sort();
        payloads.join(" ")
    }

    /// Ends the worker with nothing settled or handed back.
    pub(crate) async fn crash(mut self) {
        drop(self.worker);
        // The channel closes with the worker's last task. Until then no job may finish.
        let mut running = Vec::new();
        while self.runs.recv_many(&mut running, 1).await > 0 {}
    }

    /// Shuts down, and asserts that no job started that the test has not seen.
    pub(crate) async fn stop(mut self) {
        tokio::select! {
            biased;
            Some(run) = self.runs.recv() => panic!("one run too many: {:?}", run.job),
            () = self.worker.stop() => {}
        }
    }
}

impl Run {
    /// Makes its handler return this error.
    pub(crate) fn end(self, error: impl Into<anyhow::Error>) {
        self.error.send(error.into()).ok();
    }

    /// Makes its handler return a plain error.
    pub(crate) fn fail(self) {
        self.end(anyhow::anyhow!("it broke"));
    }
}

impl std::ops::Deref for Run {
    type Target = Job<String>;

    fn deref(&self) -> &Job<String> {
        &self.job
    }
}
