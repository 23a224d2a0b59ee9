//! Listing, finding and changing jobs that all have one due time.

use crate::inspector::Inspector;
use crate::library::Library;
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::time::Instant;
use workload::{Driver, Figures, Message, Setup, figures, load, now};

/// How many jobs each operation is timed on.
const SAMPLE: usize = 200;

pub async fn measure(setup: &'static Setup, mut inspector: impl Inspector) -> Result<Figures> {
    let plan = &setup.plan;
    let mut library = Library::<Message>::connect(setup).await?;
    load(&mut library, plan, now() as u64 + 3_600_000).await?;

    let start = Instant::now();
    let mut ids = inspector.list().await?;
    let rate = ids.len() as f64 / start.elapsed().as_secs_f64();
    let listed = ids.len();
    let distinct = ids.iter().collect::<HashSet<_>>().len();
    ensure!(
        [listed, distinct] == [plan.jobs as usize; 2],
        "listed {listed} jobs, {distinct} distinct"
    );

    fastrand::shuffle(&mut ids);
    let sample = |index: usize| &ids[index * SAMPLE..][..SAMPLE];
    let found = figures([
        ("rate", rate),
        ("get_micros", median_micros(sample(0), async |id| inspector.get(id).await).await?),
        ("move_micros", median_micros(sample(1), async |id| inspector.reschedule(id).await).await?),
        ("cancel_micros", median_micros(sample(2), async |id| inspector.cancel(id).await).await?),
    ]);
    let left = library.stored().await?;
    ensure!(left == plan.jobs - SAMPLE as u64, "{left} jobs are left after {SAMPLE} cancels");
    Ok(found)
}

pub async fn median_micros<T>(
    inputs: &[T],
    mut operation: impl AsyncFnMut(&T) -> Result<()>,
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
