//! Keeps schedules ticking on queues that may have no consumer to do it.

use crate::Server;
use duely::{Bytes, ErrorKind, Queue};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

/// How soon a schedule that another process added is noticed.
const SWEEP: Duration = Duration::from_secs(5);
/// Among many queues a sweep comes less often, and so costs the store about 50 calls a second.
const REST_PER_QUEUE: Duration = Duration::from_millis(20);

pub(crate) async fn run(server: &Server) {
    let mut changes = server.schedules_changed.subscribe();
    let (mut tasks, mut ticking) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
    loop {
        while tasks.try_join_next().is_some() {}
        ticking.retain(|_, task| !task.is_finished());
        let sweep = async {
            let names = server.duely.queues().await?;
            for name in &names {
                let queue = server.duely.queue::<Bytes>(name);
                if ticking.contains_key(name) {
                    continue;
                }
                match queue.schedules().await {
                    Ok(schedules) if schedules.is_empty() => {}
                    Ok(_) => drop(
                        ticking.insert(name.clone(), tasks.spawn(tick(queue, changes.clone()))),
                    ),
                    // One damaged queue must not stop the schedules of those after it.
                    Err(error) if error.kind() == ErrorKind::Store => {
                        tracing::warn!(queue = name, %error, "cannot read the schedules");
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(names.len() as u32)
        };
        let rest = match sweep.await {
            Ok(queues) => SWEEP.max(REST_PER_QUEUE * queues),
            Err(error) if error.kind() == ErrorKind::Unsupported => return,
            Err(error) => {
                tracing::warn!(%error, "cannot look for schedules");
                SWEEP
            }
        };
        timeout(rest, changes.changed()).await.ok();
    }
}

/// Ends when the queue has no schedule left.
async fn tick(queue: Queue<Bytes>, mut changes: watch::Receiver<()>) {
    loop {
        let rest = match queue.tick().await {
            Ok(Some(rest)) => rest,
            Ok(None) => return,
            Err(error) => {
                tracing::warn!(queue = queue.name(), %error, "cannot make a schedule's job");
                Duration::from_secs(1)
            }
        };
        timeout(rest, changes.changed()).await.ok();
    }
}
