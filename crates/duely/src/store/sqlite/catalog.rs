//! Finding, listing and changing single jobs and schedules on SQLite.

use super::Call;
use super::Sqlite;
use super::sql::sql;
use super::writer::Access;
use crate::Result;
use crate::model::time::Millis;
use crate::store::engine::{Needs, needs_to_act};
use crate::store::{Act, ActedAll, Catalog, Cursor, Found, JobRef, KEEP_REPORTS, LaneSummary};
use crate::store::{Paces, ScheduleChange, Section, StoredSchedule, Tick, WhichSchedules};
use async_trait::async_trait;

#[async_trait]
impl Catalog for Sqlite {
    async fn find(&self, queue: &str, job: JobRef) -> Result<Found> {
        self.look(queue, move |engine| {
            let job = engine.find(&job)?;
            let tables = engine.flush()?;
            let job = job.map(|job| tables.listed(job)).transpose()?;
            Ok(Found { now: tables.now.millis(), jobs: Vec::from_iter(job), more: false })
        })
        .await
    }

    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        self.look(queue, move |engine| engine.flush()?.scan(&section, after, limit)).await
    }

    async fn act(&self, queue: &str, act: Act) -> Result<ActedAll> {
        // A freeze alone is not worth a sync: it would not outlive a power cut anyway.
        let call = if act.jobs.is_empty() { Call::Update } else { Call::Change };
        self.with(queue, call, needs_to_act(&act), move |engine| engine.act(&act)).await
    }

    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<LaneSummary>> {
        let from = from.to_owned();
        self.look(queue, move |engine| {
            let rules = engine.queue.rules.clone();
            engine.flush()?.list_lanes(&from, limit, &rules)
        })
        .await
    }

    async fn paces(&self, queue: &str, after: &str, limit: usize) -> Result<Paces> {
        let after = after.to_owned();
        self.look(queue, move |engine| engine.flush()?.list_paces(&after, limit)).await
    }

    async fn restore_paces(&self, queue: &str, paces: Paces) -> Result<()> {
        self.with(queue, Call::Create, Needs::default(), |engine| engine.restore_paces(paces)).await
    }

    async fn schedules(
        &self,
        queue: &str,
        which: WhichSchedules,
        limit: usize,
    ) -> Result<(Vec<StoredSchedule>, Millis)> {
        self.with(queue, Call::Read, Needs::default(), move |engine| {
            let tables = engine.flush()?;
            Ok((tables.list_schedules(&which, limit)?, tables.now.millis()))
        })
        .await
    }

    async fn change_schedule(&self, queue: &str, change: ScheduleChange) -> Result<Option<Millis>> {
        let call = match change {
            ScheduleChange::Put(_) => Call::Create,
            ScheduleChange::Remove(_) => Call::Change,
        };
        self.with(queue, call, Needs::default(), |engine| engine.change_schedule(change)).await
    }

    async fn tick(&self, queue: &str, ticks: Vec<Tick>) -> Result<Option<Millis>> {
        self.with(queue, Call::Change, Needs::default(), |engine| engine.tick(ticks)).await
    }

    async fn newly_scheduled(&self, since: Millis) -> Result<(Vec<String>, Millis)> {
        let [from, to] = self.names_between("", super::LAST_NAME);
        let prefix = self.prefix.len();
        self.run(Access::Read, move |txn| {
            let select = "SELECT substr(name, ? + 1) FROM queues INDEXED BY by_scheduled_at
                          WHERE scheduled_at >= ? AND name BETWEEN ? AND ?";
            let names = txn.all(select, sql![prefix, since; from, to], |row| row.get(0))?;
            Ok((names, txn.now / 1000))
        })
        .await
    }

    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()> {
        let worker = worker.to_owned();
        self.with(queue, Call::Register, Needs::default(), move |engine| {
            let tables = engine.flush()?;
            let now = tables.now.millis();
            let insert = "REPLACE INTO reports (queue, at, worker, report) VALUES (?, ?, ?, ?)";
            tables.txn.execute(insert, sql![tables.id, now; worker, report])?;
            let delete = "DELETE FROM reports WHERE queue = ? AND at <= ?";
            tables.txn.execute(delete, sql![tables.id, now.saturating_sub(KEEP_REPORTS)])?;
            Ok(())
        })
        .await
    }

    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>> {
        self.with(queue, Call::Read, Needs::default(), move |engine| {
            let tables = engine.flush()?;
            let select = "SELECT report FROM reports WHERE queue = ? ORDER BY at DESC LIMIT +?";
            tables.txn.all(select, sql![tables.id, limit], |row| row.get(0))
        })
        .await
    }
}
