//! The Redis store. Each call is one script, which `lua/` holds.

mod call;
mod catalog;
mod checkup;
mod link;
mod migrate;
#[cfg(all(test, feature = "sqlite"))]
mod properties;
mod replies;
mod scripts;
mod wire;

use super::{Accepted, Address, Catalog, Exchange, Exchanged, FORMAT, HORIZONS, Outgoing};
use super::{ScheduleChange, Store, Stored, Swap, Tally, Watch, check_format, unknown_field};
use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::{Error, ErrorKind, Outcome, Result};
use ::redis::cmd;
use async_trait::async_trait;
use link::Durability::{Quick, Replicated};
use link::{Layout, Link, before_sending};
use parking_lot::Mutex;
use scripts::META;
use std::collections::HashSet;
use std::sync::atomic::AtomicBool;

/// The most schedules, keys or starts that one script is given or asked for.
const STEP: usize = 500;

pub(super) struct Redis {
    link: Link,
    namespace: String,
    clock: Option<Clock>,
    /// All the keys of a script must lie in one slot.
    has_slots: AtomicBool,
    /// Queues that this process has listed in the namespace.
    registered: Mutex<HashSet<String>>,
}

pub(super) fn check(address: &Address) -> Result<()> {
    link::RedisUrl::parse(address).map(drop)
}

impl Redis {
    pub(super) async fn open(address: &Address, clock: Option<Clock>) -> Result<Self> {
        let link = Link::open(address).await?;
        if let Some(clock) = &clock {
            clock.wakes(link.signals());
        }
        let store = Self {
            has_slots: AtomicBool::new(link.url().layout == Layout::Cluster),
            link,
            namespace: address.namespace.clone(),
            clock,
            registered: Mutex::default(),
        };
        let format: Option<u64> =
            store.query(cmd("GET").arg(store.namespace_key("format"))).await?;
        let format = format.unwrap_or(FORMAT);
        check_format(format)?;
        // A script publishes last. Without this right, a send would store its job and then fail.
        let mut probe = cmd("PUBLISH");
        let probing = store.query::<()>(probe.arg(store.key("", META)).arg("")).await;
        probing.map_err(|error| match error.kind() {
            ErrorKind::Store => error.context("its user needs `+publish` and `&duely:*`"),
            _ => error,
        })?;
        if format < FORMAT || store.is_migrating().await? {
            Box::pin(store.migrate_namespace()).await?;
        }
        Ok(store)
    }

    /// `None` if the jobs need the general script, as when the queue may be too full for them all.
    async fn send_packs(&self, queue: &str, jobs: &[Outgoing]) -> Result<Option<Vec<Accepted>>> {
        let (specs, packs) = wire::packs(jobs);
        let epoch = Outgoing::epoch(jobs);
        let sending = self.change(&scripts::SEND_PACKS, queue, |call| {
            wire::with_optional(call, epoch).arg(jobs.len()).arg(&specs).arg(&packs)
        });
        let (now, answer): (u64, Vec<u64>) = sending.await?;
        let [last, delay] = answer[..] else { return Ok(None) };
        let accepted = |(job, serial): (&Outgoing, u64)| Accepted::Stored {
            outcome: Outcome::Created,
            due: job.due.resolve(now, delay),
            serial,
        };
        Ok(Some(jobs.iter().zip(last + 1 - jobs.len() as u64..).map(accepted).collect()))
    }

    /// The ends of the range are as `ZRANGEBYLEX` takes them.
    async fn bindings_in(&self, range: [String; 2]) -> Result<Vec<String>> {
        self.run_on_namespace(Quick, &scripts::BINDINGS, |call| call.arg(&range)).await
    }

    /// Adds the queue to those that `newly_scheduled` finds.
    async fn note_scheduled(&self, queue: &str) -> Result<()> {
        self.run_on_namespace(Quick, &scripts::SCHEDULED, |call| call.arg("note").arg(queue)).await
    }

