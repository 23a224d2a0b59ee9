//! Sending the jobs of a JSON Lines stream.

use super::batch::Batch;
use super::row::{self, ParsedRow, Takes};
use crate::client::connection::Share;
use crate::store::{End, Outgoing, Paces};
use crate::{Error, ErrorKind, Outcome, Queue, Result};
use bytes::Bytes;
use jiff::tz::TimeZone;
use serde::Serialize;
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
    /// All the imports of a connection together hold at most 16 MiB of rows that wait for the
    /// store, beside the line that each is reading.
    ///
    /// `progress` hears the totals after each batch. A bad row ends the import: the error names its
    /// line, the rows before it are stored, and [`Error::stored`] counts them.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let duely = duely::Duely::connect("memory://").await?;
    /// let plans = duely.queue("plans");
    /// let zone = jiff::tz::TimeZone::UTC;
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

    async fn read_rows<'a>(
        &'a self,
        mut input: impl AsyncBufRead + Unpin,
        zone: &TimeZone,
        takes: Takes,
        batches: mpsc::Sender<Batch<'a>>,
    ) -> Result<(), Stop> {
        let longest = self.duely().max_import_line();
        let mut batch = Batch::default();
        let mut line = Vec::new();
        let mut number = 1;
        let ended = loop {
            let mut input = (&mut input).take((longest + 1).saturating_sub(line.len()) as u64);
            // A batch leaves when it is full, or as soon as the input makes it wait. So an import
            // whose input trickles in keeps none of the budget from the others.
            let read = tokio::select! {
                biased;
                read = input.read_until(b'\n', &mut line), if batch.has_room() => read,
                Ok(place) = batches.reserve(), if batch.first_line.is_some() => {
                    place.send(std::mem::take(&mut batch));
                    continue;
                }
            };
            match read {
                Err(error) => break Err((number, Error::invalid(error))),
                Ok(_) if line.is_empty() => break Ok(()),
                Ok(_) if line.len() > longest => break Err((number, too_long(longest))),
                Ok(_) => {}
            }
            let (job, paces) = match self.checked_row(&line, zone, takes) {
                Ok(row) => row,
                Err(error) => break Err((number, error)),
            };
            let length = line.len();
            // Before any wait: a line can be many times its row, and an import may stay open for hours.
            line.clear();
            line.shrink_to(64 << 10);
            let share = self.share_for(length, &mut batch, &batches).await;
            batch.add(job, paces, number, length, share);
            number += 1;
        };
        batch.hand_on(&batches).await;
        ended
    }

    /// Takes from the connection's budget what the row of a line this long needs until it is stored.
    async fn share_for<'a>(
        &'a self,
        length: usize,
        batch: &mut Batch<'a>,
        batches: &mpsc::Sender<Batch<'a>>,
    ) -> Share<'a> {
        let budget = &self.duely().0.import_budget;
        // Beyond twice the largest payload, a line is mostly escapes or white space.
        let bytes = length.min(2 * self.duely().max_payload()) + size_of::<Outgoing>();
        if let Some(share) = budget.try_take(bytes) {
            return share;
        }
        batch.hand_on(batches).await;
        budget.take(bytes).await
    }

    fn checked_row(
        &self,
        line: &[u8],
        zone: &TimeZone,
        takes: Takes,
    ) -> Result<(Option<Outgoing>, Paces)> {
        let ParsedRow { job, paces } = row::parse(line, zone, takes)?;
        let job = job.map(|draft| self.check(draft)).transpose()?;
        Ok((job, paces))
    }

    async fn store_rows(&self, batch: Batch<'_>, imported: &mut Imported) -> Result<(), Stop> {
        // The paces go first, or a worker could start a job that its key's limits should hold back.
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

fn too_long(limit: usize) -> Error {
    let message = format!("it is over the limit of {limit} bytes; put each job on its own line");
    Error::new(ErrorKind::TooLarge, message)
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
