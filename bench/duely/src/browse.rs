//! The API calls of each page of the dashboard, and a worker's lateness while they are made.

use crate::inspect::median_micros;
use anyhow::{Result, ensure};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use duely::{Duely, Job, Listener, NewJob, Schedule, Settle};
use duely_server::{Auth, Server};
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::mpsc;
use tokio::time::{sleep, sleep_until};
use tower::ServiceExt;
use workload::{Figures, PAGES, Plan, Setup, lateness};

const HOUR: Duration = Duration::from_secs(3600);
/// After this long the overview also asks why the oldest job has not run.
const STUCK: Duration = Duration::from_secs(10);
const SAMPLE: usize = 21;
/// It reads all of a SQLite file, and its page does not update itself.
const DOCTOR: &str = "doctor";
const PACED_JOBS: u32 = 3000;

pub async fn measure(setup: &Setup) -> Result<Figures> {
    let duely = Duely::connect(&setup.url).await?;
    fill(&duely, &setup.plan).await?;
    let router = Server::new(duely.clone(), Auth::loopback()).router();

    let mut found = Figures::new();
    for (name, calls) in PAGES {
        let sample = vec![calls; if name == DOCTOR { 3 } else { SAMPLE }];
        let micros = median_micros(&sample, async |calls| open(&router, calls).await);
        found.insert(name.into(), micros.await?);
    }
    let browsing = async {
        for (_, calls) in PAGES.iter().filter(|(name, _)| *name != DOCTOR).cycle() {
            open(&router, calls).await?;
            sleep(Duration::from_millis(20)).await;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        late = paced(&duely) => found.extend(late?),
        failed = browsing => failed?,
    }
    Ok(found)
}

/// A tenth of the jobs are dead, four tenths ready, and the rest fall due over 30 days.
async fn fill(duely: &Duely, plan: &Plan) -> Result<()> {
    let queue = duely.queue::<String>("q");
    let payload = "x".repeat(plan.payload);
    let job = |i: u64| {
        let job = NewJob::new(&payload).id(format!("job-{i}")).key(format!("g{}", i % plan.keys));
        if i < plan.jobs / 2 { job } else { job.after(HOUR.mul_f64(1.0 + 719.0 * fastrand::f64())) }
    };
    for from in (0..plan.jobs).step_by(plan.per_call as usize) {
        queue.send_all((from..plan.jobs.min(from + plan.per_call)).map(job)).await?;
    }
    let stuck = Instant::now() + STUCK;
    let mut left = plan.jobs as usize / 10;
    while left > 0 {
        let claimed = queue.claim(left, Duration::from_secs(1)).await?;
        queue.settle(claimed.iter().map(|it| (&it.token, Settle::Dead("refused".into())))).await?;
        left -= claimed.len();
    }
    queue.schedule("daily", Schedule::every(24 * HOUR)).await?;
    sleep_until(stuck.into()).await;

    let counts = queue.stats().await?;
    let tenths = [counts.dead, counts.ready, counts.scheduled].map(|count| count * 10 / plan.jobs);
    ensure!(tenths == [1, 4, 5], "the queue holds {counts:?}");
    Ok(())
}

/// Calls the router itself: the fixed cost of a socket would flatter the ratios.
async fn open(router: &Router, calls: &[&str]) -> Result<()> {
    for path in calls {
        let request = Request::get(format!("/v1/{path}")).body(Body::empty())?;
        let (head, body) = router.clone().oneshot(request).await?.into_parts();
        let body = to_bytes(body, usize::MAX).await?;
        ensure!(head.status.is_success(), "{path}: {}", String::from_utf8_lossy(&body));
    }
    Ok(())
}

/// Runs a job each millisecond, on another queue of the same connection.
async fn paced(duely: &Duely) -> Result<Figures> {
    let (report, mut reports) = mpsc::unbounded_channel();
    let listener = Listener::new("paced", move |job: Job<String>| {
        let _ = report.send(job.due().elapsed());
        async {}
    });
    crate::listen(duely, [listener.concurrency(100)]).await?;
    let first = SystemTime::now() + Duration::from_secs(2);
    let job = |i| NewJob::new("x").at(first + Duration::from_millis(1) * i);
    duely.queue::<String>("paced").send_all((0..PACED_JOBS).map(job)).await?;
    ensure!(SystemTime::now() < first, "the jobs came due before they were all sent");

    let mut late_ms = Vec::new();
    while late_ms.len() < PACED_JOBS as usize
        && let Some(late) = reports.recv().await
    {
        // A job that ran early has no elapsed time, and fails the run.
        late_ms.push(late?.as_secs_f64() * 1e3);
    }
    Ok(lateness(&mut late_ms))
}
