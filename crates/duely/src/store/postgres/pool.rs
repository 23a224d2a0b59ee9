//! A few threads, each with one connection. Another is started only when all are busy.

use super::session::Session;
use super::url::Target;
use crate::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use std::sync::{Arc, mpsc};
use tokio::sync::{Semaphore, oneshot};

type Task = Box<dyn FnOnce(&mut Session) + Send>;

pub(super) struct Pool {
    target: Arc<Target>,
    turns: Arc<Semaphore>,
    /// A thread ends when its sender is dropped.
    idle: Arc<Mutex<Vec<mpsc::Sender<Task>>>>,
}

impl Pool {
    pub(super) fn new(target: Arc<Target>) -> Self {
        Self { turns: Arc::new(Semaphore::new(target.connections)), target, idle: Arc::default() }
    }

    /// Once the work has begun it runs to its end, even if its caller is dropped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.expect("it is never closed");
        let last_used = self.idle.lock().pop();
        let thread = last_used.map_or_else(|| self.start_thread(), Ok)?;

        let (answer, answered) = oneshot::channel();
        let idle = self.idle.clone();
        let this_thread = thread.clone();
        let task = move |session: &mut Session| {
            let result = work(session);
            idle.lock().push(this_thread);
            drop(turn);
            answer.send(result).ok();
        };
        thread.send(Box::new(task)).ok();
        let died = |_| Err(Error::new(ErrorKind::Uncertain, "a PostgreSQL thread died"));
        answered.await.unwrap_or_else(died)
    }

    fn start_thread(&self) -> Result<mpsc::Sender<Task>> {
        let (tasks, queued) = mpsc::channel::<Task>();
        let target = self.target.clone();
        let serve = move || match Session::new(target, None) {
            Ok(mut session) => queued.into_iter().for_each(|task| task(&mut session)),
            Err(error) => tracing::error!(%error, "cannot start a connection to PostgreSQL"),
        };
        let spawned = std::thread::Builder::new().name("duely-postgres".into()).spawn(serve);
        spawned.map(|_| tasks).map_err(|error| Error::caused_by(ErrorKind::Store, error))
    }
}
