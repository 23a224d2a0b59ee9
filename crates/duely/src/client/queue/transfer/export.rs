//! Writing out a queue, so that one that imports it behaves as this one would have.

use super::history::{PaceRow, StartRow, standing_word, usual_standing};
use super::serials::Serials;
use crate::client::queue::walk::Walk;
use crate::client::queue::{Filter, Queue};
use crate::model::id::Handle;
use crate::model::time::Millis;
use crate::store::{Act, Action};
use crate::store::{Catalog, End, Listed, MAX_JOBS, Paces, START, Section, Standing, Status};
use crate::{Error, ErrorKind, JobState, Result};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use tokio::sync::mpsc;
use tokio::task::JoinError;

/// The size at which the lines so far are handed on.
const CHUNK: usize = 64 << 10;

impl<T> Queue<T> {
    /// The jobs that match, as lines of JSON for [`import`](Self::import). It changes nothing.
    ///
    /// The new queue behaves as this one would if its workers died now. Keys keep their order and
    /// their holds, limits remember what they have counted, and ids stay taken for `dedupe_for`.
    /// Secret headers are in the clear. RabbitMQ exports only the state `dead`.
    ///
    /// ```
    /// # use {duely::Filter, futures_util::TryStreamExt, jiff::tz::TimeZone};
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let duely = duely::Duely::connect("memory://").await?;
    /// let old = duely.queue::<String>("old");
    /// let new = duely.queue("new");
    /// old.send("welcome").await?;
    /// let lines: Vec<_> = old.export(&Filter::all()).try_collect().await?;
    /// assert_eq!(new.import(&lines.concat()[..], &TimeZone::UTC, |_| {}).await?.created, 1);
    /// # Ok(()) }
    /// ```
    pub fn export(
        &self,
        filter: &Filter,
    ) -> impl Stream<Item = Result<Bytes>> + Send + Unpin + use<T> {
        let (chunks, mut written) = mpsc::channel(1);
        let mut export = Export {
            queue: self.untyped(),
            filter: filter.clone(),
            chunks,
            lines: Vec::new(),
            paces: BTreeMap::new(),
            starts: Vec::new(),
            replaced: HashSet::new(),
            written: Serials::default(),
            first_serial: 0,
            older_written: 0,
        };
        let writing = async move {
            if let Err(error) = export.write_all().await {
                export.chunks.send(Err(error)).await.ok();
            }
        };
        // The stream drives the writing, so dropping it ends the export.
        let writing = stream::once(writing).filter_map(|()| std::future::ready(None));
        Box::pin(stream::select(
            writing,
            stream::poll_fn(move |context| written.poll_recv(context)),
        ))
    }
}

struct Export {
    queue: Queue<Bytes>,
    filter: Filter,
    chunks: mpsc::Sender<Result<Bytes>>,
    lines: Vec<u8>,
    /// What the limits remember and no line has said yet: of each key, and of the queue.
    paces: BTreeMap<String, PaceRow>,
    starts: Vec<StartRow>,
    /// The running jobs that have a successor.
    replaced: HashSet<Handle>,
    /// The unfinished jobs that have a line.
    written: Serials,
    /// The queue's last serial when the export began, and how many of those jobs are no later.
    first_serial: u64,
    older_written: u64,
}

#[derive(Serialize)]
struct ExportedRow<J> {
    #[serde(flatten)]
    job: J,
    #[serde(skip_serializing_if = "Option::is_none")]
    standing: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lapses: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_pace: Option<PaceRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rate_starts: Vec<StartRow>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    superseded: bool,
}

impl<J> ExportedRow<J> {
    fn of(job: J) -> Self {
        Self {
            job,
            standing: None,
            lapses: None,
            key_pace: None,
            rate_starts: Vec::new(),
            superseded: false,
        }
    }
}

impl Export {
    async fn write_all(&mut self) -> Result<()> {
        let queue = self.queue.clone();
        queue.broker_for(&self.filter)?;
        match queue.store()?.catalog() {
            Some(catalog) => {
                if matches!(self.filter.state, Some(JobState::Dead | JobState::Done)) {
                    self.write_ended().await?;
                } else {
                    self.first_serial = self.last_serial(catalog).await?;
                    self.write_unfinished(catalog).await?;
                    self.write_missed(catalog).await?;
                    // After the unfinished jobs, whose ids they would otherwise keep taken.
                    self.write_ended().await?;
                    // A dead job may have been retried before that walk reached it.
                    self.write_missed(catalog).await?;
                }
            }
            None => self.write_listing().await?,
        }
        self.hand_on(1).await;
        Ok(())
    }

