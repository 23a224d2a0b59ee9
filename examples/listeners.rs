//! Listeners that start-up finds by their attribute. Two read a queue each, at 2 messages every
//! 2 seconds, and two more each get every message of a topic.
//!
//! Run it with `cargo run --example listeners`. `DUELY_STORE` names another store.

use duely::{Duely, Job, NewJob, listener};
use std::time::Duration;

const MESSAGES: u64 = 2000;

#[listener(queue = "invoices", rate = "2/2s", batch = 2)]
async fn invoices(jobs: Vec<Job<String>>) {
    for job in &jobs {
        show(job);
    }
}

#[listener(queue = "parcels", rate = "2/2s", batch = 2)]
async fn parcels(jobs: Vec<Job<String>>) {
    for job in &jobs {
        show(job);
    }
}

#[listener(topic = "news")]
async fn mail(job: Job<String>) {
    show(&job);
}

/// Its failure is its own: `mail` does not see the message twice.
#[listener(topic = "news", backoff = "1s")]
async fn sms(job: Job<String>) -> anyhow::Result<()> {
    anyhow::ensure!(job.attempt() > 1, "the gateway is busy");
    show(&job);
    Ok(())
}

fn show(job: &Job<String>) {
    let waited = job.sent_at().elapsed().unwrap_or_default();
    println!("{:<10} {:<12} sent {:.1} s ago", job.queue(), job.payload(), waited.as_secs_f64());
}

async fn send_messages(duely: Duely) -> duely::Result<()> {
    for queue in [invoices::queue(&duely), parcels::queue(&duely)] {
        queue.send_all((1..=MESSAGES).map(|n| NewJob::new(format!("message {n}")))).await?;
    }
    duely.topic::<String>("news").publish("we are open").await?;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let duely = Duely::connect(std::env::var("DUELY_STORE").unwrap_or("memory://".into())).await?;
    let three_rounds = tokio::time::sleep(Duration::from_secs(5));
    duely.worker().discover().on_start(send_messages).run_until(three_rounds).await?;

    for queue in [invoices::queue(&duely), parcels::queue(&duely)] {
        println!("{} messages still wait in {}", queue.stats().await?.ready, queue.name());
    }
    Ok(())
}

#[cfg(test)]
#[path = "tests/listeners.rs"]
mod tests;
