//! Pages of dead jobs.

use super::dead::{DeadReader, to_the_end};
use super::link::Link;
use super::message::Message;
use super::time::now;
use crate::Result;
use crate::store::{Cursor, End, Found, Listed, MAX_BYTES, Record, Status};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// How much of a queue a listing remembers for its later pages, and for how long.
const SNAPSHOT_BYTES: usize = 32 << 20;
const SNAPSHOT_LIFE: Duration = Duration::from_secs(30);

/// Spares each later page of a listing a pass over the queue.
#[derive(Default)]
pub(super) struct Listings(Mutex<Weak<Snapshot>>);

impl Listings {
    pub(super) async fn scan(
        &self,
        link: &Arc<Link>,
        queue: &str,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        let latest = self.0.lock().upgrade();
        if let Some(snapshot) = latest.filter(|it| it.continues(queue, after)) {
            return Ok(snapshot.page(after, limit));
        }
        let snapshot = to_the_end(Snapshot::take(link.clone(), queue.into(), after)).await?;
        let page = snapshot.page(after, limit);
        if page.more {
            self.remember(Arc::new(snapshot));
        }
        Ok(page)
    }

    fn remember(&self, snapshot: Arc<Snapshot>) {
        *self.0.lock() = Arc::downgrade(&snapshot);
        tokio::spawn(async move {
            tokio::time::sleep(SNAPSHOT_LIFE).await;
            drop(snapshot);
        });
    }
}

/// The dead jobs that follow a cursor, as one pass found them.
struct Snapshot {
    queue: Arc<str>,
    after: Cursor,
    jobs: BTreeMap<Cursor, Record>,
    bytes: usize,
    /// The first that there was no room for.
    cut: Option<Cursor>,
}

impl Snapshot {
    async fn take(link: Arc<Link>, queue: Arc<str>, after: Cursor) -> Result<Self> {
        let mut reader = DeadReader::begin(&link, queue.clone()).await?;
        reader.check_publishing().await?;
        let mut snapshot = Self { queue, after, jobs: BTreeMap::new(), bytes: 0, cut: None };
        while let Some(jobs) = reader.next().await? {
            for job in &jobs {
                snapshot.add(&job.message);
            }
            reader.forward(jobs).await?;
        }
        reader.end().await?;
        Ok(snapshot)
    }

    fn add(&mut self, Message { record, died, .. }: &Message) {
        let cursor = (died.unwrap_or(record.sent_at), record.serial);
        if cursor <= self.after || self.cut.is_some_and(|cut| cursor >= cut) {
            return;
        }
        self.bytes += size(record);
        self.jobs.insert(cursor, record.clone());
        while self.bytes > SNAPSHOT_BYTES
            && self.jobs.len() > 1
            && let Some((last, record)) = self.jobs.pop_last()
        {
            self.bytes -= size(&record);
            self.cut = Some(last);
        }
    }

    /// Whether this asks for a later page of it. A first page is always read afresh.
    fn continues(&self, queue: &str, after: Cursor) -> bool {
        let has_more = self.jobs.last_key_value().is_some_and(|(last, _)| *last > after);
        *self.queue == *queue && self.after < after && has_more
    }

    fn page(&self, after: Cursor, limit: usize) -> Found {
        let mut jobs = Vec::new();
        let mut bytes = 0;
        let mut more = self.cut.is_some();
        for (&cursor, record) in self.jobs.range((Bound::Excluded(after), Bound::Unbounded)) {
            if jobs.len() >= limit || bytes >= MAX_BYTES {
                more = true;
                break;
            }
            bytes += record.payload.len();
            let status = Status::Ended(End::Dead, cursor.0);
            jobs.push(Listed { record: record.clone(), status, cursor });
        }
        Found { now: now(), jobs, more }
    }
}

fn size(record: &Record) -> usize {
    size_of::<Record>() + record.payload.len() + record.headers.len() + record.errors.len()
}
