//! The end of a run: what the store says once the workers have finished.

use crate::history::{Event, Log};
use crate::processes::Processes;
use crate::servers::Servers;
use crate::time::{PATIENCE, micros, now};
use crate::workload::{QueueKind, Task, connect, lapses};
use anyhow::Result;
use duely::{Filter, JobInfo, JobState, Queue};
use std::time::{Duration, Instant};

/// Lets the workers finish, writes down what is left, purges that, and looks into the store.
pub(crate) async fn finish(
    servers: &Servers,
    mut processes: Processes<'_>,
    log: &Log,
) -> Result<()> {
    let on_broker = servers.is_broker();
    let duely = connect(&servers.url(0), on_broker).await?;
    let queues: Vec<_> = QueueKind::all(on_broker).iter().map(|kind| kind.queue(&duely)).collect();
    for queue in &queues {
        // Slow jobs that two kills have made suspects run one at a time, and there may be hundreds.
        let drained = async || {
            if on_broker {
                broker_is_drained(servers)
            } else {
                is_drained(queue).await.unwrap_or(false)
            }
        };
        wait_for(5 * PATIENCE, drained).await;
    }
    processes.kill_all();
    for queue in &queues {
        list_remaining(queue, on_broker, log).await?;
        queue.purge(&Filter::all().state(on_broker.then_some(JobState::Dead))).await?;
    }
    let mut left = Vec::new();
    // Windows and history have to run out, and it takes a call to tidy them.
    wait_for(PATIENCE, async || {
        for queue in &queues {
            queue.stats().await.ok();
        }
        left = servers.leftovers();
        left.is_empty()
    })
    .await;
    log.write(left.into_iter().map(Event::Left));
    Ok(())
}

/// Waits up to `limit`. If the condition never comes to hold, the checker will say what is wrong.
async fn wait_for(limit: Duration, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await && began.elapsed() < limit {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Whether only the jobs for tomorrow are left.
async fn is_drained(queue: &Queue<Task>) -> Result<bool> {
    // The first two steps of the timeline reach one minute ahead.
    let distant: u64 = queue.timeline().await?.into_iter().skip(2).map(|step| step.jobs).sum();
    let counts = queue.stats().await?;
    Ok(counts.ready + counts.running + counts.done == 0 && counts.scheduled == distant)
}

/// A broker's counts are up to a second old, so one look proves nothing.
fn broker_is_drained(servers: &Servers) -> bool {
    (0..2).all(|_| {
        std::thread::sleep(Duration::from_secs(1));
        servers.leftovers().iter().all(|queue| queue.ends_with("/dead"))
    })
}

/// Writes down every job that the queue still holds, and its counts.
async fn list_remaining(queue: &Queue<Task>, on_broker: bool, log: &Log) -> Result<()> {
    let counts = queue.stats().await?;
    for (state, counted) in [
        (JobState::Scheduled, counts.scheduled),
        (JobState::Ready, counts.ready),
        (JobState::Running, counts.running),
        (JobState::Dead, counts.dead),
    ] {
        if on_broker && state != JobState::Dead {
            continue;
        }
        let filter = Filter::all().state(state);
        let mut cursor = None;
        let mut listed = 0;
        loop {
            let page = queue.list(&filter, cursor.as_deref(), 1000).await?;
            listed += page.jobs.len() as u64;
            log.write(page.jobs.iter().map(remaining).collect::<Result<Vec<_>>>()?);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        // A broker counts each copy of a job, but lists once the copies that died at one time.
        let counted = if on_broker { counted.min(listed) } else { counted };
        log.write([Event::Counted { what: format!("{} {state}", queue.name()), counted, listed }]);
    }
    Ok(())
}

fn remaining(info: &JobInfo) -> Result<Event> {
    let job = info.decode::<Task>()?.job;
    Ok(match info.state {
        JobState::Dead if (1..5).contains(&lapses(info)) => {
            Event::Dead { job, reason: "fewer than five lapses".into() }
        }
        JobState::Dead => Event::Dead { job, reason: info.last_error().unwrap_or("").into() },
        _ => Event::Waiting { job, due: micros(info.due), at: now() },
    })
}
