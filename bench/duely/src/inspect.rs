//! Listing, finding and changing jobs that all have one due time.

use crate::jobs::Jobs;
use anyhow::{Result, ensure};
use duely::{Cancel, Filter, JobState, Queue};
use std::collections::HashSet;
use std::time::{Duration, Instant};
use workload::{Driver, Figures, Message, Setup, figures, load, now};

const PAGE: usize = 100;
/// How many jobs each operation is timed on.
const SAMPLE: usize = 200;

pub async fn measure(setup: &'static Setup) -> Result<Figures> {
    let plan = &setup.plan;
    let mut jobs = Jobs::<Message>::connect(setup).await?;
    load(&mut jobs, plan, now() as u64 + 3_600_000).await?;
    let queue = &jobs.queue;

    let start = Instant::now();
    let mut ids = list(queue).await?;
    let rate = ids.len() as f64 / start.elapsed().as_secs_f64();
    let (listed, distinct) = (ids.len(), ids.iter().collect::<HashSet<_>>().len());
    ensure!(
        [listed, distinct] == [plan.jobs as usize; 2],
        "listed {listed} jobs, {distinct} distinct"
    );

    fastrand::shuffle(&mut ids);
    let get = median_micros(&ids[..SAMPLE], async |id| {
        ensure!(queue.get(id).await?.is_some(), "{id} was not found");
        Ok(())
    });
    let reschedule = median_micros(&ids[SAMPLE..][..SAMPLE], async |id| {
        queue.reschedule(id, Duration::from_secs(7200)).await?;
        Ok(())
    });
    let cancel = median_micros(&ids[2 * SAMPLE..][..SAMPLE], async |id| {
        ensure!(queue.cancel(id).await? == Cancel::Cancelled, "{id} was not cancelled");
        Ok(())
    });
    let found = figures([
        ("rate", rate),
        ("get_micros", get.await?),
        ("reschedule_micros", reschedule.await?),
        ("cancel_micros", cancel.await?),
    ]);
    let left = jobs.stored().await?;
    ensure!(left == plan.jobs - SAMPLE as u64, "{left} jobs are left after {SAMPLE} cancels");
    Ok(found)
}

async fn list(queue: &Queue<Message>) -> Result<Vec<String>> {
    let scheduled = Filter::all().state(JobState::Scheduled);
    let (mut ids, mut cursor) = (Vec::new(), None);
    loop {
        let page = queue.list(&scheduled, cursor.as_deref(), PAGE).await?;
        ids.extend(page.jobs.into_iter().map(|job| job.id));
        cursor = page.next;
        if cursor.is_none() {
            return Ok(ids);
        }
    }
}

pub async fn median_micros<T>(
    inputs: &[T],
    operation: impl AsyncFn(&T) -> Result<()>,
) -> Result<f64> {
    let mut times = Vec::new();
    for input in inputs {
        let start = Instant::now();
        operation(input).await?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1e6)
}
