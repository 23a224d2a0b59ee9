//! The API as an application writes it, inside a spawned task.

use duely::{Cancel, Duely, Job, Listener, NewJob, Outcome, Settle, Settled, listener};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

#[derive(Serialize, Deserialize)]
struct Reminder {
    plan_id: u64,
    time: SystemTime,
}

#[listener(queue = "spawned.reminders", concurrency = 16, attempts = 5)]
async fn remind(job: Job<Reminder>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    Err(duely::give_up(job.payload().plan_id))?
}

async fn resend(duely: Duely) -> anyhow::Result<()> {
    let rows = [1, 2].map(|plan_id| Reminder { plan_id, time: SystemTime::now() });
    let reminders = remind::queue(&duely);
    reminders.send_all(rows.iter().map(|r| NewJob::new(r).at(r.time))).await?;
    Ok(())
}

async fn application() -> anyhow::Result<()> {
    let duely = Duely::connect("memory://").await?;
    let reminders = duely.queue::<Reminder>("spawned.reminders");
    let id = String::from("plan-7");
    let reminder = Reminder { plan_id: 7, time: SystemTime::now() };
    let sent = reminders.send(&reminder).after(Duration::from_secs(3600)).id(&id).await?;
    assert_eq!(sent.outcome, Outcome::Created);
    reminders.reschedule(&id, jiff::Timestamp::now()).await?;

    let claimed = reminders.claim(1, Duration::from_secs(120)).await?;
    let released = reminders.settle(claimed.iter().map(|it| (&it.token, Settle::Release))).await?;
    assert_eq!(released, [Settled::Ok]);
    assert_eq!(reminders.cancel(&sent.id).await?, Cancel::Cancelled);

    let both_are_dead = async {
        while reminders.stats().await?.dead < 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        anyhow::Ok(())
    };
    let audit = Listener::new("audit", |_: Job<String>| async move { anyhow::Ok(()) });
    let worker = duely.worker().listen(remind::listener()).listen(audit).on_start(resend);
    worker.run_until_signal_or(both_are_dead).await?;
    assert_eq!(reminders.stats().await?.dead, 2);
    Ok(())
}

#[tokio::test]
async fn calls_that_borrow_can_be_spawned() -> anyhow::Result<()> {
    tokio::spawn(application()).await?
}
