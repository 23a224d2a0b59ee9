//! Claiming and settling, for workers in any language.

use super::Answer;
use crate::extract::{JsonBody, NoBody, On, WORK};
use crate::problem::Problem;
use crate::values::{self, Length, MAX_COUNT};
use crate::{App, shapes, stopped};
use axum::Json;
use axum::extract::State;
use duely::{Bytes, Claimed, Queue, Settle, Settled};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::sync::{oneshot, watch};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Poll {
    /// The most jobs to claim.
    #[serde(default, deserialize_with = "values::count")]
    #[param(minimum = 1, maximum = 1000, default = 1)]
    max: Option<usize>,
    /// How long to wait for the first job to fall due: at most 60s.
    #[serde(default, deserialize_with = "values::wait")]
    #[param(value_type = Length)]
    wait: Duration,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Claims {
    #[schema(value_type = Vec<shapes::Claimed>)]
    #[serde(serialize_with = "whole")]
    jobs: Vec<Claimed>,
}

/// A worker needs the secret headers that a listing masks.
fn whole<S: serde::Serializer>(jobs: &[Claimed], to: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Whole<'a, J> {
        #[serde(flatten)]
        job: J,
        token: &'a str,
        lease_until: String,
    }
    to.collect_seq(jobs.iter().map(|claimed| Whole {
        job: claimed.job.with_secrets(),
        token: &claimed.token,
        lease_until: duely_syntax::format_time(claimed.lease_until),
    }))
}

/// Claim due jobs
///
/// Settle or renew each before its `lease_until`.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/claim", tag = "work", security(("token" = ["work"])),
    params(Poll),
    responses((status = 200, description = "The jobs, or none if the wait ran out.", body = Claims)),
)]
pub(super) async fn claim(
    On(queue, poll): On<WORK, Poll>,
    State(app): State<App>,
    _: NoBody,
) -> Answer<Claims> {
    let (client, answer) = oneshot::channel();
    // This future is dropped when the client goes, perhaps with jobs on their way from the store.
    tokio::spawn(claim_for(client, queue, poll, app.stopping.subscribe()));
    let jobs = answer.await.map_err(|_| Problem::unavailable("the server is stopping"))??;
    Ok(Json(Claims { jobs }))
}

async fn claim_for(
    mut client: oneshot::Sender<duely::Result<Vec<Claimed>>>,
    queue: Queue<Bytes>,
    poll: Poll,
    mut stopping: watch::Receiver<bool>,
) {
    let stop = async {
        tokio::select! { () = client.closed() => {}, () = stopped(&mut stopping) => {} }
    };
    let claimed = queue.claim_until(poll.max.unwrap_or(1), poll.wait, stop).await;
    if let Err(Ok(jobs)) = client.send(claimed)
        && let Err(error) = queue.settle(jobs.iter().map(|job| (&job.token, Settle::Release))).await
    {
        tracing::warn!(queue = queue.name(), %error, "cannot hand jobs back; their leases will lapse");
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Done,
    Retry,
    Snooze,
    Hold,
    Dead,
    Release,
    Renew,
}

/// What became of a claimed job.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Settlement {
    /// Repeated in the answer.
    id: Option<String>,
    /// From the claim.
    token: String,
    outcome: Outcome,
    /// The wait of a `snooze` or `hold`, or of a `retry` in place of the queue's backoff.
    #[serde(rename = "in")]
    after: Option<Length>,
    /// What went wrong, for `retry` and `dead`; or the reason for a `snooze` or `hold`.
    error: Option<String>,
}

impl Settlement {
    fn settle(&mut self) -> Result<Settle, Problem> {
        let mut error = || self.error.take().unwrap_or_else(|| "the worker gave no reason".into());
        Ok(match (&self.outcome, self.after.map(|after| after.0)) {
            (Outcome::Retry, after) => Settle::Retry { after, error: error() },
            (Outcome::Snooze, Some(after)) => Settle::Snooze { after, reason: self.error.take() },
            (Outcome::Hold, Some(after)) => Settle::HoldKey { after, reason: self.error.take() },
            (Outcome::Snooze | Outcome::Hold, None) => {
                return Err(Problem::invalid("`snooze` and `hold` need `in`, to say how long"));
            }
            (_, Some(_)) => {
                return Err(Problem::invalid("`in` goes only with `retry`, `snooze` and `hold`"));
            }
            (Outcome::Done, None) => Settle::Done,
            (Outcome::Dead, None) => Settle::Dead(error()),
            (Outcome::Release, None) => Settle::Release,
            (Outcome::Renew, None) => Settle::Renew,
        })
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Receipts {
    /// One for each job, in order.
    results: Vec<Receipt>,
}

#[derive(Serialize, ToSchema)]
struct Receipt {
    id: Option<String>,
    /// `ok`; `stale` if the token no longer holds the job; `cancelled` if a renewed job should stop.
    #[schema(value_type = String)]
    result: Settled,
}

/// Settle or renew claimed jobs
#[utoipa::path(
    post, path = "/v1/queues/{queue}/settle", tag = "work", security(("token" = ["work"])),
    request_body = Vec<Settlement>,
    responses((status = 200, description = "An answer for each job.", body = Receipts)),
)]
pub(super) async fn settle(
    On(queue, _): On<WORK>,
    JsonBody(mut jobs): JsonBody<Vec<Settlement>>,
) -> Answer<Receipts> {
    if jobs.len() > MAX_COUNT {
        let detail = format!("this settles {} jobs, and the limit is {MAX_COUNT}", jobs.len());
        return Err(Problem::too_large(detail));
    }
    let mut verdicts = Vec::new();
    for job in &mut jobs {
        let settle = job.settle()?;
        verdicts.push((&job.token, settle));
    }
    let results = queue.settle(verdicts).await?.into_iter().zip(jobs);
    let results = results.map(|(result, job)| Receipt { id: job.id, result }).collect();
    Ok(Json(Receipts { results }))
}
