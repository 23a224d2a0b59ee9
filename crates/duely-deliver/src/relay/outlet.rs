//! From the store to the broker. A job is done only once a queue has its message.

use super::broker::{Broker, Fate, Publisher};
use super::message::Message;
use super::{BATCH, Fault, Relay};
use crate::Error;
use duely::{Bytes, Duely, Job, Listener, give_up};
use std::sync::{Arc, OnceLock};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

struct Outlet {
    to: String,
    publisher: Mutex<Publisher>,
    failure: OnceLock<lapin::Error>,
    ending: CancellationToken,
}

/// Publishes due jobs until `stopping` is cancelled or the connection fails. No worker runs
/// without a connection, so an outage touches no waiting job.
pub(super) async fn run(
    broker: &Broker,
    relay: &Relay,
    duely: &Duely,
    stopping: &CancellationToken,
) -> Result<(), Fault> {
    let Some(publisher) = stopping.run_until_cancelled(Publisher::open(broker)).await else {
        return Ok(());
    };
    let outlet = Arc::new(Outlet {
        to: relay.to.clone(),
        publisher: Mutex::new(publisher?),
        failure: OnceLock::new(),
        ending: stopping.child_token(),
    });
    let shared = outlet.clone();
    let listener = Listener::batched(&relay.from, BATCH, move |jobs| shared.clone().publish(jobs));
    // One batch at a time keeps the order.
    let worker = duely.worker().listen(listener.concurrency(1));
    let ended = worker.run_until(outlet.ending.cancelled()).await;
    ended.map_err(|error| Fault::Mistake(Error::new(error)))?;
    outlet.failure.get().map_or(Ok(()), |error| Err(error.clone().into()))
}

impl Outlet {
    async fn publish(self: Arc<Self>, jobs: Vec<Job<Bytes>>) {
        let read = |job: Job<Bytes>| match Message::of_job(&job) {
            Ok(message) => Some((job, message)),
            Err(error) => {
                job.fail(give_up(error));
                None
            }
        };
        let (jobs, messages): (Vec<_>, Vec<_>) = jobs.into_iter().filter_map(read).unzip();
        let fates = self.publisher.lock().await.publish(&self.to, &messages).await;
        for (job, fate) in jobs.iter().zip(fates) {
            match fate {
                Fate::Routed => job.done(),
                Fate::Refused(reason) => job.fail(reason),
                Fate::Unknown(error) => {
                    self.failure.get_or_init(|| error);
                    self.ending.cancel();
                    job.hand_back();
                }
            }
        }
    }
}
