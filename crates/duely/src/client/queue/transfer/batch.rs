//! The rows that an import stores in one step.

use crate::client::connection::Share;
use crate::store::{MAX_BYTES, MAX_JOBS, Outgoing, Paces};
use std::collections::VecDeque;
use std::time::Duration;
use tokio::sync::mpsc;

#[derive(Default)]
pub(super) struct Batch<'a> {
    pub jobs: VecDeque<(Outgoing, Duration)>,
    /// The line of each job.
    pub lines: Vec<u64>,
    /// What the limits of the old queue remembered.
    pub paces: Paces,
    /// The number of its first line.
    pub first_line: Option<u64>,
    bytes: usize,
    /// What its rows have taken from the connection's budget.
    share: Option<Share<'a>>,
}

impl<'a> Batch<'a> {
    pub(super) fn add(
        &mut self,
        job: Option<Outgoing>,
        paces: Paces,
        line: u64,
        bytes: usize,
        share: Share<'a>,
    ) {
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
        match &mut self.share {
            Some(held) => held.merge(share),
            None => self.share = Some(share),
        }
    }

    /// Sends its rows on to be stored, if it has any, and leaves it empty.
    pub(super) async fn hand_on(&mut self, batches: &mpsc::Sender<Self>) {
        if self.first_line.is_some() {
            batches.send(std::mem::take(self)).await.ok();
        }
    }

    pub(super) fn has_room(&self) -> bool {
        let most = self.jobs.len().max(self.paces.keys.len()).max(self.paces.starts.len());
        most < MAX_JOBS && self.bytes < MAX_BYTES
    }
}
