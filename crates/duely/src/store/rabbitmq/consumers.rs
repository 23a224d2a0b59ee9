//! This process's consumers. The ladders move for as long as there is one.

use super::consumer_task::{Command, ConsumerTask};
use super::ladder::Movers;
use super::link::{Link, unavailable};
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Exchange, Exchanged, Signals};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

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
        let (task, (caller, reply)) = (self.task(queue, &request.worker), oneshot::channel());
        task.send(Command::Exchange { request, delay, caller }).ok();
        reply.await.map_err(|_| unavailable("the channel has closed"))?
    }

    pub(super) async fn leave(&self, queue: &str, worker: &str) {
        let (task, movers) = {
            let Tasks { consumers, movers } = &mut *self.tasks.lock();
            let task = consumers.remove(&(queue.to_owned(), worker.to_owned()));
            (task, movers.take_if(|_| consumers.values().all(|task| task.is_closed())))
        };
        let (caller, left) = oneshot::channel();
        drop(task.map(|task| task.send(Command::Leave(caller))));
        if let Some(movers) = movers {
            movers.stop().await;
        }
        left.await.ok();
    }

    /// The consumer's task, started if it has none.
    fn task(&self, queue: &str, worker: &str) -> mpsc::UnboundedSender<Command> {
        let Tasks { consumers, movers } = &mut *self.tasks.lock();
        let key = (queue.to_owned(), worker.to_owned());
        if let Some(task) = consumers.get(&key).filter(|task| !task.is_closed()) {
            return task.clone();
        }
        movers.get_or_insert_with(|| Movers::start(&self.link));
        consumers.retain(|_, task| !task.is_closed());
        let task = ConsumerTask::spawn(self.link.clone(), queue.into(), self.signals.clone());
        consumers.entry(key).or_insert(task).clone()
    }
}
