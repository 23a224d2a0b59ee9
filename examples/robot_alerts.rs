//! Alerts for DingTalk robots, at the pace that each allows: 20 a minute, 500 ms apart. A robot
//! has room for 50, and a sender waits up to 3 seconds for its turn.
//!
//! Run it with `cargo run --example robot_alerts`. It posts to mock robots of its own, unless
//! `OPS_ROBOT_URL` (with `OPS_ROBOT_SECRET`, if it signs) names a real one for `ops`.
//! `DUELY_STORE` names another store.

use duely::{Duely, Listener, Queue, Sent};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Robot, Vendor};
use std::env::var;
use std::time::{Duration, Instant, SystemTime};

/// DingTalk's 20 a minute come with the kind.
fn post(robots: &[(&str, String, Option<String>)]) -> anyhow::Result<Listener> {
    let mut delivery = Delivery::new(Kind::DingTalk);
    for (key, url, secret) in robots {
        delivery = match secret {
            Some(secret) => delivery.to_signed(*key, url, secret),
            None => delivery.to(*key, url),
        };
    }
    let listener = delivery.listener("alerts", ".".as_ref())?;
    Ok(listener.concurrency(5).key_gap(Duration::from_millis(500)).key_capacity(50))
}

fn mock<'a>(key: &'a str, robot: &Robot) -> (&'a str, String, Option<String>) {
    (key, robot.url(), robot.secret().map(Into::into))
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
    let mocks = ["ops", "sales"].map(|key| (key, Robot::start(Vendor::DingTalk, SystemTime::now)));
    let mut robots = mocks.each_ref().map(|(key, robot)| mock(key, robot));
    if let Ok(url) = var("OPS_ROBOT_URL") {
        robots[0] = ("ops", url, var("OPS_ROBOT_SECRET").ok());
    }

    let duely = Duely::connect(var("DUELY_STORE").unwrap_or("memory://".into())).await?;
    let listener = post(&robots)?;
    let alerts = listener.queue(&duely);
    let mut sent = Ok(());
    duely.worker().listen(listener).run_until(async { sent = storm(&alerts).await }).await?;

    for (key, robot) in &mocks {
        for text in robot.texts() {
            println!("robot {key}: {text}");
        }
    }
    let jobs = alerts.list(&duely::Filter::all(), None, 100).await?.jobs;
    if let Some(error) = jobs.iter().find_map(|job| job.last_error()) {
        anyhow::bail!("an alert failed: {error}");
    }
    sent?;
    println!("{} alerts still wait", alerts.stats().await?.ready);
    Ok(())
}

#[cfg(test)]
#[path = "tests/robot_alerts.rs"]
mod tests;
