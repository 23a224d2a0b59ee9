//! Sending, draining and idling, for any system. `peers/js/workload.js` follows the same steps.

use crate::ledger::Ledger;
use crate::{Due, Figures, Message, Plan, Setup, Task, figures, now};
use anyhow::{Result, bail, ensure};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;
use tokio::runtime::Builder;
use tokio::time::{sleep, sleep_until};

const HOUR_MS: u64 = 3_600_000;
/// A scattered drain has to wait for its jobs, so it cannot spread them over an hour.
const DRAIN_SCATTER_MS: u64 = 3000;

/// One system under test.
pub trait Driver: Sized + Send + 'static {
    /// The finest due time that the system can store.
    const RESOLUTION_MS: u64 = 1;

    fn connect(setup: &'static Setup) -> impl Future<Output = Result<Self>>;
    /// A handle for one more concurrent caller.
    fn caller(&self) -> impl Future<Output = Result<Self>>;
    fn send(&mut self, message: Message) -> impl Future<Output = Result<()>> + Send;
    fn send_all(&mut self, messages: Vec<Message>) -> impl Future<Output = Result<()>> + Send;
    /// Starts a worker in the background, which passes each job to [`handle`](crate::handle).
    fn work(&self) -> impl Future<Output = Result<()>>;
    /// Jobs that are stored and not yet settled.
    fn stored(&mut self) -> impl Future<Output = Result<u64>>;
    /// The same without the backlog. This is polled while the clock runs, so it should be quick.
    fn unsettled(&mut self) -> impl Future<Output = Result<u64>> {
        self.stored()
    }
}

