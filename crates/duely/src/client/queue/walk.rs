//! Reading sections of a queue from end to end, a page at a time.

use super::Queue;
use crate::Result;
use crate::model::time::Millis;
use crate::store::{Catalog, Cursor, Listed, MAX_JOBS, START, Section};
use bytes::Bytes;
use std::collections::VecDeque;
use tokio::task::JoinHandle;

/// Half a call's worth, as a bulk action both reads and changes each job.
const STEP: usize = MAX_JOBS / 2;

/// Some sections, merged in the order of their cursors.
pub(super) struct Walk(Vec<SectionReader>);

struct SectionReader {
    section: Section,
    /// `None` once the section has ended.
    after: Option<Cursor>,
    jobs: VecDeque<Listed>,
}

impl SectionReader {
    fn must_read(&self) -> bool {
        self.jobs.is_empty() && self.after.is_some()
    }
}

pub(super) struct WalkPage {
    pub jobs: Vec<Listed>,
    /// The store's time.
    pub now: Millis,
}

impl Walk {
    pub(super) fn new(sections: impl IntoIterator<Item = Section>) -> Self {
        Self::after(START, sections)
    }

    pub(super) fn after(cursor: Cursor, sections: impl IntoIterator<Item = Section>) -> Self {
        let reader =
            |section| SectionReader { section, after: Some(cursor), jobs: VecDeque::new() };
        Self(sections.into_iter().map(reader).collect())
    }

    /// Reads the next page in a task of its own, which hands the walk back with it.
    pub(super) fn read_ahead(
        mut self,
        queue: Queue<Bytes>,
    ) -> JoinHandle<Result<Option<(WalkPage, Self)>>> {
        tokio::spawn(async move {
            let page = self.next(queue.catalog("listing")?, queue.name()).await?;
            Ok(page.map(|page| (page, self)))
        })
    }

    pub(super) async fn next(
        &mut self,
        catalog: &dyn Catalog,
        queue: &str,
    ) -> Result<Option<WalkPage>> {
        let mut now = None;
        for reader in self.0.iter_mut().filter(|reader| reader.jobs.is_empty()) {
            let Some(after) = reader.after else { continue };
            let found = catalog.scan(queue, reader.section.clone(), after, STEP).await?;
            reader.after = found.jobs.last().filter(|_| found.more).map(|job| job.cursor);
            reader.jobs = found.jobs.into();
            now = Some(found.now);
        }
        let Some(now) = now else { return Ok(None) };

        // A section that has run dry may go on with a job that comes before all that are in hand.
        let mut jobs = Vec::new();
        while !self.0.iter().any(SectionReader::must_read) {
            let readers = self.0.iter_mut().filter(|reader| !reader.jobs.is_empty());
            let Some(first) = readers.min_by_key(|reader| reader.jobs[0].cursor) else { break };
            jobs.extend(first.jobs.pop_front());
        }
        Ok(Some(WalkPage { jobs, now }))
    }
}
