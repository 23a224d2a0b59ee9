//! This process's consumers. The ladders move for as long as there is one.

use super::inlet::{Inlet, Request};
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
    inlets: HashMap<(String, String), mpsc::UnboundedSender<Request>>,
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
        let (inlet, (caller, reply)) = (self.inlet(queue, &request.worker), oneshot::channel());
        inlet.send(Request::Exchange { request, delay, caller }).ok();
        reply.await.map_err(|_| unavailable("the channel has closed"))?
    }

    pub(super) async fn leave(&self, queue: &str, worker: &str) {
        let (inlet, movers) = {
            let Tasks { inlets, movers } = &mut *self.tasks.lock();
            let inlet = inlets.remove(&(queue.to_owned(), worker.to_owned()));
            (inlet, movers.take_if(|_| inlets.values().all(|inlet| inlet.is_closed())))
        };
        let (caller, left) = oneshot::channel();
        drop(inlet.map(|inlet| inlet.send(Request::Leave(caller))));
        if let Some(movers) = movers {
            movers.stop().await;
        }
        left.await.ok();
    }

    /// The consumer's task, started if it has none.
    fn inlet(&self, queue: &str, worker: &str) -> mpsc::UnboundedSender<Request> {
        let Tasks { inlets, movers } = &mut *self.tasks.lock();
        let key = (queue.to_owned(), worker.to_owned());
        if let Some(inlet) = inlets.get(&key).filter(|inlet| !inlet.is_closed()) {
            return inlet.clone();
        }
        movers.get_or_insert_with(|| Movers::start(&self.link));
        inlets.retain(|_, inlet| !inlet.is_closed());
        let inlet = Inlet::spawn(self.link.clone(), queue.into(), self.signals.clone());
        inlets.entry(key).or_insert(inlet).clone()
    }
}
