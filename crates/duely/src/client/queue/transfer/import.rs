//! Sending the jobs of a JSON Lines stream.

use super::row::{self, ParsedRow, Takes};
use crate::store::{End, MAX_BYTES, MAX_JOBS, Outgoing, Paces};
use crate::{Error, ErrorKind, Outcome, Queue, Result};
use bytes::Bytes;
use jiff::tz::TimeZone;
use serde::Serialize;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::sync::mpsc;

/// What an import has done with its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Rows that became new jobs.
    pub created: u64,
    /// Rows whose id was taken, and whose job stays as it was.
    pub kept: u64,
    /// Rows that took the place of a job.
    pub replaced: u64,
}

impl Imported {
    /// All the rows.
    pub fn total(&self) -> u64 {
        self.created + self.kept + self.replaced
    }
}

#[derive(Default)]
struct Batch {
    jobs: VecDeque<(Outgoing, Duration)>,
    /// The line of each job.
    lines: Vec<u64>,
    /// What the limits of the old queue remembered.
    paces: Paces,
    /// The number of its first line.
    first_line: Option<u64>,
    bytes: usize,
}

impl Batch {
    fn add(&mut self, job: Option<Outgoing>, paces: Paces, line: u64, bytes: usize) {
        if job.is_none() && paces == Paces::default() {
            return;
        }
        if let Some(job) = job {
            self.jobs.push_back((job, Duration::ZERO));
            self.lines.push(line);
        }
        self.paces.keys.extend(paces.keys);
        self.paces.starts.extend(paces.starts);
        self.first_line.get_or_insert(line);
        self.bytes += bytes;
    }

    fn has_room(&self) -> bool {
        let most = self.jobs.len().max(self.paces.keys.len()).max(self.paces.starts.len());
        most < MAX_JOBS && self.bytes < MAX_BYTES
    }
}

/// The line at which an import stops, and why.
type Stop = (u64, Error);

