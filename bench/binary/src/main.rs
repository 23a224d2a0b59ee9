//! The `duely` binary, as its users reach it: over HTTP, through webhooks and from a shell.

mod cli;
mod served;
mod wire;

use anyhow::Result;
use duely::{Duely, NewJob, Queue};
use std::process::Command;
use tokio::runtime::Builder;
use workload::{Figures, Message, Setup, drive, serve};

async fn measure(setup: &'static Setup) -> Result<Figures> {
    match setup.system.ends_with("/cli") {
        true => cli::measure(setup).await,
        false => drive::<served::Served>(setup).await,
    }
}

/// The binary is built into the same folder as this driver.
fn duely(setup: &Setup) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("duely"));
    command.env_clear().env("DUELY_STORE", &setup.url).env("DUELY_LOG", "warn");
    Ok(command)
}

/// The library's view of the store, for loading and counting.
#[derive(Clone)]
struct Stock(Queue<Message>);

impl Stock {
    async fn open(setup: &Setup) -> Result<Self> {
        Ok(Self(Duely::connect(&setup.url).await?.queue("q")))
    }

    async fn add(&self, messages: impl IntoIterator<Item = Message>) -> Result<()> {
        Ok(self.0.send_all(messages.into_iter().map(NewJob::new)).await.map(drop)?)
    }

    async fn count(&self) -> Result<u64> {
        let counts = self.0.stats().await?;
        Ok(counts.scheduled + counts.ready + counts.running + counts.dead)
    }
}

fn main() -> Result<()> {
    serve(|_| Builder::new_current_thread(), measure)
}