/// A driver's whole `main`.
pub fn serve(
    runtime: fn(&Setup) -> Builder,
    measure: impl AsyncFnOnce(&'static Setup) -> Result<Figures>,
) -> Result<()> {
    // A worker's task that panics would otherwise be seen only as a run that never ends.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    let setup: Setup = serde_json::from_str(&std::env::args().nth(1).unwrap_or_default())?;
    let setup = Box::leak(Box::new(setup));
    runtime(setup).enable_all().build()?.block_on(async {
        println!("{}", serde_json::to_string(&measure(setup).await?)?);
        tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
        Ok(())
    })
}

/// Runs one of the tasks that every system can do.
pub async fn drive<D: Driver>(setup: &'static Setup) -> Result<Figures> {
    let mut driver = D::connect(setup).await?;
    match setup.plan.task {
        Task::Send => send(&mut driver, &setup.plan).await,
        Task::Work => work(&mut driver, setup).await,
        Task::Stream => stream(&mut driver, &setup.plan).await,
        Task::Idle => driver.work().await.map(|()| Figures::new()),
        task => bail!("{} has no {task:?} task", setup.system),
    }
}

async fn send<D: Driver>(driver: &mut D, plan: &'static Plan) -> Result<Figures> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let mut callers = Vec::new();
    for _ in 0..plan.callers {
        callers.push(driver.caller().await?);
    }
    let start = Instant::now();
    let tasks = callers.into_iter().map(|mut caller| {
        tokio::spawn(async move {
            let mut sent = 0;
            while start.elapsed() < Duration::from_millis(plan.send_ms) {
                let from = NEXT.fetch_add(plan.per_call, Relaxed);
                if from >= plan.jobs {
                    break;
                }
                let message = for_later(plan);
                let to = plan.jobs.min(from + plan.per_call);
                match plan.per_call {
                    1 => caller.send(message(from)).await?,
                    _ => caller.send_all((from..to).map(message).collect()).await?,
                }
                sent += to - from;
            }
            anyhow::Ok(sent)
        })
    });
    let sent = futures::future::try_join_all(tasks).await?.into_iter().sum::<Result<u64>>()?;
    let rate = sent as f64 / start.elapsed().as_secs_f64();
    expect_stored(driver, plan.backlog + sent).await?;
    Ok(figures([("rate", rate), ("sent", sent as f64)]))
}

/// Makes the messages of a timed send, which are due in a day or over the hour after.
pub fn for_later(plan: &Plan) -> impl Fn(u64) -> Message {
    let due = now() as u64 + 24 * HOUR_MS;
    move |i| Message::new(i, due_time(plan, i, due, HOUR_MS), plan.payload)
}

async fn work<D: Driver>(driver: &mut D, setup: &Setup) -> Result<Figures> {
    let plan = &setup.plan;
    let ledger = Ledger::open(plan);
    let began = now();
    let first_due = (began as u64 + setup.lead_ms).next_multiple_of(D::RESOLUTION_MS);
    load(driver, plan, first_due).await?;

    let waits_for_jobs = matches!(plan.due, Due::Together | Due::Paced);
    if waits_for_jobs {
        driver.work().await?;
    }
    let mut found = figures([("load_ms", now() - began)]);
    let slack_ms = first_due as f64 - now();
    if plan.due != Due::Now && slack_ms < 50.0 {
        found.insert("overran".into(), 1.0);
        return Ok(found);
    }
    if plan.due == Due::Scattered {
        sleep(Duration::from_millis(slack_ms as u64 + DRAIN_SCATTER_MS + 1)).await;
    }
    let start = if waits_for_jobs { first_due as f64 } else { now() };
    if !waits_for_jobs {
        driver.work().await?;
    }

    ledger.all_ran.notified().await;
    while driver.unsettled().await? > 0 {
        sleep(Duration::from_millis(1)).await;
    }
    found.insert("rate".into(), plan.jobs as f64 * 1e3 / (now() - start));
    found.extend(audit(driver, plan, ledger).await?);
    Ok(found)
}

async fn stream<D: Driver>(driver: &mut D, plan: &Plan) -> Result<Figures> {
    let ledger = Ledger::open(plan);
    driver.work().await?;
    // Time for the worker to subscribe.
    sleep(Duration::from_secs(1)).await;
    let start = Instant::now();
    let span_ms = if plan.due == Due::Paced { plan.send_ms } else { 0 };
    for from in (0..plan.jobs).step_by(plan.per_call as usize) {
        sleep_until((start + Duration::from_millis(span_ms * from / plan.jobs)).into()).await;
        let message = |i| Message::new(i, now() as u64 + fastrand::u64(1..=1000), plan.payload);
        driver.send_all((from..plan.jobs.min(from + plan.per_call)).map(message).collect()).await?;
    }
    ledger.all_ran.notified().await;
    let mut found = figures([("rate", plan.jobs as f64 / start.elapsed().as_secs_f64())]);
    found.extend(audit(driver, plan, ledger).await?);
    Ok(found)
}

async fn audit<D: Driver>(driver: &mut D, plan: &Plan, ledger: &Ledger) -> Result<Figures> {
    // Room for a second run of some job to show.
    sleep(Duration::from_millis(100)).await;
    expect_stored(driver, plan.backlog).await?;
    ledger.audit()
}

/// Stores the plan's jobs, of which none is due before `first_due`.
pub async fn load<D: Driver>(driver: &mut D, plan: &Plan, first_due: u64) -> Result<()> {
    let message = |i| Message::new(i, due_time(plan, i, first_due, DRAIN_SCATTER_MS), plan.payload);
    for from in (0..plan.jobs).step_by(plan.per_call as usize) {
        driver.send_all((from..plan.jobs.min(from + plan.per_call)).map(message).collect()).await?;
    }
    Ok(())
}

fn due_time(plan: &Plan, i: u64, first_due: u64, scatter_ms: u64) -> u64 {
    match plan.due {
        Due::Now => 0,
        Due::Together => first_due,
        Due::Scattered => first_due + fastrand::u64(..scatter_ms),
        Due::Paced => first_due + i,
    }
}

async fn expect_stored<D: Driver>(driver: &mut D, expected: u64) -> Result<()> {
    let stored = driver.stored().await?;
    ensure!(stored == expected, "{stored} jobs are stored, and {expected} should be");
    Ok(())
}
