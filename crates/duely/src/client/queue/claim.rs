//! Claiming and settling by hand, for consumers that are not a [`Worker`](crate::Worker).

use super::Queue;
use crate::client::connection::Consumer;
use crate::client::ending::Ending;
use crate::model::time::{self, sleep_until};
use crate::store::{
    Claim, Exchange, Exchanged, MAX_JOBS, NUMBER_LIMIT, POLL, Status, Token, Verdict, Watch,
};
use crate::{Error, JobInfo, Result};
use serde::Serialize;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// A job that the caller holds until it is settled or its lease lapses.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Claimed {
    /// The job.
    #[serde(flatten)]
    pub job: JobInfo,
    /// As [`Job::idempotency_key`](crate::Job::idempotency_key).
    #[serde(skip)]
    pub idempotency_key: String,
    /// What settles it, from any process.
    pub token: String,
    /// When the lease lapses unless it is renewed.
    #[serde(serialize_with = "time::serialize")]
    pub lease_until: SystemTime,
}

/// What to do with a claimed job.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Settle {
    /// It is done.
    Done,
    /// It failed: try again, or make it dead if that was its last attempt.
    Retry {
        /// How long to wait, in place of the queue's backoff.
        after: Option<Duration>,
        /// What went wrong.
        error: String,
    },
    /// Run it again later, at the cost of no attempt.
    Snooze {
        /// How long to wait.
        after: Duration,
        /// Why, to be recorded among the job's errors.
        reason: Option<String>,
    },
    /// As `Snooze`, but its whole key waits, with this job still in front.
    HoldKey {
        /// How long to wait.
        after: Duration,
        /// Why, to be recorded among the job's errors.
        reason: Option<String>,
    },
    /// It can never succeed, for this reason.
    Dead(String),
    /// It was not started: hand it back.
    Release,
    /// It is still running: extend its lease.
    Renew,
}

/// The store's answer to a [`Settle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Settled {
    /// Applied.
    Ok,
    /// Renewed, but the job was cancelled: stop, and settle it in any way.
    Cancelled,
    /// The token no longer holds the job, and nothing changed.
    Stale,
}

impl<T> Queue<T> {
    /// Claims up to `max` jobs (at most 1,000), waiting up to `wait` for the first to fall due.
    ///
    /// The caller must [`settle`](Self::settle) or renew each within the queue's `lease`.
    ///
    /// ```
    /// # use {duely::{Settle, Settled}, std::time::Duration};
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// mail.send("welcome").await?;
    /// let claimed = mail.claim(10, Duration::from_secs(20)).await?;
    /// assert_eq!(claimed[0].job.payload, "welcome");
    /// assert_eq!(mail.settle([(&claimed[0].token, Settle::Done)]).await?, [Settled::Ok]);
    /// # Ok(()) }
    /// ```
    pub async fn claim(&self, max: usize, wait: Duration) -> Result<Vec<Claimed>> {
        self.claim_until(max, wait, std::future::pending()).await
    }

    /// As [`claim`](Self::claim), but the wait also ends when `stop` completes.
    ///
    /// Dropping a claim instead can leave jobs with no holder until their lease lapses.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// let hour = std::time::Duration::from_secs(3600);
    /// assert!(mail.claim_until(1, hour, async {}).await?.is_empty());
    /// # Ok(()) }
    /// ```
    pub async fn claim_until(
        &self,
        max: usize,
        wait: Duration,
        stop: impl Future<Output = ()>,
    ) -> Result<Vec<Claimed>> {
        let began = Instant::now();
        let consumer = self.consumer();
        let claim = Claim { max: max.min(MAX_JOBS), followers: 0, suspect: true, lease_each: true };
        let (claimed, _) = self.claim_now(&consumer, claim).await?;
        if !claimed.is_empty() || max == 0 || began.elapsed() >= wait {
            return Ok(claimed);
        }

        // Callers wait in line. If each watched the store, every job would wake them all.
        let mut stop = std::pin::pin!(stop);
        let left = || wait.saturating_sub(began.elapsed());
        let mut watch = self.store()?.watch(self.name()).await?;
        let _first = tokio::select! {
            () = &mut stop => return Ok(claimed),
            first = tokio::time::timeout(left(), consumer.first_in_line.lock()) => first,
        };
        loop {
            watch.clear();
            let (claimed, claim_at) = self.claim_now(&consumer, claim).await?;
            if !claimed.is_empty() || left().is_zero() {
                return Ok(claimed);
            }
            let wake = claim_at.min(Instant::now() + left().min(POLL));
            tokio::select! {
                () = &mut stop => return Ok(claimed),
                () = sleep_until_claim(&mut watch, wake) => {}
            }
        }
    }

    /// Claims what is due, and says when a claim is next worth making.
    async fn claim_now(
        &self,
        consumer: &Consumer,
        claim: Claim,
    ) -> Result<(Vec<Claimed>, Instant)> {
        let mut has_ticked = false;
        loop {
            let timed = consumer.exchange(self, Exchange { claim, ..Exchange::default() }).await?;
            let has_changed = timed.again_once(&mut has_ticked);
            let (claimed, unfit) = self.hand_out(consumer, timed.reply);
            let again = has_changed || !unfit.is_empty();
            if !unfit.is_empty() {
                // The claimed jobs must reach the caller even if this fails. The unfit ones are
                // then claimed again, once their leases have lapsed.
                let settling = Exchange { settle: unfit, ..Exchange::default() };
                consumer.exchange(self, settling).await.ok();
            }
            if !claimed.is_empty() || claim.max == 0 || !again {
                return Ok((claimed, timed.claim_at));
            }
        }
    }

