//! The end of a run: what the store says once the workers have finished.

use crate::bed::Bed;
use crate::crew::{Crew, MEMBERS, connect};
use crate::history::{Event, Log, micros, now};
use crate::run::PATIENCE;
use crate::workload::{Line, Task};
use anyhow::Result;
use duely::{Filter, JobInfo, JobState, Queue};
use std::time::{Duration, Instant};

/// Lets the workers finish, writes down what is left, purges that, and looks into the store.
pub(crate) async fn finish(bed: &Bed, mut crew: Crew<'_>, log: &Log) -> Result<()> {
    let on_broker = bed.is_broker();
    let duely = connect(&bed.url(0), on_broker).await?;
    let queues: Vec<_> = Line::all(on_broker).iter().map(|line| line.queue(&duely)).collect();
    for queue in &queues {
        // Slow jobs that two kills have made suspects run one at a time, and there may be hundreds.
        within(5 * PATIENCE, async || match on_broker {
            true => broker_is_drained(bed),
            false => is_drained(queue).await.unwrap_or(false),
        })
        .await;
    }
    crew.dismiss(MEMBERS);
    for queue in &queues {
        take_stock(queue, on_broker, log).await?;
        queue.purge(&Filter::all().state(on_broker.then_some(JobState::Dead))).await?;
    }
    let mut left = Vec::new();
    // Windows and history have to run out, and it takes a call to tidy them.
    within(PATIENCE, async || {
        for queue in &queues {
            queue.stats().await.ok();
        }
        left = bed.leftovers();
        left.is_empty()
    })
    .await;
    log.write(left.into_iter().map(Event::Left));
    Ok(())
}

/// If the condition never comes to hold, the checker will say what is wrong.
async fn within(limit: Duration, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await && began.elapsed() < limit {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Whether only the jobs for tomorrow are left.
async fn is_drained(queue: &Queue<Task>) -> Result<bool> {
    let distant = queue.timeline().await?.into_iter().skip(2).map(|step| step.jobs).sum();
    let counts = queue.stats().await?;
    Ok((counts.ready, counts.running, counts.done, counts.scheduled) == (0, 0, 0, distant))
}

/// A broker's counts are up to a second old, so one look proves nothing.
fn broker_is_drained(bed: &Bed) -> bool {
    (0..2).all(|_| {
        std::thread::sleep(Duration::from_secs(1));
        bed.leftovers().iter().all(|queue| queue.ends_with("/dead"))
    })
}

async fn take_stock(queue: &Queue<Task>, on_broker: bool, log: &Log) -> Result<()> {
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
        let (filter, mut cursor, mut listed) = (Filter::all().state(state), None, 0);
        loop {
            let page = queue.list(&filter, cursor.as_deref(), 1000).await?;
            listed += page.jobs.len() as u64;
            log.write(page.jobs.iter().map(found).collect::<Result<Vec<_>>>()?);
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

fn found(info: &JobInfo) -> Result<Event> {
    let job = info.decode::<Task>()?.job;
    let lapses = info.errors.iter().rev().take_while(|it| it.error.contains("lease lapsed"));
    Ok(match info.state {
        JobState::Dead if (1..5).contains(&lapses.count()) => {
            Event::Dead { job, reason: "fewer than five lapses".into() }
        }
        JobState::Dead => Event::Dead { job, reason: info.last_error().unwrap_or("").into() },
        _ => Event::Waiting { job, due: micros(info.due), at: now() },
    })
}