impl Queue<Bytes> {
    /// Sends a job for each line of JSON, in order and in constant memory.
    ///
    /// A row has a `payload`, and any of `id`, `unique`, `replace`, `in`, `at`, `key`, `priority`,
    /// `headers`, `expires_in` and `expires_at`. With `"once": true` the queue never takes its id again.
    /// Or it is a line of an [`export`](Self::export) or a serialized [`JobInfo`](crate::JobInfo),
    /// which arrives whole: with its state, times, attempts and errors. A payload that is not a
    /// string is taken as its exact JSON text, and a time with no offset is read in `zone`.
    ///
    /// `progress` hears the totals after each batch. A bad row ends the import: the error names its
    /// line, the rows before it are stored, and [`Error::stored`] counts them.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let duely = duely::Duely::connect("memory://").await?;
    /// let (plans, zone) = (duely.queue("plans"), jiff::tz::TimeZone::UTC);
    /// let rows = r#"{"id": "plan-7", "in": "1h", "payload": {"plan": 7}}"#;
    /// assert_eq!(plans.import(rows.as_bytes(), &zone, |_| {}).await?.created, 1);
    ///
    /// let rows = "{\"payload\": 8}\nnonsense";
    /// assert_eq!(plans.import(rows.as_bytes(), &zone, |_| {}).await.unwrap_err().stored(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn import(
        &self,
        input: impl AsyncBufRead + Unpin,
        zone: &TimeZone,
        progress: impl FnMut(Imported),
    ) -> Result<Imported> {
        self.import_rows(input, zone, Takes::Anything, progress).await
    }

    /// As [`import`](Self::import), for rows from someone who may only send.
    ///
    /// A job's history can backdate it, set Duely's own headers and pass `capacity`. So a row that has
    /// any, or asks for `once`, is refused.
    pub async fn import_new(
        &self,
        input: impl AsyncBufRead + Unpin,
        zone: &TimeZone,
        progress: impl FnMut(Imported),
    ) -> Result<Imported> {
        self.import_rows(input, zone, Takes::NewJobs, progress).await
    }

    async fn import_rows(
        &self,
        input: impl AsyncBufRead + Unpin,
        zone: &TimeZone,
        takes: Takes,
        mut progress: impl FnMut(Imported),
    ) -> Result<Imported> {
        self.store()?;
        let (batches, mut parsed) = mpsc::channel(1);
        let mut imported = Imported::default();
        // A bad row must not cut short the storing of those before it.
        let reading = async move { Ok(self.read_rows(input, zone, takes, batches).await) };
        let storing = async {
            while let Some(batch) = parsed.recv().await {
                self.store_rows(batch, &mut imported).await?;
                progress(imported);
            }
            Ok(())
        };
        let ended = futures_util::future::try_join(storing, reading).await;
        match ended.and_then(|((), read)| read) {
            Ok(()) => Ok(imported),
            Err(stop) => Err(stopped(stop, imported.total())),
        }
    }

    async fn read_rows(
        &self,
        mut input: impl AsyncBufRead + Unpin,
        zone: &TimeZone,
        takes: Takes,
        batches: mpsc::Sender<Batch>,
    ) -> Result<(), Stop> {
        // JSON spends up to six bytes on one, and a row has headers and errors too.
        let longest = 6 * self.duely().max_payload() + (256 << 10);
        let mut batch = Batch::default();
        let mut line = Vec::new();
        let mut number = 1;
        let ended = loop {
            let mut input = (&mut input).take((longest + 1).saturating_sub(line.len()) as u64);
            // A batch leaves when it is full, or as soon as the input makes it wait.
            let read = tokio::select! {
                biased;
                read = input.read_until(b'\n', &mut line), if batch.has_room() => read,
                Ok(place) = batches.reserve(), if batch.first_line.is_some() => {
                    place.send(std::mem::take(&mut batch));
                    continue;
                }
            };
            let parsed = match read {
                Err(error) => Err(Error::invalid(error)),
                Ok(_) if line.is_empty() => break Ok(()),
                Ok(_) if line.len() > longest => Err(Error::new(
                    ErrorKind::TooLarge,
                    format!(
                        "it is over the limit of {longest} bytes; put each job on its own line"
                    ),
                )),
                Ok(_) => row::parse(&line, zone, takes),
            };
            let check = |parsed: ParsedRow| {
                let job = parsed.job.map(|draft| self.check(draft)).transpose()?;
                Ok((job, parsed.paces))
            };
            match parsed.and_then(check) {
                Ok((job, paces)) => batch.add(job, paces, number, line.len()),
                Err(error) => break Err((number, error)),
            }
            line.clear();
            // An import may stay open for hours, and must not keep the memory of its longest line.
            line.shrink_to(64 << 10);
            number += 1;
        };
        if batch.first_line.is_some() {
            batches.send(batch).await.ok();
        }
        ended
    }

    async fn store_rows(&self, batch: Batch, imported: &mut Imported) -> Result<(), Stop> {
        // Before the jobs, or a worker could start one that its key's limits should hold back.
        let restored = self.restore_paces(batch.paces).await;
        restored.map_err(|error| (batch.first_line.unwrap_or(1), error))?;

        let is_job = |(job, _): &(Outgoing, _)| !matches!(job.ended(), Some((End::Spent, _)));
        let are_jobs: Vec<_> = batch.jobs.iter().map(is_job).collect();
        let mut sent = Vec::new();
        let result = self.send_in_order(batch.jobs, &mut sent).await;
        for (sent, _) in sent.iter().zip(are_jobs).filter(|&(_, is_job)| is_job) {
            match sent.outcome {
                Outcome::Created => imported.created += 1,
                Outcome::Kept => imported.kept += 1,
                Outcome::Replaced => imported.replaced += 1,
            }
        }
        result.map_err(|error| (batch.lines.get(sent.len()).copied().unwrap_or(1), error))
    }

    /// A broker has no limits that could remember anything.
    async fn restore_paces(&self, paces: Paces) -> Result<()> {
        match self.store()?.catalog() {
            Some(catalog) if paces != Paces::default() => {
                catalog.restore_paces(self.name(), paces).await
            }
            _ => Ok(()),
        }
    }
}

fn stopped((line, error): Stop, stored: u64) -> Error {
    let before = match stored {
        0 => "nothing before it was stored".into(),
        1 => "the 1 job before it was stored".into(),
        _ => format!("the {stored} jobs before it were stored"),
    };
    let rest = match error.kind() {
        ErrorKind::Uncertain => "some from there on may have been",
        _ => "nothing from there on",
    };
    let message = format!("line {line}: {error} ({before}, and {rest})");
    Error::new(error.kind(), message).after_storing(stored as usize)
}
