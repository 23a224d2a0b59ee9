//! Duely on its default settings, through each interface: the library, HTTP and the command line.

mod browse;
mod cli;
mod inspect;
mod inspector;
mod job;
mod library;
mod served;
mod ticks;
mod wire;
mod worker_processes;

use anyhow::Result;
use duely::{Duely, Listener};
use job::{Body, Tiny};
use library::Library;
use served::Served;
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use workload::{Driver, Figures, Message, Setup, Task, drive, serve};

enum Interface {
    Library,
    Http,
    Cli,
}

fn interface(setup: &Setup) -> Interface {
    match setup.system.split_once('/') {
        None => Interface::Library,
        Some((_, "cli")) => Interface::Cli,
        Some(_) => Interface::Http,
    }
}

async fn measure<T: Body>(setup: &'static Setup) -> Result<Figures> {
    match (interface(setup), setup.plan.task) {
        _ if worker_processes::is_child() => worker_processes::work(setup).await,
        (_, Task::Browse) => browse::measure(setup).await,
        (_, Task::Tick) => ticks::measure(setup).await,
        (Interface::Library, Task::Inspect) => {
            inspect::measure(setup, Library::<T>::connect(setup).await?).await
        }
        (Interface::Http, Task::Inspect) => {
            inspect::measure(setup, served::dial(setup).await?).await
        }
        (Interface::Cli, Task::Inspect) => inspect::measure(setup, cli::Shell(setup)).await,
        (Interface::Library, _) => drive::<Library<T>>(setup).await,
        (Interface::Http, _) => drive::<Served<T>>(setup).await,
        (Interface::Cli, _) => cli::measure::<T>(setup).await,
    }
}

/// Runs listeners in the background, and returns once their worker has started.
async fn listen(duely: &Duely, listeners: impl IntoIterator<Item = Listener>) -> Result<()> {
    let (started, start) = oneshot::channel();
    let worker = listeners.into_iter().fold(duely.worker(), |worker, it| worker.listen(it));
    let worker = worker.on_start(async |_| {
        let _ = started.send(());
    });
    tokio::spawn(async { worker.run_until(std::future::pending::<()>()).await.unwrap() });
    Ok(start.await?)
}

fn main() -> Result<()> {
    let runtime = |setup: &Setup| match interface(setup) {
        Interface::Library => Builder::new_multi_thread(),
        // The cores are left to the binary.
        Interface::Http | Interface::Cli => Builder::new_current_thread(),
    };
    serve(runtime, async |setup| match setup.plan.payload {
        Tiny::SIZE => measure::<Tiny>(setup).await,
        _ => measure::<Message>(setup).await,
    })
}
