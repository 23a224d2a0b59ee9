//! Metrics in Prometheus's text format.

use crate::auth::Caller;
use crate::problem::Error;
use duely::Counts;
use duely::JobState::{Dead, Done, Ready, Running, Scheduled};
use metrics::{describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use std::time::Duration;

const LATENESS_BUCKETS: [f64; 13] =
    [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, 10_800.0];

/// What this process's consumers have done: outcomes, lateness and throttling.
///
/// A worker exposes the same `/metrics` as `duely serve` like this:
///
/// ```no_run
/// use duely_server::{Auth, Metrics, Server};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// let server = Server::new(duely.clone(), Auth::loopback()).metrics(Metrics::install()?);
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:9464").await?;
/// tokio::spawn(axum::serve(listener, server.probes()).into_future());
/// duely.worker().discover().run_until_signal().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Metrics(PrometheusHandle);

impl Metrics {
    /// Installs the process's recorder for the `metrics` crate. Call it once, inside a tokio
    /// runtime, before any worker starts.
    pub fn install() -> Result<Self, Error> {
        let handle = PrometheusBuilder::new()
            .set_buckets_for_metric(Matcher::Prefix("duely_lateness".into()), &LATENESS_BUCKETS)
            .and_then(PrometheusBuilder::install_recorder)
            .map_err(Error::new)?;
        describe_histogram!(
            "duely_lateness_seconds",
            "The time from a job's due time to its claim"
        );
        describe_counter!("duely_outcomes_total", "Attempts that this process settled, by outcome");
        describe_counter!("duely_throttled_total", "Times that a limit held a due job back");
        // Samples pile up in memory until they are put in buckets, and nobody may be scraping.
        let upkept = handle.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(5)).await;
                upkept.run_upkeep();
            }
        });
        Ok(Self(handle))
    }

    /// A caller who is limited to queues sees only their series.
    pub(crate) fn render(&self, caller: &Caller) -> String {
        let is_shown = |line: &&str| {
            let queue = || line.split_once("queue=\"")?.1.split('"').next();
            caller.queues.is_none()
                || ["# HELP duely_", "# TYPE duely_"].iter().any(|start| line.starts_with(start))
                || (line.starts_with("duely_") && queue().is_some_and(|it| caller.reaches(it)))
        };
        self.0.render().split_inclusive('\n').filter(is_shown).collect()
    }
}

/// For a program that has installed a Prometheus recorder of its own.
impl From<PrometheusHandle> for Metrics {
    fn from(handle: PrometheusHandle) -> Self {
        Self(handle)
    }
}

/// Renders each queue's counts, or with `None` that the store is away. Each scrape has a new
/// recorder, so that it shows no figure that is left from an earlier one.
pub(crate) fn render_store(queues: Option<&[(String, Counts)]>) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        describe_gauge!("duely_store_up", "Whether the store answered this scrape");
        describe_gauge!("duely_jobs", "Jobs in the store, by state");
        describe_gauge!("duely_oldest_due_seconds", "How long the oldest ready job has been due");
        describe_gauge!("duely_paused", "Whether the queue is paused");
        gauge!("duely_store_up").set(u8::from(queues.is_some()));
        for (name, counts) in queues.unwrap_or_default() {
            for state in [Scheduled, Ready, Running, Dead, Done] {
                let Some(jobs) = counts.of(state) else { continue };
                gauge!("duely_jobs", "queue" => name.clone(), "state" => state.as_str())
                    .set(jobs as f64);
            }
            let age = counts.oldest_due.and_then(|due| counts.at.duration_since(due).ok());
            gauge!("duely_oldest_due_seconds", "queue" => name.clone())
                .set(age.unwrap_or_default());
            gauge!("duely_paused", "queue" => name.clone()).set(u8::from(counts.paused));
        }
    });
    recorder.handle().render()
}
