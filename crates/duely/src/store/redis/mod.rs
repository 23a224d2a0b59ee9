//! The Redis store. Each call is one script, which `lua/` holds.

mod catalog;
mod checkup;
mod link;
#[cfg(all(test, feature = "sqlite"))]
mod properties;
mod replies;
mod scripts;
mod wire;

use super::{Accepted, Address, Catalog, Exchange, Exchanged, FORMAT, HORIZONS, Outgoing};
use super::{Store, Stored, Swap, Tally, Watch, check_format};
use crate::model::clock::Clock;
use crate::model::time::Millis;
use crate::{Error, ErrorKind, Outcome, Result};
use ::redis::{Cmd, FromRedisValue, Value, cmd};
use async_trait::async_trait;
use bytes::BufMut;
use link::Durability::{Quick, Replicated};
use link::{Layout, Link, before_sending, refusal};
use parking_lot::Mutex;
use replies::parse;
use scripts::{KEYS, Lua};
use std::collections::HashSet;

/// Adds or removes a binding. A script, so that a full server still lets a worker start.
const BIND: &str = "#!lua flags=allow-oom
if ARGV[1] == '1' then return redis.call('ZADD', KEYS[1], 0, ARGV[2]) end
return redis.call('ZREM', KEYS[1], ARGV[2])";

