//! apalis on SQLite, on the settings that measured best for it. It never syncs.

use anyhow::Result;
use apalis::prelude::*;
use apalis_sqlite::{Config, SqliteConnectOptions, SqlitePoolOptions, SqliteStorage};
use std::time::Duration;
use tokio::runtime::Builder;
use workload::{Driver, Message, Setup, drive, handle, serve};

struct Apalis(SqliteStorage<Message>);

impl Apalis {
    async fn count(&self, query: &'static str) -> Result<u64> {
        Ok(sqlx::query_scalar(query).fetch_one(self.0.pool()).await?)
    }
}

fn task(message: Message) -> Task<Message> {
    match message.due_time() {
        Some(due) => TaskBuilder::new(message).run_at_time(due).build(),
        None => TaskBuilder::new(message).build(),
    }
}

async fn job(message: Message) {
    handle(message.i, message.due);
}

impl Driver for Apalis {
    const RESOLUTION_MS: u64 = 1000;

    async fn connect(setup: &'static Setup) -> Result<Self> {
        let file = setup.url.parse::<SqliteConnectOptions>()?;
        let file = file.create_if_missing(true).pragma("synchronous", "OFF");
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(file).await?;
        SqliteStorage::setup(&pool).await?;
        let config = Config::default().queue("q").batch_size(32).lock_tasks(false);
        Ok(Self(SqliteStorage::new(&pool).with_config(config)))
    }

    async fn caller(&self) -> Result<Self> {
        Ok(Self(self.0.clone()))
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        Ok(self.0.push_task(task(message)).await?)
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        Ok(self.0.push_all(futures::stream::iter(messages.into_iter().map(task))).await?)
    }

    async fn work(&self) -> Result<()> {
        // Stands in for remove-on-complete: each acknowledgement visits every row that this worker
        // ever locked, so finished rows left in place would slow it down several times over.
        let pool = self.0.pool().clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(5)).await;
                sqlx::query("DELETE FROM Jobs WHERE status = 'Done'").execute(&pool).await.unwrap();
            }
        });
        // It stalls on a shorter poll.
        let backend = self.0.clone().poll_with_interval(Duration::from_millis(10));
        tokio::spawn(async move {
            let end = WorkerBuilder::new("w").backend(backend).build(job).run().await;
            panic!("the worker ended: {end:?}");
        });
        Ok(())
    }

    async fn stored(&mut self) -> Result<u64> {
        self.count("SELECT count(*) FROM Jobs WHERE status != 'Done'").await
    }

    async fn unsettled(&mut self) -> Result<u64> {
        self.count(
            "SELECT count(*) FROM Jobs WHERE job_type = 'q' AND status IN ('Queued', 'Running')",
        )
        .await
    }
}

fn main() -> Result<()> {
    serve(|_| Builder::new_current_thread(), drive::<Apalis>)
}
