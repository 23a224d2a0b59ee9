//! From the store to the broker. A job is done only once a queue has its message.

use super::broker::{Fate, Publisher};
use super::message::Message;
use super::{BATCH, Relay};
use crate::error::{Error, Result};
use duely::{Bytes, Duely, Job, Listener, give_up, snooze};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

struct Outlet {
    to: String,
    publisher: Mutex<Publisher>,
    ending: CancellationToken,
}

/// Publishes due jobs until `ending` is cancelled, and cancels it if the connection fails.
pub(super) async fn run(
    relay: &Relay,
    duely: &Duely,
    publisher: Publisher,
    ending: &CancellationToken,
) -> Result<()> {
    let _guard = ending.drop_guard_ref();
    let (to, publisher) = (relay.to.clone(), Mutex::new(publisher));
    let outlet = Arc::new(Outlet { to, publisher, ending: ending.clone() });
    let listener = Listener::batched(&relay.from, BATCH, move |jobs| outlet.clone().publish(jobs));
    // One batch at a time keeps the order.
    let worker = duely.worker().listen(listener.concurrency(1));
    worker.run_until(ending.cancelled()).await.map_err(Error::new)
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
                    if !self.ending.is_cancelled() {
                        tracing::warn!(to = self.to, %error, "cannot publish; reconnecting");
                        self.ending.cancel();
                    }
                    job.fail(snooze(Duration::ZERO));
                }
            }
        }
    }
}
