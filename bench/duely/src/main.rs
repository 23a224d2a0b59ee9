//! Duely, on its default settings and tokio's default runtime.

mod browse;
mod inspect;
mod jobs;
mod ticks;

use anyhow::Result;
use duely::{Duely, Listener};
use jobs::{Jobs, Tiny};
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use workload::{Figures, Message, Setup, Task, drive, serve};

async fn measure(setup: &'static Setup) -> Result<Figures> {
    match setup.plan.task {
        Task::Inspect => inspect::measure(setup).await,
        Task::Browse => browse::measure(setup).await,
        Task::Tick => ticks::measure(setup).await,
        _ if setup.plan.payload == Tiny::SIZE => drive::<Jobs<Tiny>>(setup).await,
        _ => drive::<Jobs<Message>>(setup).await,
    }
}

/// Runs a listener in the background, and returns once its worker has started.
async fn listen(duely: &Duely, listener: Listener) -> Result<()> {
    let (started, start) = oneshot::channel();
    let worker = duely.worker().listen(listener).on_start(async |_| {
        let _ = started.send(());
    });
    tokio::spawn(async { worker.run_until(std::future::pending::<()>()).await.unwrap() });
    Ok(start.await?)
}

fn main() -> Result<()> {
    serve(|_| Builder::new_multi_thread(), measure)
}
