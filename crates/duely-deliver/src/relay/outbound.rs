//! From the store to the broker. A job is done only once a queue has its message.

use super::fault::Fault;
use super::limits::BATCH;
use super::message::Message;
use crate::error::Error;
use duely::{Bytes, Duely, Job, Listener, give_up};
use duely_amqp::reply::silence;
use duely_amqp::{ALARM, Endpoint, Patience, Publication, Publisher, Receipt};
use lapin::types::ShortString;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// Heartbeats notice a dead broker. This outlasts most alarms, during which publishing again would
/// only pile up copies.
const CONFIRM_WAIT: Duration = Duration::from_mins(5);

struct Outbound {
    to: ShortString,
    publisher: Publisher,
    failure: OnceLock<lapin::Error>,
    ending: CancellationToken,
}

/// Publishes the due jobs of `queue` until `stopping` is cancelled or the connection fails. No
/// worker runs without a connection, so an outage touches no waiting job.
pub(super) async fn run(
    endpoint: &Endpoint,
    duely: &Duely,
    queue: &str,
    to: &str,
    stopping: &CancellationToken,
) -> Result<(), Fault> {
    let publisher = Publisher::new(endpoint.clone());
    match stopping.run_until_cancelled(publisher.connection().get()).await {
        Some(connected) => connected?,
        None => return Ok(()),
    };
    let outbound = Arc::new(Outbound {
        to: to.into(),
        publisher,
        failure: OnceLock::new(),
        ending: stopping.child_token(),
    });
    let shared = outbound.clone();
    let listener = Listener::batched(queue, BATCH, move |jobs| shared.clone().publish(jobs));
    // One batch at a time keeps the order.
    let worker = duely.worker().listen(listener.concurrency(1));
    let ended = worker.run_until(outbound.ending.cancelled()).await;
    ended.map_err(|error| Fault::Mistake(Error::new(error)))?;
    match outbound.failure.get() {
        Some(error) => Err(error.clone().into()),
        None => Ok(()),
    }
}

impl Outbound {
    async fn publish(self: Arc<Self>, batch: Vec<Job<Bytes>>) {
        let mut jobs = Vec::new();
        let mut publications = Vec::new();
        for job in batch {
            match Message::of_job(job.payload(), job.headers()) {
                Ok(message) => {
                    publications.push(message.to(&self.to));
                    jobs.push(job);
                }
                Err(error) => job.fail(give_up(error)),
            }
        }
        let publishing = self.publisher.publish(&publications, Patience::Endless);
        let receipts = tokio::time::timeout(CONFIRM_WAIT, publishing).await;
        let receipts = receipts.unwrap_or_else(|_| vec![Receipt::Unknown(silence()); jobs.len()]);
        for ((job, publication), receipt) in jobs.iter().zip(&publications).zip(receipts) {
            self.settle(job, publication, receipt);
        }
    }

    fn settle(&self, job: &Job<Bytes>, publication: &Publication, receipt: Receipt) {
        match receipt {
            Receipt::Routed => job.done(),
            Receipt::Unroutable => {
                let exchange = self.to.as_str();
                let key = publication.routing_key.as_str();
                job.fail(format!(
                    "exchange {exchange:?} routes it to no queue (routing key {key:?})"
                ));
            }
            Receipt::Nacked => job.fail("a queue refused it; it may be full"),
            Receipt::Refused(error) => job.fail(format!("the broker refused it: {error}")),
            Receipt::Blocked => self.end(job, io::Error::other(ALARM).into()),
            Receipt::Unsent(error) | Receipt::Unknown(error) => self.end(job, error),
        }
    }

    /// The fault is not the job's, so it costs no attempt.
    fn end(&self, job: &Job<Bytes>, error: lapin::Error) {
        self.failure.get_or_init(|| error);
        self.ending.cancel();
        job.hand_back();
    }
}