    /// Sorts a reply's jobs into those for the caller, and verdicts on those that must not start.
    fn hand_out(
        &self,
        consumer: &Consumer,
        reply: Exchanged,
    ) -> (Vec<Claimed>, Vec<(Token, Verdict)>) {
        let now = reply.now_millis();
        let config = consumer.config();
        let lease_until = time::from_millis(now) + config.policy.lease;
        let mut claimed = Vec::new();
        let mut unfit = Vec::new();
        for lease in reply.leases {
            for (slot, record) in (0..).zip(lease.jobs) {
                let token = Token { lease: lease.serial, slot };
                if let Some(ending) = Ending::at_claim(&record, now) {
                    unfit.push((token, ending.verdict(1, &config.policy)));
                    continue;
                }
                let job =
                    self.info(record, Status::Running { worker: consumer.name().into() }, now);
                let idempotency_key = job.idempotency_key.clone();
                let token = spell_token(token, job.attempt);
                claimed.push(Claimed { job, idempotency_key, token, lease_until });
            }
        }
        (claimed, unfit)
    }

    /// Settles or renews claimed jobs by their tokens, and answers for each.
    pub async fn settle<S: AsRef<str>>(
        &self,
        jobs: impl IntoIterator<Item = (S, Settle)>,
    ) -> Result<Vec<Settled>> {
        let parse = |(token, settle): (S, Settle)| Ok((parse_token(token.as_ref())?, settle));
        let jobs = jobs.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
        let consumer = self.consumer();
        if jobs.iter().any(|(_, settle)| matches!(settle, Settle::Retry { .. } | Settle::Renew)) {
            consumer.set_config(self.config().await?);
        }
        let config = consumer.config();
        let mut answers = Vec::new();
        for jobs in jobs.chunks(MAX_JOBS) {
            let mut request = Exchange::default();
            for ((token, attempt), settle) in jobs {
                match ending(settle.clone()) {
                    Some(end) => {
                        request.settle.push((*token, end.verdict(*attempt, &config.policy)))
                    }
                    None => request.renew.push(token.lease),
                }
            }
            let reply = consumer.exchange(self, request).await?.reply;
            let mut renewed = reply.renewed.into_iter();
            for ((token, _), settle) in jobs {
                answers.push(match settle {
                    Settle::Renew => match renewed.next().flatten() {
                        Some(cancelled) if cancelled.contains(&token.slot) => Settled::Cancelled,
                        Some(_) => Settled::Ok,
                        None => Settled::Stale,
                    },
                    _ if reply.stale.contains(token) => Settled::Stale,
                    _ => Settled::Ok,
                });
            }
        }
        Ok(answers)
    }

    /// Makes the jobs of this queue's schedules that are due, and returns the time to the next
    /// tick, or five seconds if that is less. Consumers do this themselves, and
    /// [`Duely::tick_all`](crate::Duely::tick_all) does it for every queue.
    pub async fn tick(&self) -> Result<Option<Duration>> {
        let consumer = self.consumer();
        let mut has_ticked = false;
        loop {
            let timed = consumer.exchange(self, Exchange::default()).await?;
            if !timed.again_once(&mut has_ticked) {
                return Ok(timed.tick_at.map(|at| at.saturating_duration_since(Instant::now())));
            }
        }
    }

    fn consumer(&self) -> Arc<Consumer> {
        self.duely().0.consumers.of(self.name())
    }
}

/// Sleeps until `wake`, or until a signal gives reason to claim sooner.
async fn sleep_until_claim(watch: &mut Watch, mut wake: Instant) {
    loop {
        let signal = tokio::select! {
            () = sleep_until(wake) => return,
            signal = watch.next() => signal,
        };
        if signal.check {
            return;
        }
        if let Some(due_in) = signal.due_in {
            wake = wake.min(Instant::now() + due_in);
        }
    }
}

fn ending(settle: Settle) -> Option<Ending> {
    Some(match settle {
        Settle::Done => Ending::Done,
        Settle::Retry { after, error } => Ending::Failed { after, error },
        Settle::Snooze { after, reason } => Ending::Snoozed(after, reason),
        Settle::HoldKey { after, reason } => Ending::KeyHeld(after, reason),
        Settle::Dead(error) => Ending::GaveUp(error),
        Settle::Release => Ending::Unstarted,
        Settle::Renew => return None,
    })
}

/// The attempt travels in the token, so that any process can work out the backoff.
fn spell_token(token: Token, attempt: u32) -> String {
    format!("{:x}-{:x}-{attempt:x}", token.lease, token.slot)
}

fn parse_token(text: &str) -> Result<(Token, u32)> {
    let numbers = text.splitn(3, '-').map(|part| u64::from_str_radix(part, 16).ok());
    match numbers.collect::<Option<Vec<_>>>().as_deref() {
        Some(&[lease @ ..NUMBER_LIMIT, slot @ ..=0xffff, attempt @ 1..=0xffff_ffff]) => {
            Ok((Token { lease, slot: slot as u16 }, attempt as u32))
        }
        _ => Err(Error::invalid(format!("{text:?} is not a token from a claim"))),
    }
}