    async fn write_listing(&mut self) -> Result<()> {
        let mut cursor = None;
        loop {
            let page = self.queue.list(&self.filter, cursor.as_deref(), MAX_JOBS).await?;
            for job in &page.jobs {
                self.push(&job.with_secrets())?;
            }
            self.hand_on(CHUNK).await;
            let Some(next) = page.next else { return Ok(()) };
            cursor = Some(next);
        }
    }

    async fn write_unfinished(&mut self, catalog: &dyn Catalog) -> Result<()> {
        let queue = self.queue.clone();
        self.read_paces(catalog).await?;
        let has_keys = !catalog.lanes(queue.name(), "", 1).await?.is_empty();
        let mut successors = Walk::new([Section::Successors]);
        while let Some(page) = successors.next(catalog, queue.name()).await? {
            self.replaced.extend(page.jobs.into_iter().map(|job| job.record.handle));
        }

        // A lane's front goes first, or a worker on the new queue could start what lies behind it.
        self.write_fronts(catalog, vec![Section::Running]).await?;
        if has_keys {
            self.write_fronts(catalog, self.filter.waiting_sections()).await?;
        }
        self.write_walk(Walk::new(self.filter.waiting_sections())).await?;

        if self.filter.state.is_none() {
            self.write_paces_left().await?;
        }
        Ok(())
    }

    /// Every send, move and claim draws a serial, so a queue is at rest while this stays the same.
    async fn last_serial(&self, catalog: &dyn Catalog) -> Result<u64> {
        let nothing = Act::on(Action::Cancel, Vec::new());
        Ok(catalog.act(self.queue.name(), nothing).await?.last_serial)
    }

    /// In a queue that is in use, a claim, a retry or a move can carry a job from ahead of a walk to
    /// behind it. So this looks again, until it finds no more that are older than the export.
    async fn write_missed(&mut self, catalog: &dyn Catalog) -> Result<()> {
        if self.last_serial(catalog).await? == self.first_serial {
            return Ok(());
        }
        loop {
            let before = self.older_written;
            self.write_fronts(catalog, vec![Section::Running]).await?;
            self.write_walk(Walk::new(self.filter.waiting_sections())).await?;
            self.write_fronts(catalog, vec![Section::Running]).await?;
            if self.older_written == before {
                return Ok(());
            }
        }
    }

    async fn read_paces(&mut self, catalog: &dyn Catalog) -> Result<()> {
        let mut after = String::new();
        loop {
            let Paces { keys, starts } = catalog.paces(self.queue.name(), &after, MAX_JOBS).await?;
            self.starts.extend(starts.into_iter().map(StartRow::new));
            let Some(last) = keys.last() else { return Ok(()) };
            after = last.key.clone();
            for pace in keys {
                let is_wanted = self.filter.key.as_ref().is_none_or(|key| *key == pace.key);
                if is_wanted && (pace.hold > 0 || !pace.ends.is_empty()) {
                    self.paces.insert(pace.key.clone(), PaceRow::new(pace));
                }
            }
        }
    }

    /// Writes the jobs of these sections that run, or that due order would misplace in their lane.
    async fn write_fronts(&mut self, catalog: &dyn Catalog, sections: Vec<Section>) -> Result<()> {
        let queue = self.queue.clone();
        let mut walk = Walk::new(sections);
        while let Some(page) = walk.next(catalog, queue.name()).await? {
            for job in page.jobs {
                if self.written.contains(job.record.serial) || !self.filter.matches(&job, page.now)
                {
                    continue;
                }
                if !keeps_front(&job) {
                    // A lane's head is filed under the time when it became the head, which may be
                    // later than the due times of the jobs behind it.
                    if job.cursor.0 != job.record.due {
                        self.write_job(job, page.now).await?;
                    }
                    continue;
                }
                if let Some(key) = &job.record.key {
                    for front in lane_front(catalog, queue.name(), key).await? {
                        self.write_job(front, page.now).await?;
                    }
                }
                self.write_job(job, page.now).await?;
            }
        }
        Ok(())
    }

    /// In the order that they ended, since that says which job of an id had the last word.
    async fn write_ended(&mut self) -> Result<()> {
        let ends: &[End] = match self.filter.state {
            None => &[End::Dead, End::Done, End::Spent],
            Some(JobState::Dead) => &[End::Dead],
            Some(JobState::Done) => &[End::Done],
            Some(_) => &[],
        };
        let sections = ends.iter().map(|&end| Section::Ended(end, self.filter.key.clone()));
        self.write_walk(Walk::new(sections)).await
    }

