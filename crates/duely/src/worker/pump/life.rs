//! A pump from its start to its end.

use super::Pump;
use crate::Result;
use crate::client::ending::Ending;
use crate::model::time::Millis;
use std::time::Instant;
use tokio::sync::watch;

/// How far a worker's shutdown has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::worker) enum Phase {
    Open,
    /// Nothing more starts, and running jobs may finish.
    Grace,
    Over,
}

/// How a [`Pump::run_until_idle`] went.
pub(crate) struct Round {
    pub ran: u64,
    pub next: Option<Millis>,
}

impl Pump {
    pub(in crate::worker) async fn declare(&mut self) -> Result<()> {
        if self.executor.listener.by_key {
            self.queue.catalog("keys")?;
        }
        self.consumer.declare(&self.queue).await?;
        self.watch = Some(self.queue.store()?.watch(self.queue.name()).await?);
        Ok(())
    }

    pub(in crate::worker) async fn run(mut self, mut phase: watch::Receiver<Phase>) {
        self.work_until(&mut phase, Phase::Grace).await;
        self.closing = true;
        self.executor.hand_back(true);
        self.work_until(&mut phase, Phase::Over).await;
        self.interrupt().await;
        while !self.is_settled() {
            // If the store is away and no handler runs, stop trying. The leases will lapse, and
            // other workers will get those jobs.
            if self.agenda.failures > 0 && self.holdings.jobs == 0 {
                break;
            }
            self.step().await.ok();
        }
        if self.agenda.failures == 0 {
            self.consumer.leave(&self.queue).await;
        }
    }

    /// Works until the worker reaches `end`, or nothing is left to do.
    async fn work_until(&mut self, phase: &mut watch::Receiver<Phase>, end: Phase) {
        let work = async {
            while self.left() > 0 || !self.is_settled() {
                // A failure is logged, and tried again after a pause.
                self.step().await.ok();
            }
        };
        tokio::select! {
            biased;
            _ = phase.wait_for(|phase| *phase >= end) => {}
            () = work => {}
        }
    }

    /// Stops the jobs that still run. A blocking one can only be told, and keeps its lease.
    async fn interrupt(&mut self) {
        for job in self.holdings.all() {
            job.stop();
        }
        if self.executor.listener.blocking {
            return;
        }
        self.runners.shutdown().await;
        self.collect();
        let config = self.consumer.config();
        for job in self.holdings.all().cloned().collect::<Vec<_>>() {
            let ending = job.ending.get().map_or(Ending::Stopped, |own| (**own).clone());
            self.finish(&job, ending, &config.policy);
        }
    }

    /// Works until nothing is due or running.
    pub(crate) async fn run_until_idle(&mut self) -> Result<Round> {
        let before = self.ran;
        self.agenda.claim_now();
        loop {
            let due = self.agenda.wants_claim(Instant::now()) || self.suspects.is_pending();
            let open = self.left() > 0;
            if self.is_settled() && !(due && open) {
                return Ok(Round {
                    ran: self.ran - before,
                    next: self.agenda.next.filter(|_| open),
                });
            }
            self.step().await?;
        }
    }

    fn is_settled(&self) -> bool {
        self.holdings.jobs == 0 && self.verdicts.is_empty() && self.exchange.is_none()
    }
}
