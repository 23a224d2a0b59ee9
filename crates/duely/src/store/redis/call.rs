//! Running a script: naming its keys, loading it, and acting on the errors that it raises.

use super::Redis;
use super::link::{Durability, before_sending, refusal};
use super::replies::parse;
use super::scripts::{self, Lua};
use crate::store::check_format;
use crate::{Error, Result};
use redis::{Arg, Cmd, FromRedisValue, RedisError, RedisResult, Value, cmd};
use std::sync::atomic::Ordering::Relaxed;

impl Redis {
    /// The braces put all of a queue's keys in one slot of a cluster.
    pub(super) fn key(&self, queue: &str, name: &str) -> String {
        ["duely:{", &self.namespace, "/", queue, "}:", name].concat()
    }

    pub(super) fn namespace_key(&self, name: &str) -> String {
        ["duely:{", &self.namespace, "}:", name].concat()
    }

    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        parse(self.link.run(command, Durability::Quick).await?.map_err(refusal)?)
    }

    /// Runs one of a queue's scripts. Returns the store's time in microseconds, and the result.
    pub(super) fn run<T: FromRedisValue>(
        &self,
        script: &Lua,
        queue: &str,
        arguments: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> impl Future<Output = Result<(u64, T)>> {
        self.run_with(Durability::Quick, script, queue, arguments)
    }

    /// As [`run`](Self::run), for a change that its caller will rely on after a failover.
    pub(super) fn change<T: FromRedisValue>(
        &self,
        script: &Lua,
        queue: &str,
        arguments: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> impl Future<Output = Result<(u64, T)>> {
        self.run_with(Durability::Replicated, script, queue, arguments)
    }

    /// Its rarer paths are boxed, so that they do not swell the future of every send.
    pub(super) async fn run_with<T: FromRedisValue>(
        &self,
        durability: Durability,
        script: &Lua,
        queue: &str,
        arguments: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> Result<(u64, T)> {
        let mut reply = self.try_on_queue(durability, script, queue, &arguments).await?;
        if has_code(&reply, "DUELY_OLD") {
            Box::pin(self.migrate_queue(queue)).await.map_err(before_sending)?;
            reply = Box::pin(self.try_on_queue(durability, script, queue, &arguments)).await?;
        }
        let (now, is_new, result): (u64, bool, Value) = parse(reply.map_err(script_error)?)?;
        if is_new {
            // The server may have lost its data since we listed the queue. The script's work is
            // done, so a failure here waits for the next call.
            Box::pin(self.register_again(queue)).await.ok();
        }
        Ok((now, parse(result)?))
    }

    /// Runs a script on a queue, whatever its format. The inner error is the server's.
    pub(super) async fn try_on_queue(
        &self,
        durability: Durability,
        script: &Lua,
        queue: &str,
        arguments: &impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> Result<RedisResult<Value>> {
        loop {
            let has_slots = self.has_slots.load(Relaxed);
            // A script reads the namespace's format from its last key, unless that would lie in
            // another slot. The key that stands in for it never exists, which has a use too. While
            // a slot moves, a script fails halfway if it empties a key and then uses it again, and
            // a missing key keeps it from starting until the move is over.
            let last_key =
                if has_slots { self.key(queue, "absent") } else { self.namespace_key("format") };
            let keys = script.keys.iter().map(|name| self.key(queue, name));
            let mut call = self.call(script, keys.chain([last_key]), script.keys.len() + 1);
            let reply = self.eval(script, arguments(&mut call), durability).await?;
            if has_slots || !reply.as_ref().is_err_and(is_about_slots) {
                return Ok(reply);
            }
            // Some hosted servers are clusters behind one address.
            self.has_slots.store(true, Relaxed);
        }
    }

    /// Runs one of the namespace's scripts.
    pub(super) async fn run_on_namespace<T: FromRedisValue>(
        &self,
        durability: Durability,
        script: &Lua,
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> Result<T> {
        let keys = script.keys.iter().map(|name| self.namespace_key(name));
        let mut call = self.call(script, keys, script.keys.len());
        parse(self.eval(script, arguments(&mut call), durability).await?.map_err(script_error)?)
    }

    /// Lists the queue in its namespace, unless this process has already.
    pub(super) async fn register(&self, queue: &str) -> Result<()> {
        if self.registered.lock().contains(queue) {
            return Ok(());
        }
        Box::pin(self.register_again(queue)).await
    }

    /// Lists the queue, and gives the namespace its format, in case the server has lost them.
    pub(super) async fn register_again(&self, queue: &str) -> Result<()> {
        let listing =
            self.run_on_namespace(Durability::Quick, &scripts::REGISTER, |call| call.arg(queue));
        let result = listing.await.map_err(before_sending);
        match result {
            Ok(()) => self.registered.lock().insert(queue.into()),
            Err(_) => self.registered.lock().remove(queue),
        };
        result
    }

    /// A call of `script` with `count` keys, and with the clock as its first argument.
    fn call(&self, script: &Lua, keys: impl Iterator<Item = String>, count: usize) -> Cmd {
        let mut call = cmd("EVALSHA");
        call.arg(script.hash()).arg(count);
        for key in keys {
            call.arg(key);
        }
        match &self.clock {
            Some(clock) => call.arg(clock.millis() * 1000),
            None => call.arg(""),
        };
        call
    }

    async fn eval(
        &self,
        script: &Lua,
        call: &Cmd,
        durability: Durability,
    ) -> Result<RedisResult<Value>> {
        let reply = self.link.run(call, durability).await?;
        if !has_code(&reply, "NOSCRIPT") {
            return Ok(reply);
        }
        // A server forgets its scripts when it restarts, and a replica never had them.
        let mut with_source = cmd("EVAL");
        with_source.arg(script.source());
        for argument in call.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                with_source.arg(bytes);
            }
        }
        Box::pin(self.link.run(&with_source, durability)).await
    }
}

fn has_code(reply: &RedisResult<Value>, code: &str) -> bool {
    reply.as_ref().is_err_and(|error| error.code() == Some(code))
}

/// Each proxy has its own words for refusing keys of two slots.
fn is_about_slots(error: &RedisError) -> bool {
    let text = error.to_string().to_lowercase();
    let script_has_run = text.contains("user_script");
    text.contains("slot") && !script_has_run
}

/// Knows the codes that `fail` in `base.lua` is called with. One word follows each.
pub(super) fn script_error(error: RedisError) -> Error {
    let word = error.detail().and_then(|detail| detail.split(' ').next()).unwrap_or_default();
    let known = match error.code() {
        Some("DUELY_NEWER") => word.parse().ok().and_then(|format| check_format(format).err()),
        Some("DUELY_DAMAGED") => Some(Error::damaged(word)),
        _ => None,
    };
    known.unwrap_or_else(|| refusal(error))
}
