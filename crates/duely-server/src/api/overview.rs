//! What is stuck and why, in every queue at once.

use super::Answer;
use super::queues::{Summary, ask_each, summary};
use crate::extract::{As, READ};
use crate::{App, shapes};
use axum::Json;
use axum::extract::State;
use duely::{Bytes, Counts, ErrorKind, Filter, JobState, Minute, Queue, Why, WorkerInfo};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};
use utoipa::{IntoParams, ToSchema};

/// A job that has been due for less than this is merely on its way.
const STUCK: Duration = Duration::from_secs(10);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Which {
    /// Only this queue.
    queue: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Overview {
    queues: Vec<Activity>,
}

#[derive(Serialize, ToSchema)]
struct Activity {
    #[serde(flatten)]
    summary: Summary,
    /// Why the oldest ready job has not run, once it has waited for 10 seconds.
    #[schema(value_type = Option<shapes::Why>)]
    stuck: Option<Why>,
    /// The latest first; `null` on a store that keeps no record of them.
    workers: Option<Vec<Effort>>,
    /// The minutes of the last hour that had any work, summed over the workers.
    #[schema(value_type = Vec<shapes::Minute>)]
    minutes: Vec<Minute>,
}

/// A worker, and what it did in the last hour.
#[derive(Serialize, ToSchema)]
struct Effort {
    name: String,
    concurrency: usize,
    #[schema(value_type = shapes::Time)]
    seen: String,
    stopped: bool,
    listening: bool,
    done: u64,
    failed: u64,
}

/// Get each queue's counts, workers and last hour, and why it is stuck
#[utoipa::path(
    get, path = "/v1/overview", tag = "queues", security(("token" = ["read"])), params(Which),
    responses((status = 200, description = "Those that the token reaches.", body = Overview)),
)]
pub(super) async fn overview(
    As(caller, which): As<READ, Which>,
    State(app): State<App>,
) -> Answer<Overview> {
    let queues = match which.queue {
        Some(queue) => {
            caller.require_queue(&queue)?;
            vec![activity(app.duely.queue(queue)).await?]
        }
        None => ask_each(&app, &caller, activity).await?,
    };
    Ok(Json(Overview { queues }))
}

async fn activity(queue: Queue<Bytes>) -> duely::Result<Activity> {
    let summary = summary(queue.clone()).await?;
    let mut workers = match queue.workers().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            return Ok(Activity { summary, stuck: None, workers: None, minutes: Vec::new() });
        }
        workers => workers?,
    };
    let now = summary.counts.at;
    let this_minute = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 60;
    for worker in &mut workers {
        worker.minutes.retain(|it| it.minute + 60 > this_minute);
    }
    let minutes = sum_by_minute(&workers);
    let workers = workers.into_iter().map(|worker| Effort {
        concurrency: worker.concurrency,
        seen: duely_syntax::format_time(worker.seen),
        stopped: worker.stopped,
        listening: worker.is_listening(now),
        done: worker.minutes.iter().map(|it| it.done).sum(),
        failed: worker.minutes.iter().map(|it| it.failed).sum(),
        name: worker.name,
    });
    let stuck = stuck(&queue, &summary.counts).await?;
    Ok(Activity { summary, stuck, workers: Some(workers.collect()), minutes })
}

fn sum_by_minute(workers: &[WorkerInfo]) -> Vec<Minute> {
    let mut sums = BTreeMap::<u64, Minute>::new();
    for part in workers.iter().flat_map(|worker| &worker.minutes) {
        let sum = sums.entry(part.minute).or_default();
        sum.minute = part.minute;
        sum.claimed += part.claimed;
        sum.done += part.done;
        sum.failed += part.failed;
        sum.late_sum += part.late_sum;
        sum.late_max = sum.late_max.max(part.late_max);
    }
    sums.into_values().collect()
}

async fn stuck(queue: &Queue<Bytes>, counts: &Counts) -> duely::Result<Option<Why>> {
    if counts.oldest_due.is_none_or(|due| due + STUCK > counts.at) {
        return Ok(None);
    }
    let ready = queue.list(&Filter::all().state(JobState::Ready), None, 1).await?;
    match ready.jobs.first() {
        Some(oldest) => queue.why(&oldest.id).await,
        None => Ok(None),
    }
}