pub(super) struct Redis {
    link: Link,
    namespace: String,
    clock: Option<Clock>,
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
        let namespace = address.namespace.clone();
        let store = Self { link, namespace, clock, registered: Mutex::default() };
        let format: Option<u64> =
            store.query(cmd("GET").arg(store.namespace_key("format"))).await?;
        check_format(format.unwrap_or(FORMAT))?;
        // A script publishes last. Without this right, a send would store its job and then fail.
        let mut probe = cmd("PUBLISH");
        let probing = store.query::<()>(probe.arg(store.key("", KEYS[0])).arg("")).await;
        probing.map_err(|error| match error.kind() {
            ErrorKind::Store => error.context("its user needs `+publish` and `&duely:*`"),
            _ => error,
        })?;
        Ok(store)
    }

    /// The braces put all of a queue's keys in one slot of a cluster.
    fn key(&self, queue: &str, name: &str) -> String {
        ["duely:{", &self.namespace, "/", queue, "}:", name].concat()
    }

    fn namespace_key(&self, name: &str) -> String {
        format!("duely:{{{}}}:{name}", self.namespace)
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        parse(self.link.run(command, Quick).await?.map_err(refusal)?)
    }

    /// A call of `script`, with the clock as its first argument.
    fn call(&self, script: &Lua, keys: impl ExactSizeIterator<Item = String>) -> Cmd {
        let mut call = cmd("EVALSHA");
        call.arg(script.hash()).arg(keys.len());
        keys.for_each(|key| _ = call.arg(key));
        match &self.clock {
            Some(clock) => call.arg(clock.millis() * 1000),
            None => call.arg(""),
        };
        call
    }

    async fn eval<T: FromRedisValue>(
        &self,
        script: &Lua,
        call: &Cmd,
        durability: link::Durability,
    ) -> Result<T> {
        let mut result = self.link.run(call, durability).await?;
        // A server forgets its scripts when it restarts, and a replica never had them.
        if result.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            let mut with_source = cmd("EVAL");
            with_source.arg(script.source);
            for argument in call.args_iter().skip(2) {
                if let ::redis::Arg::Simple(bytes) = argument {
                    with_source.arg(bytes);
                }
            }
            result = Box::pin(self.link.run(&with_source, durability)).await?;
        }
        parse(result.map_err(refusal)?)
    }

    /// Runs one of a queue's scripts. Returns the store's time in microseconds, and the result.
    fn run<T: FromRedisValue>(
        &self,
        script: &Lua,
        queue: &str,
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> impl Future<Output = Result<(u64, T)>> {
        self.run_on(Quick, script, queue, arguments)
    }

    /// As [`run`](Self::run), for a change that its caller will rely on after a failover.
    fn change<T: FromRedisValue>(
        &self,
        script: &Lua,
        queue: &str,
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> impl Future<Output = Result<(u64, T)>> {
        self.run_on(Replicated, script, queue, arguments)
    }

    async fn run_on<T: FromRedisValue>(
        &self,
        durability: link::Durability,
        script: &Lua,
        queue: &str,
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> Result<(u64, T)> {
        // While a slot moves, a script fails halfway if it empties a key and then uses it again.
        // One key that never exists keeps it from starting until the move is over.
        let count = script.keys + usize::from(self.link.url().layout == Layout::Cluster);
        let name = |index| KEYS[..script.keys].get(index).unwrap_or(&"absent");
        let mut call = self.call(script, (0..count).map(|index| self.key(queue, name(index))));
        let (now, is_new, result): (u64, bool, Value) =
            self.eval(script, arguments(&mut call), durability).await?;
        if is_new {
            // The server may have lost its data since we listed the queue. The script's work is
            // done, so a failure here waits for the next call.
            self.registered.lock().remove(queue);
            Box::pin(self.register(queue)).await.ok();
        }
        Ok((now, parse(result)?))
    }

    async fn register(&self, queue: &str) -> Result<()> {
        if !self.registered.lock().contains(queue) {
            let keys = ["format", "queues"].map(|name| self.namespace_key(name));
            let mut call = self.call(&scripts::REGISTER, keys.into_iter());
            let listing = self.eval::<()>(&scripts::REGISTER, call.arg(FORMAT).arg(queue), Quick);
            Box::pin(listing).await.map_err(before_sending)?;
            self.registered.lock().insert(queue.into());
        }
        Ok(())
    }

    /// `None` if the queue may be too full for them all.
    async fn send_packs(&self, queue: &str, jobs: &[Outgoing]) -> Result<Option<Vec<Accepted>>> {
        let (specs, packs) = wire::packs(jobs);
        let sending = self
            .change(&scripts::SEND_PACKS, queue, |call| call.arg(jobs.len()).arg(specs).arg(packs));
        let (now, answer): (u64, Vec<u64>) = sending.await?;
        let [last, delay] = answer[..] else { return Ok(None) };
        let accepted = |(job, serial): (&Outgoing, u64)| Accepted::Stored {
            outcome: Outcome::Created,
            due: job.due.resolve(now, delay),
            serial,
        };
        Ok(Some(jobs.iter().zip(last + 1 - jobs.len() as u64..).map(accepted).collect()))
    }
}

fn with_jobs<'a>(call: &'a mut Cmd, jobs: &[Outgoing]) -> &'a mut Cmd {
    jobs.iter().fold(call, |call, job| call.arg(wire::new_job(job)).arg(&job.payload[..]))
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
        let sending =
            self.change(&scripts::SEND, queue, |call| with_jobs(call.arg(in_order), &jobs));
        replies::accepted(sending.await?.1)
    }

    async fn exchange(&self, queue: &str, request: Exchange) -> Result<Exchanged> {
        let Exchange { settle, renew, claim, lease: length, worker, version } = request;
        let mut tokens = Vec::new();
        renew.into_iter().for_each(|lease| tokens.put_uint(lease, 7));
        let exchanging = self.run(&scripts::EXCHANGE, queue, |call| {
            call.arg(version).arg(&*worker).arg(length).arg(claim.max).arg(claim.followers);
            call.arg(claim.suspect).arg(claim.lease_each).arg(tokens).arg(wire::verdicts(settle))
        });
        let (now, reply) = exchanging.await?;
        replies::exchanged(now, reply)
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        let channel = self.key(queue, KEYS[0]);
        let watch = self.link.signals().watch(&channel);
        self.link.subscribe(&channel).await?;
        Ok(watch)
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        let (now, (version, document)) = self.run(&scripts::CONFIG, queue, |call| call).await?;
        Ok((Stored { version, document }, now / 1000))
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        self.register(queue).await?;
        let rules = serde_json::to_string(&swap.rules).map_err(Error::invalid)?;
        // A failover undoes a tick together with its job, and it is made again. So no worker waits.
        let durability = if swap.jobs.is_empty() { Replicated } else { Quick };
        let swapping = self.run_on(durability, &scripts::SWAP, queue, |call| {
            call.arg(swap.expected).arg(swap.new.version).arg(&swap.new.document).arg(rules);
            with_jobs(call.arg(swap.reopen_keys), &swap.jobs)
        });
        Ok(swapping.await?.1)
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        let counting = self.run(&scripts::TALLY, queue, |call| call.arg(&HORIZONS[..horizons]));
        let (now, reply) = counting.await?;
        Ok(replies::tally(now, reply))
    }

    async fn queues(&self) -> Result<Vec<String>> {
        self.query(cmd("SMEMBERS").arg(self.namespace_key("queues"))).await
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        let (key, binding) = (self.namespace_key("bindings"), format!("{topic}/{queue}"));
        // Asked first, so that a worker that is already bound can start while replicas are away.
        let score: Option<f64> = self.query(cmd("ZSCORE").arg(&key).arg(&binding)).await?;
        if score.is_some() == bound {
            return Ok(false);
        }
        let mut call = cmd("EVAL");
        call.arg(BIND).arg(1).arg(key).arg(bound).arg(binding);
        parse(self.link.run(&call, Replicated).await?.map_err(refusal)?)
    }

    async fn bindings(&self, topic: Option<&str>) -> Result<Vec<(String, String)>> {
        // `0` is the character after `/`.
        let range =
            topic.map_or(["-".into(), "+".into()], |it| [format!("[{it}/"), format!("({it}0")]);
        let key = self.namespace_key("bindings");
        let bindings: Vec<String> = self.query(cmd("ZRANGEBYLEX").arg(key).arg(&range)).await?;
        let pairs = bindings.iter().filter_map(|binding| binding.split_once('/'));
        Ok(pairs.map(|(topic, queue)| (topic.into(), queue.into())).collect())
    }

    async fn examine(&self) -> Result<Vec<crate::Finding>> {
        checkup::examine(&self.link).await
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        Some(self)
    }
}
