//! Reminders at absolute times. At start-up the service sends every unsent one again from its
//! database, and those that are already waiting collapse into one.
//!
//! Run it with `cargo run --example plan_reminders`. `DUELY_STORE` names another store.

use duely::{Duely, Job, NewJob, listener};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

#[derive(Serialize, Deserialize)]
struct Reminder {
    plan: String,
}

#[listener(queue = "reminders", concurrency = 16, attempts = 5)]
async fn remind(job: Job<Reminder>) -> anyhow::Result<()> {
    let late = job.due().elapsed().unwrap_or_default();
    println!("reminder: {} ({} ms late)", job.payload().plan, late.as_millis());
    Ok(())
}

/// Equal reminders are one job (`unique`), and its latest time wins (`replace`).
async fn schedule(duely: &Duely, plans: &[(&str, SystemTime)]) -> duely::Result<()> {
    let jobs = plans.iter().map(|&(plan, time)| {
        NewJob::new(Reminder { plan: plan.into() }).at(time).unique().replace()
    });
    for ((plan, _), sent) in plans.iter().zip(remind::queue(duely).send_all(jobs).await?) {
        println!("  {plan}: {:?}", sent.outcome);
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let duely = Duely::connect(std::env::var("DUELY_STORE").unwrap_or("memory://".into())).await?;
    let start = SystemTime::now();
    let second = |n| start + Duration::from_secs(n);

    println!("a user makes two plans");
    schedule(&duely, &[("stand-up", second(1)), ("dentist", second(3600))]).await?;
    println!("and moves one");
    schedule(&duely, &[("dentist", second(2))]).await?;

    // What the database would answer, with a plan that a crash kept from being sent.
    let unsent = [("stand-up", second(1)), ("dentist", second(2)), ("lunch", second(3))];
    duely
        .worker()
        .listen(remind::listener().stop_after(3)) // A service would go on until its signal.
        .on_start(async move |duely| {
            println!("the service starts, and sends all that is unsent");
            schedule(&duely, &unsent).await
        })
        .run_until_signal()
        .await?;
    Ok(())
}