    /// The store reads the next page while this one is written.
    async fn write_walk(&mut self, walk: Walk) -> Result<()> {
        let mut reading = walk.read_ahead(self.queue.clone());
        while let Some((page, walk)) = reading.await.map_err(stopped)?? {
            reading = walk.read_ahead(self.queue.clone());
            // The new task may be waiting for this very thread.
            tokio::task::yield_now().await;
            for job in page.jobs {
                self.write_job(job, page.now).await?;
            }
        }
        Ok(())
    }

    async fn write_job(&mut self, job: Listed, now: Millis) -> Result<()> {
        let Listed { record, status, .. } = &job;
        let is_running = matches!(status, Status::Running { .. });
        // A running job that was cancelled or replaced would not run again, so it is left out.
        let is_over = is_running && (record.cancelled || self.replaced.contains(&record.handle));
        if is_over || !self.filter.matches(&job, now) {
            return Ok(());
        }
        // A job that was written as running may have ended since, and then its end counts too.
        let is_unfinished = !matches!(status, Status::Ended(..));
        if is_unfinished {
            if self.written.contains(record.serial) {
                return Ok(());
            }
            self.written.insert(record.serial);
            self.older_written += u64::from(record.serial <= self.first_serial);
        }
        let is_remembered = matches!(status, Status::Ended(End::Spent, _));
        let superseded = !is_unfinished && record.cancelled;
        let is_unusual = record.standing != usual_standing(record.key.is_some(), record.attempts);
        let standing =
            (*status == Status::Waiting && is_unusual).then(|| standing_word(record.standing));
        let lapses = Some(record.lapses).filter(|&lapses| is_unfinished && lapses > 0);
        // The first unfinished job of a key carries the key's pace.
        let key_pace = match &record.key {
            Some(key) if is_unfinished => self.paces.remove(key),
            _ => None,
        };
        let rate_starts = if is_unfinished { self.take_starts() } else { Vec::new() };

        let info = self.queue.info(job.record, job.status, now);
        let job = info.exported(is_remembered);
        self.push(&ExportedRow { job, standing, lapses, key_pace, rate_starts, superseded })?;
        self.hand_on(CHUNK).await;
        Ok(())
    }

    /// A line takes only so many, to stay within what an import reads.
    fn take_starts(&mut self) -> Vec<StartRow> {
        if self.starts.len() > MAX_JOBS {
            let starts = std::mem::take(&mut self.starts);
            for some in starts.chunks(MAX_JOBS) {
                self.push(&ExportedRow { rate_starts: some.into(), ..ExportedRow::of(()) }).ok();
            }
        }
        std::mem::take(&mut self.starts)
    }

    /// What no job has carried gets lines of its own.
    async fn write_paces_left(&mut self) -> Result<()> {
        let rate_starts = self.take_starts();
        if !rate_starts.is_empty() {
            self.push(&ExportedRow { rate_starts, ..ExportedRow::of(()) })?;
        }
        for (key, pace) in std::mem::take(&mut self.paces) {
            self.push(&ExportedRow {
                key_pace: Some(pace),
                ..ExportedRow::of(BTreeMap::from([("key", key)]))
            })?;
            self.hand_on(CHUNK).await;
        }
        Ok(())
    }

    fn push(&mut self, line: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.lines, line).map_err(Error::invalid)?;
        self.lines.push(b'\n');
        Ok(())
    }

    /// Gives the reader the lines so far, if they are at least this many bytes.
    async fn hand_on(&mut self, at_least: usize) {
        if self.lines.len() >= at_least {
            self.chunks.send(Ok(std::mem::take(&mut self.lines).into())).await.ok();
        }
    }
}

fn stopped(reader: JoinError) -> Error {
    Error::caused_by(ErrorKind::Store, reader).context("the export was cut short")
}

/// Whether it would be in front of its lane, whatever its due time, once its worker had died.
fn keeps_front(job: &Listed) -> bool {
    job.status != Status::Waiting || job.record.standing != Standing::ByDue
}

/// The jobs of a key that keep the front, in the order that they would run.
async fn lane_front(catalog: &dyn Catalog, queue: &str, key: &str) -> Result<Vec<Listed>> {
    let mut front: Vec<Listed> = Vec::new();
    loop {
        let after = front.last().map_or(START, |job| job.cursor);
        // Nearly always there is one. Only a `by_key` batch has more.
        let limit = (2 + 4 * front.len()).min(MAX_JOBS);
        let found = catalog.scan(queue, Section::Lane(key.into()), after, limit).await?;
        let may_go_on = found.more && found.jobs.iter().all(keeps_front);
        front.extend(found.jobs.into_iter().take_while(keeps_front));
        if !may_go_on {
            front.sort_by_key(|job| job.record.rank);
            return Ok(front);
        }
    }
}
