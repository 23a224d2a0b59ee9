//! Takes each step on a store and on the model, and compares them.

mod calls;
mod look;
mod words;
mod workers;

use crate::promises::Model;
use crate::step::{Id, Number, Step, Target, Text};
use anyhow::Result;
use duely::testing::Clock;
use duely::{Bytes, Duely, Filter, Queue};
use futures_util::TryStreamExt;
use jiff::tz::TimeZone;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use words::{QUEUE, instant, settings};
use workers::LiveWorker;

pub(crate) struct Driver<'a> {
    pub model: Model,
    /// The stores. The queue begins in the first, and each move takes it to the next.
    urls: Vec<&'a str>,
    clock: Clock,
    duely: Duely,
    queue: Queue<u64>,
    /// What the store calls each record that it has shown, even if that is gone.
    names: BTreeMap<Number, Names>,
    /// The record at each address of the present queue.
    addresses: BTreeMap<String, Number>,
    /// The latest claim by hand of each job.
    claims: BTreeMap<Number, Claim>,
    workers: BTreeMap<Text, LiveWorker>,
}

#[derive(Clone, Debug, PartialEq)]
struct Names {
    id: String,
    idempotency_key: String,
    /// Unknown after a move, until the new queue has been listed.
    address: Option<String>,
}

#[derive(Clone)]
struct Claim {
    token: String,
    /// The model's name for its lease.
    lease: u64,
}

impl<'a> Driver<'a> {
    pub(crate) async fn new(urls: &[&'a str]) -> Result<Self> {
        let clock = Clock::at(instant(0));
        let duely = empty_namespace(&clock, urls[0]).await?;
        Ok(Self {
            model: Model::default(),
            urls: urls.to_vec(),
            clock,
            queue: duely.queue(QUEUE),
            duely,
            names: BTreeMap::new(),
            addresses: BTreeMap::new(),
            claims: BTreeMap::new(),
            workers: BTreeMap::new(),
        })
    }

    /// An error says how the store and the model differ.
    pub(crate) async fn take(&mut self, step: &Step) -> Result<()> {
        // What a store has yet to tidy away could come back under other settings or an earlier time.
        if changes_the_rules(step) {
            self.look().await?;
        }
        self.apply(step).await?;
        let any_lapsed = self.model.catch_up();
        // A lease that has run out is good until the store notices, so the store must notice now.
        if any_lapsed || !matches!(step, Step::WaitUnseen(_)) {
            self.look().await?;
        }
        Ok(())
    }

    async fn apply(&mut self, step: &Step) -> Result<()> {
        match *step {
            Step::Send(ref draft) => self.send(std::slice::from_ref(draft)).await?,
            Step::SendMany(count, ref draft) => self.send(&draft.series(count)).await?,
            Step::Get(target) => self.get(target).await?,
            Step::Cancel(target) => self.cancel(target).await?,
            Step::Reschedule(target, when) => self.reschedule(target, when).await?,
            Step::Retry(target) => self.retry(target).await?,
            Step::Discard(target) => self.discard(target).await?,
            Step::Bulk(action, selection) => self.bulk(action, selection).await?,
            Step::Claim(most) => self.claim(most).await?,
            Step::Settle(number, ending) => self.settle(number, ending).await?,
            Step::Renew(number) => self.renew(number).await?,
            Step::Work(ref shift) => self.work(shift).await?,
            Step::Wait(length) | Step::WaitUnseen(length) => self.wait(length).await?,
            Step::TurnClockBack(length) => {
                self.model.turn_clock_back(length);
                self.clock.set(instant(self.model.now));
            }
            Step::Move { imports } => self.move_elsewhere(imports).await?,
            Step::Declare(ref values) => {
                self.model.settings.declare(values);
                self.queue.declare(settings(values.clone())).await?;
            }
            Step::Set(name, value) => {
                self.model.settings.operator.insert(name, value);
                self.queue.set(settings([(name, value)])).await?;
            }
            Step::Unset(name) => {
                if self.model.settings.operator.remove(name).is_some() {
                    self.queue.unset(&[name]).await?;
                }
            }
            Step::Pause => {
                self.model.settings.operator.insert("paused", "true");
                self.queue.pause().await?;
            }
            Step::Resume => {
                self.model.settings.resume();
                self.queue.resume().await?;
            }
            Step::StartWorker(name, build) => self.start_worker(name, build).await?,
            Step::StopWorker(name) => self.stop_worker(name).await?,
            Step::KillWorker(name) => self.kill_worker(name).await,
        }
        Ok(())
    }

    /// Follows the manual's recipe. An import that is repeated must change nothing.
    async fn move_elsewhere(&mut self, imports: usize) -> Result<()> {
        let lines: Vec<Bytes> = self.queue.export(&Filter::all()).try_collect().await?;
        let export = lines.concat();

        self.model.move_elsewhere();
        self.claims.clear();
        self.addresses.clear();
        self.names.values_mut().for_each(|names| names.address = None);
        self.urls.rotate_left(1);
        self.duely = empty_namespace(&self.clock, self.urls[0]).await?;
        self.queue = self.duely.queue(QUEUE);

        self.queue.declare(settings(self.model.settings.declared.clone())).await?;
        self.queue.set(settings(self.model.settings.operator.clone())).await?;
        for _ in 0..imports {
            self.duely.queue(QUEUE).import(&export[..], &TimeZone::UTC, |_| {}).await?;
        }
        Ok(())
    }

    /// The text that names a target, if the store has ever shown it.
    fn spell(&self, target: Target) -> Option<String> {
        match target {
            Target::Id(Id::Chosen(id)) => Some(id.into()),
            Target::Id(Id::Generated(number)) => Some(self.names.get(&number)?.id.clone()),
            Target::Address(number) => self.names.get(&number)?.address.clone(),
        }
    }
}

fn changes_the_rules(step: &Step) -> bool {
    matches!(step, Step::Declare(_) | Step::Set(..) | Step::Unset(_) | Step::TurnClockBack(_))
}

async fn empty_namespace(clock: &Clock, url: &str) -> Result<Duely> {
    static USED: AtomicU64 = AtomicU64::new(0);
    let namespace = USED.fetch_add(1, Relaxed);
    Ok(clock.connect(format!("{url}?namespace=n{namespace}")).await?)
}
