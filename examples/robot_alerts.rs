//! Alerts for chat robots, at the pace that each robot allows: 20 a minute, 500 ms apart. A robot
//! has room for 50, and a sender waits up to 3 seconds for its turn.
//!
//! Run it with `cargo run --example robot_alerts`. `DUELY_STORE` names another store.

use duely::{Duely, Job, Queue, Sent, listener};
use std::time::{Duration, Instant};

#[listener(
    queue = "alerts",
    concurrency = 5,
    key_rate = "20/1m",
    key_gap = "500ms",
    key_capacity = 50
)]
async fn post(job: Job<String>) {
    println!("robot {}: {}", job.key().unwrap_or_default(), job.payload());
}

/// A robot's lane is made by its first alert, and is gone when it is idle.
async fn alert(alerts: &Queue<String>, robot: &str, text: &str) -> duely::Result<Sent> {
    alerts.send(text).key(robot).wait_for_room(Duration::from_secs(3)).await
}

async fn storm(alerts: &Queue<String>) -> duely::Result<()> {
    for n in 1..=55 {
        let began = Instant::now();
        alert(alerts, "ops", &format!("disk {n} is full")).await?;
        if n > 50 {
            println!("alert {n} waited {} ms for room", began.elapsed().as_millis());
        }
    }
    // The backlog of one robot does not hold up another.
    alert(alerts, "sales", "a big order came in").await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let duely = Duely::connect(std::env::var("DUELY_STORE").unwrap_or("memory://".into())).await?;
    let (alerts, mut sent) = (post::queue(&duely), Ok(()));
    duely
        .worker()
        .listen(post::listener())
        .run_until(async { sent = storm(&alerts).await })
        .await?;
    sent?;
    println!("{} alerts still wait", alerts.stats().await?.ready);
    Ok(())
}

#[cfg(test)]
#[path = "tests/robot_alerts.rs"]
mod tests;
