//! How late a schedule's jobs start.

use anyhow::{Context, Result, ensure};
use duely::{Duely, Job, Listener};
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::mpsc;
use workload::{Figures, Setup, lateness, now};

const PERIOD: Duration = Duration::from_millis(200);

pub async fn measure(setup: &Setup) -> Result<Figures> {
    let duely = Duely::connect(&setup.url).await?;
    let (report, mut ticks) = mpsc::unbounded_channel();
    let listener = Listener::new("ticks", move |job: Job<()>| {
        let _ = report.send((job.due(), now()));
        async {}
    });
    crate::listen(&duely, [listener.every(PERIOD)]).await?;

    let mut late_ms = Vec::new();
    let mut expected = None;
    for _ in 0..setup.plan.jobs {
        let (due, ran) = ticks.recv().await.context("the worker ended")?;
        ensure!(expected.is_none_or(|tick| tick == due), "a tick was skipped or repeated");
        expected = Some(due + PERIOD);
        late_ms.push(ran - due.duration_since(UNIX_EPOCH)?.as_secs_f64() * 1e3);
    }
    ensure!(late_ms.iter().all(|&late| late >= 0.0), "a tick ran early");
    Ok(lateness(&mut late_ms))
}
