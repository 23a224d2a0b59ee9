//! A whole store, made of the engine and a [`Database`].

use super::Engine;
use super::act::needs_to_act;
use super::admit::needs_to_admit;
use super::database::{Call, Database, Lists};
use super::driver::Needs;
use super::exchange::needs_to_exchange;
use crate::model::time::Millis;
use crate::store::{Accepted, Act, ActedAll, Catalog, Cursor, Exchange, Exchanged, Found, JobRef};
use crate::store::{KEEP_REPORTS, LaneSummary, Outgoing, Paces, ScheduleChange, Section, Store};
use crate::store::{Stored, StoredSchedule, Swap, Tally, Tick, Watch, WhichSchedules};
use crate::{Finding, Result};
use async_trait::async_trait;

/// After every name.
const LAST_NAME: &str = "\u{10ffff}";

/// One namespace of a database.
pub(crate) struct SqlStore<B> {
    database: B,
    /// The namespace and a slash, which start each stored name.
    prefix: String,
}

impl<B: Database> SqlStore<B> {
    pub(crate) fn new(database: B, namespace: &str) -> Self {
        Self { database, prefix: format!("{namespace}/") }
    }

    fn stored_name(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    fn bare_name(&self, mut stored: String) -> String {
        stored.split_off(self.prefix.len())
    }

    fn all_names(&self) -> [String; 2] {
        [self.stored_name(""), self.stored_name(LAST_NAME)]
    }

    async fn with<T, W>(&self, queue: &str, call: Call, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: for<'a> FnOnce(&mut Engine<B::Tables<'a>>) -> Result<T> + Send + 'static,
    {
        self.database.with(self.stored_name(queue), call, Needs::default(), work).await
    }

    /// Looks at a queue, once what time has changed is up to date.
    async fn look<T, W>(&self, queue: &str, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: for<'a> FnOnce(&mut Engine<B::Tables<'a>>) -> Result<T> + Send + 'static,
    {
        self.with(queue, Call::Update, |engine| {
            engine.tidy()?;
            work(engine)
        })
        .await
    }
}

#[async_trait]
impl<B: Database> Store for SqlStore<B> {
    async fn send(
        &self,
        queue: &str,
        jobs: Vec<Outgoing>,
        in_order: bool,
    ) -> Result<Vec<Accepted>> {
        let needs = needs_to_admit(&jobs);
        let queue = self.stored_name(queue);
        self.database.with(queue, Call::Create, needs, move |it| it.send(jobs, in_order)).await
    }

    async fn exchange(&self, queue: &str, request: Exchange) -> Result<Exchanged> {
        let needs = needs_to_exchange(&request);
        let queue = self.stored_name(queue);
        self.database.with(queue, Call::Update, needs, |engine| engine.exchange(request)).await
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        self.database.watch(&self.stored_name(queue))
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        self.with(queue, Call::Read, |engine| Ok((engine.document()?, engine.now.millis()))).await
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        self.with(queue, Call::Create, |engine| engine.swap_config(swap)).await
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        self.look(queue, move |engine| engine.tally(horizons)).await
    }

    async fn queues(&self) -> Result<Vec<String>> {
        let names = self.database.queues(self.all_names()).await?;
        Ok(names.into_iter().map(|name| self.bare_name(name)).collect())
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        self.database.bind(self.stored_name(topic), queue.into(), bound).await
    }

    async fn bindings(&self, topic: Option<&str>) -> Result<Vec<(String, String)>> {
        let topics = match topic {
            Some(topic) => [self.stored_name(topic), self.stored_name(topic)],
            None => self.all_names(),
        };
        let bindings = self.database.bindings(topics).await?;
        Ok(bindings.into_iter().map(|(topic, queue)| (self.bare_name(topic), queue)).collect())
    }

    async fn examine(&self) -> Result<Vec<Finding>> {
        self.database.examine().await
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        Some(self)
    }
}

#[async_trait]
impl<B: Database> Catalog for SqlStore<B> {
    async fn find(&self, queue: &str, job: JobRef) -> Result<Found> {
        self.look(queue, move |engine| engine.show(&job)).await
    }

    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        self.look(queue, move |engine| engine.scan(&section, after, limit)).await
    }

    async fn act(&self, queue: &str, act: Act) -> Result<ActedAll> {
        // A freeze alone is not worth a sync: it would not outlive a power cut anyway.
        let call = if act.jobs.is_empty() { Call::Update } else { Call::Change };
        let needs = needs_to_act(&act);
        self.database.with(self.stored_name(queue), call, needs, move |it| it.act(&act)).await
    }

    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<LaneSummary>> {
        let from = from.to_owned();
        self.look(queue, move |engine| engine.list_lanes(&from, limit)).await
    }

    async fn paces(&self, queue: &str, after: &str, limit: usize) -> Result<Paces> {
        let after = after.to_owned();
        self.look(queue, move |engine| engine.list_paces(&after, limit)).await
    }

    async fn restore_paces(&self, queue: &str, paces: Paces) -> Result<()> {
        self.with(queue, Call::Create, |engine| engine.restore_paces(paces)).await
    }

    async fn schedules(
        &self,
        queue: &str,
        which: WhichSchedules,
        limit: usize,
    ) -> Result<(Vec<StoredSchedule>, Millis)> {
        self.with(queue, Call::Read, move |engine| {
            Ok((engine.flush()?.schedules(&which, limit)?, engine.now.millis()))
        })
        .await
    }

    async fn change_schedule(&self, queue: &str, change: ScheduleChange) -> Result<Option<Millis>> {
        let call = match change {
            ScheduleChange::Put(_) => Call::Create,
            ScheduleChange::Remove(_) => Call::Change,
        };
        self.with(queue, call, |engine| engine.change_schedule(change)).await
    }

    async fn tick(&self, queue: &str, ticks: Vec<Tick>) -> Result<Option<Millis>> {
        self.with(queue, Call::Change, |engine| engine.tick(ticks)).await
    }

    async fn newly_scheduled(&self, since: Millis) -> Result<(Vec<String>, Millis)> {
        let (names, now) = self.database.newly_scheduled(self.all_names(), since).await?;
        Ok((names.into_iter().map(|name| self.bare_name(name)).collect(), now))
    }

    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()> {
        let worker = worker.to_owned();
        self.with(queue, Call::Register, move |engine| {
            let stale = engine.now.millis().saturating_sub(KEEP_REPORTS);
            engine.flush()?.put_report(&worker, report, stale)
        })
        .await
    }

    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>> {
        self.with(queue, Call::Read, move |engine| engine.flush()?.reports(limit)).await
    }
}
