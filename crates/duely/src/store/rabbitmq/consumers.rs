//! This process's consumers. The ladders move for as long as there is one.

use super::consumer_task::{Command, ConsumerTask};
use super::errors::unavailable;
use super::ladder::Movers;
use super::link::Link;
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Exchange, Exchanged, Signals};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

pub(super) struct Consumers {
    link: Arc<Link>,
    signals: Arc<Signals>,
    tasks: Mutex<Tasks>,
}

#[derive(Default)]
struct Tasks {
    /// By queue and worker.
    consumers: HashMap<(String, String), mpsc::UnboundedSender<Command>>,
    movers: Option<Movers>,
    /// Started with the first consumer. The set ends it when the store is dropped.
    policy_probe: JoinSet<()>,
}

impl Consumers {
    pub(super) fn new(link: Arc<Link>, signals: Arc<Signals>) -> Self {
        Self { link, signals, tasks: Mutex::default() }
    }

    /// Has the consumer's own task make an exchange, in a queue with this `delay`.
    pub(super) async fn exchange(
        &self,
        queue: &str,
        request: Exchange,
        delay: Millis,
    ) -> Result<Exchanged> {
        let task = self.task(queue, &request.worker);
        let (caller, reply) = oneshot::channel();
        task.send(Command::Exchange { request, delay, caller }).ok();
        reply.await.map_err(|_| unavailable("the channel has closed"))?
    }

    pub(super) async fn leave(&self, queue: &str, worker: &str) {
        let (caller, left) = oneshot::channel();
        let task = self.tasks.lock().consumers.remove(&(queue.to_owned(), worker.to_owned()));
        match task {
            Some(task) => {
                task.send(Command::Leave(caller)).ok();
            }
            None => drop(caller),
        }
        if let Some(movers) = self.take_unneeded_movers() {
            movers.stop().await;
        }
        left.await.ok();
    }

    fn take_unneeded_movers(&self) -> Option<Movers> {
        let mut tasks = self.tasks.lock();
        let all_ended = tasks.consumers.values().all(|task| task.is_closed());
        if all_ended { tasks.movers.take() } else { None }
    }

    /// The consumer's task, started if it has none.
    fn task(&self, queue: &str, worker: &str) -> mpsc::UnboundedSender<Command> {
        let mut tasks = self.tasks.lock();
        let key = (queue.to_owned(), worker.to_owned());
        if let Some(task) = tasks.consumers.get(&key).filter(|task| !task.is_closed()) {
            return task.clone();
        }
        if tasks.movers.is_none() {
            tasks.movers = Some(Movers::start(&self.link));
        }
        if tasks.policy_probe.is_empty() {
            let probe =
                duely_amqp::warn_of_overrides(self.link.endpoint().clone(), self.link.prefix());
            tasks.policy_probe.spawn(probe);
        }
        let task = ConsumerTask::spawn(self.link.clone(), queue.into(), self.signals.clone());
        tasks.consumers.retain(|_, task| !task.is_closed());
        tasks.consumers.insert(key, task.clone());
        task
    }
}