    /// Awaits a call that may put a schedule in the queue.
    ///
    /// The namespace's keys lie in another slot, so noting the queue takes a script of its own. It
    /// is noted before, in case this process dies; and after, for those that looked in between.
    async fn noting_schedule<T>(
        &self,
        queue: &str,
        change: Option<&ScheduleChange>,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(ScheduleChange::Put(_)) = change else { return call.await };
        self.note_scheduled(queue).await.map_err(before_sending)?;
        let result = call.await;
        self.note_scheduled(queue).await.ok();
        result
    }
}

#[async_trait]
impl Store for Redis {
    async fn send(
        &self,
        queue: &str,
        jobs: Vec<Outgoing>,
        in_order: bool,
    ) -> Result<Vec<Accepted>> {
        self.register(queue).await?;
        if jobs.iter().all(|job| job.is_plain(wire::PLAIN_BYTES))
            && let Some(accepted) = self.send_packs(queue, &jobs).await?
        {
            return Ok(accepted);
        }
        let epoch = Outgoing::epoch(&jobs);
        let sending = self.change(&scripts::SEND, queue, |call| {
            jobs.iter().fold(wire::with_optional(call, epoch).arg(in_order), wire::with_job)
        });
        replies::accepted(sending.await?.1)
    }

    async fn exchange(&self, queue: &str, request: Exchange) -> Result<Exchanged> {
        let Exchange { settle, renew, claim, lease: length, worker, version } = request;
        let tokens = wire::tokens(&renew);
        let verdicts = wire::verdicts(settle);
        let exchanging = self.run(&scripts::EXCHANGE, queue, |call| {
            call.arg(version).arg(&*worker).arg(length).arg(claim.max).arg(claim.followers);
            call.arg(claim.suspect).arg(claim.lease_each).arg(&tokens).arg(&verdicts)
        });
        let (now, reply) = exchanging.await?;
        replies::exchanged(now, reply)
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        let channel = self.key(queue, META);
        let watch = self.link.signals().watch(&channel);
        self.link.subscribe(&channel).await?;
        Ok(watch)
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        let (now, (version, document)) = self.run(&scripts::CONFIG, queue, |call| call).await?;
        Ok((Stored { version, document }, now / 1000))
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        self.register_again(queue).await?;
        let rules = serde_json::to_string(&swap.rules).map_err(Error::invalid)?;
        let swapping = self.change(&scripts::SWAP, queue, |call| {
            call.arg(swap.expected).arg(swap.new.version).arg(&swap.new.document).arg(&rules);
            swap.schedule.iter().fold(call.arg(swap.key_limits_changed), wire::with_schedule_change)
        });
        let (_, answer): (_, String) =
            self.noting_schedule(queue, swap.schedule.as_ref(), swapping).await?;
        match answer.as_str() {
            "swapped" => Ok(true),
            "outdated" => Ok(false),
            _ => Err(unknown_field("a rule")),
        }
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        let counting = self.run(&scripts::TALLY, queue, |call| call.arg(&HORIZONS[..horizons]));
        let (now, reply) = counting.await?;
        Ok(replies::tally(now, reply))
    }

    async fn queues(&self) -> Result<Vec<String>> {
        self.run_on_namespace(Quick, &scripts::QUEUES, |call| call).await
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        let binding = format!("{topic}/{queue}");
        // Asked first, so that a worker that is already bound can start while replicas are away.
        let found = self.bindings_in([format!("[{binding}"), format!("[{binding}")]).await?;
        let is_bound = !found.is_empty();
        if is_bound == bound {
            return Ok(false);
        }
        self.run_on_namespace(Replicated, &scripts::BIND, |call| call.arg(bound).arg(binding)).await
    }

    async fn bindings(&self, topic: Option<&str>) -> Result<Vec<(String, String)>> {
        // `0` is the character after `/`.
        let range =
            topic.map_or(["-".into(), "+".into()], |it| [format!("[{it}/"), format!("({it}0")]);
        let bindings = self.bindings_in(range).await?;
        let pairs = bindings.iter().filter_map(|binding| binding.split_once('/'));
        Ok(pairs.map(|(topic, queue)| (topic.into(), queue.into())).collect())
    }

    async fn examine(&self) -> Result<Vec<crate::Finding>> {
        checkup::examine(&self.link).await
    }

    fn may_restart_empty(&self) -> bool {
        true
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        Some(self)
    }
}
