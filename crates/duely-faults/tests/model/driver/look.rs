//! Comparing all that the store shows with the model.

use super::words::{DAY, HEADER, seconds};
use super::{Driver, Names};
use crate::promises::{Job, State};
use crate::step::{Id, Number, Text};
use anyhow::{Context, Result, bail, ensure};
use duely::{Filter, JobInfo, JobState, Priority};
use std::collections::BTreeSet;

/// The causes of death, each as a part of the text that the store records.
const REASONS: [Text; 4] = ["failed", "gave up", "expired", "lapsed"];

/// A record, as both the store and the model can describe it.
#[derive(Debug, PartialEq)]
struct View {
    payload: u64,
    state: Option<JobState>,
    key: Option<String>,
    priority: Priority,
    header: Option<String>,
    sent_at: f64,
    due: f64,
    expires: Option<f64>,
    attempt: u32,
    died_of: Option<Text>,
}

impl Driver<'_> {
    pub(super) async fn look(&mut self) -> Result<()> {
        self.check_settings().await?;
        // Counting also makes the store notice the leases that have lapsed.
        let counts = self.queue.stats().await?;
        self.check_listing().await?;
        use JobState::*;
        for state in [Scheduled, Ready, Running, Dead, Done] {
            let jobs = self.model.jobs.values();
            let right = jobs.filter(|job| job.shown_as(self.model.now) == Some(state)).count();
            ensure!(counts.of(state) == Some(right as u64), "{right} are {state}, not {counts:?}");
        }
        self.model.note_waits();
        Ok(())
    }

    pub(super) async fn check_settings(&self) -> Result<()> {
        let shown = self.queue.settings().await?;
        for (name, right) in self.model.settings.in_force() {
            let setting = shown.iter().find(|it| it.name == name).context(name)?;
            ensure!(setting.value == right, "the store has {setting:?}, and the model {right}");
        }
        let schedules = self.queue.schedules().await?;
        let period = |every: &String| duely_syntax::parse_duration(every).ok();
        let days: Vec<_> = (schedules.iter().filter_map(|it| period(it.every.as_ref()?)))
            .map(|period| period.as_secs() / DAY)
            .collect();
        let right = Vec::from_iter(self.model.settings.period());
        ensure!(days == right, "the schedules' periods are {days:?} days, and not {right:?}");
        Ok(())
    }

    async fn check_listing(&mut self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for info in self.list().await? {
            if !self.addresses.contains_key(&info.address) {
                self.learn_names(&info)?;
            }
            let number = self.number_of(&info)?;
            ensure!(seen.insert(number), "job {number} is listed twice");
            self.check_record(number, &info)?;
        }
        for job in self.model.jobs.values() {
            let is_missing = job.shown_as(self.model.now).is_some() && !seen.contains(&job.number);
            ensure!(!is_missing, "the store has lost job {}: {:?}", job.number, self.view(job));
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<JobInfo>> {
        // Small enough that most listings turn a page.
        let page_size = 3 + self.model.jobs.len() / 2;
        let mut jobs = Vec::new();
        let mut cursor = None;
        loop {
            let page = self.queue.list(&Filter::all(), cursor.as_deref(), page_size).await?;
            jobs.extend(page.jobs);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(jobs);
            }
        }
    }

    /// Finds a record by its address, which names it for life.
    pub(super) fn number_of(&self, info: &JobInfo) -> Result<Number> {
        self.addresses.get(&info.address).copied().context("the store shows an unknown address")
    }

    /// Finds the record that a new address belongs to: one that was just sent, or imported.
    fn learn_names(&mut self, info: &JobInfo) -> Result<()> {
        let shown = view_of(info)?;
        let is_it = |job: &&Job| match self.names.get(&job.number) {
            None => job.content.payload == shown.payload,
            Some(names) => names.address.is_none() && names.idempotency_key == info.idempotency_key,
        };
        let Some(job) = self.model.jobs.values().find(is_it) else {
            bail!("the store has a record, or an idempotency key, that the model lacks: {shown:?}");
        };
        let number = job.number;
        let id = match (job.id, self.names.remove(&number)) {
            (Id::Chosen(id), _) => id.into(),
            (Id::Generated(_), Some(before_move)) => before_move.id,
            (Id::Generated(_), None) => info.id.clone(),
        };
        let is_reused = self.names.values().any(|it| it.idempotency_key == info.idempotency_key);
        ensure!(!is_reused, "job {number} has the idempotency key of another");
        let idempotency_key = info.idempotency_key.clone();
        let address = Some(info.address.clone());
        self.names.insert(number, Names { id, idempotency_key, address });
        self.addresses.insert(info.address.clone(), number);
        Ok(())
    }

    pub(super) fn check_record(&self, number: Number, info: &JobInfo) -> Result<()> {
        let shown = view_of(info)?;
        let Some(job) = self.model.jobs.get(&number) else {
            bail!("job {number} should be gone, and the store has {shown:?}");
        };
        let right = self.view(job);
        ensure!(shown == right, "job {number} differs\n  store: {shown:?}\n  model: {right:?}");
        let names = &self.names[&number];
        let keeps_names = names.id == info.id && names.idempotency_key == info.idempotency_key;
        ensure!(keeps_names, "job {number} had {names:?}, and is now {info:?}");
        Ok(())
    }

    fn view(&self, job: &Job) -> View {
        View {
            payload: job.content.payload,
            state: job.shown_as(self.model.now),
            key: job.key.map(String::from),
            priority: job.content.priority,
            header: job.content.header.map(String::from),
            sent_at: job.sent_at as f64,
            due: job.due as f64,
            expires: job.content.expires.map(|at| at as f64),
            attempt: job.attempts + u32::from(job.is_running()),
            died_of: match job.state {
                State::Dead { reason, .. } => Some(reason),
                _ => None,
            },
        }
    }
}

fn view_of(info: &JobInfo) -> Result<View> {
    let cause = info.last_error().filter(|_| info.state == JobState::Dead).unwrap_or_default();
    Ok(View {
        payload: info.decode()?,
        state: Some(info.state),
        key: info.key.clone(),
        priority: info.priority,
        header: info.headers.get(HEADER).cloned(),
        sent_at: seconds(info.sent_at),
        due: seconds(info.due),
        expires: info.expires_at.map(seconds),
        attempt: info.attempt,
        died_of: REASONS.into_iter().find(|reason| cause.contains(reason)),
    })
}
