//! Senders and a worker that keep going while a test disturbs the servers.

use crate::prelude::*;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tokio::task::JoinSet;

#[derive(Default)]
struct Ledger {
    /// The payloads of each queue whose send succeeded.
    accepted: HashMap<&'static str, Vec<String>>,
    failed: Vec<(String, Error)>,
    /// The payload that each job which ran had, by its queue and id.
    runs: HashMap<(String, String), String>,
}

pub(super) struct Load {
    ledger: Arc<Mutex<Ledger>>,
    queues: &'static [&'static str],
    senders: JoinSet<()>,
    _worker: Running,
}

impl Load {
    pub(super) async fn start(url: &str, queues: &'static [&'static str]) -> Self {
        let producer = Fixture::open(url).await.duely;
        let consumer = Fixture::open(url).await.duely;
        let ledger = Arc::<Mutex<Ledger>>::default();
        let mut senders = JoinSet::new();
        let mut worker = consumer.worker();
        for &name in queues {
            let queue = producer.queue::<String>(name);
            // A claim whose reply is lost holds its jobs for a lease.
            let settings = Settings::default().lease(secs(3));
            queue.set(settings).await.expect("the lease is set");
            senders.spawn(keep_sending(queue, name, ledger.clone()));
            let ledger = ledger.clone();
            worker = worker.listen(Listener::new(name, move |job: Job<String>| {
                ledger.lock().runs.insert((name.into(), job.id().into()), job.payload().clone());
                async { anyhow::Ok(()) }
            }));
        }
        let load = Self { ledger, queues, senders, _worker: Running::start(worker).await };
        load.until_flowing().await;
        load
    }

    /// Waits until every queue has accepted more jobs.
    pub(super) async fn until_flowing(&self) {
        for queue in self.queues {
            let count = || self.ledger.lock().accepted.get(queue).map_or(0, Vec::len);
            let before = count();
            eventually("sends succeed", async || count() > before + 20).await;
        }
    }

    /// Asserts that every accepted job runs, that no send made two, and that no refused one runs.
    pub(super) async fn finish(mut self) -> Vec<Error> {
        self.until_flowing().await;
        self.senders.shutdown().await;
        let ran = || self.ledger.lock().runs.values().cloned().collect::<HashSet<_>>();
        eventually("every accepted job runs", async || {
            let ran = ran();
            self.ledger.lock().accepted.values().flatten().all(|job| ran.contains(job))
        })
        .await;
        let ledger = self.ledger.lock();
        let ran: HashSet<_> = ledger.runs.values().collect();
        assert_eq!(ran.len(), ledger.runs.len(), "a send was repeated");
        for (job, error) in &ledger.failed {
            let kept_its_word = error.kind() == ErrorKind::Unavailable && !ran.contains(job);
            assert!(kept_its_word || error.kind() == ErrorKind::Uncertain, "{job}: {error:?}");
        }
        ledger.failed.iter().map(|(_, error)| error.clone()).collect()
    }
}

async fn keep_sending(queue: Queue<String>, name: &'static str, ledger: Arc<Mutex<Ledger>>) {
    for count in 0.. {
        let payload = format!("{name} {count}");
        let sending = queue.send(&payload).after(ms(count % 200));
        let result = if count % 2 == 0 { sending.await } else { sending.key("key").await };
        match result {
            Ok(_) => ledger.lock().accepted.entry(name).or_default().push(payload),
            Err(error) => ledger.lock().failed.push((payload, error)),
        }
        tokio::time::sleep(ms(2)).await;
    }
}
