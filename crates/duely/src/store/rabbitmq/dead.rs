//! Dead jobs. A broker shows a message only by lending it, so each call reads through the whole
//! queue and then gives back what it did not take.

use super::layout::Destination;
use super::link::{Link, RESOURCE_LOCKED, SUCCESS, TIMEOUT, ask, code, unavailable};
use super::message::Message;
use super::now;
use super::publish::Patience;
use super::read_channel::{Delivered, ReadChannel};
use crate::store::{Action, Cursor, End, Found, Listed, MAX_BYTES, Record, Status};
use crate::{Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt};
use lapin::Connection;
use lapin::options::QueueDeclareOptions;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How many messages are borrowed at a time.
const CHUNK: u64 = 200;
/// How much of a queue a listing remembers for its later pages, and for how long.
const SNAPSHOT_BYTES: usize = 32 << 20;
const SNAPSHOT_LIFE: Duration = Duration::from_secs(30);

/// One pass over a queue's dead jobs. Dropping it gives them all back.
struct Pass {
    queue: Arc<str>,
    destination: Destination,
    connection: Connection,
    channel: Arc<ReadChannel>,
    unread: u64,
    /// How many the queue should have once this ends.
    staying: u64,
}

impl Pass {
    async fn begin(link: &Arc<Link>, queue: &str) -> Result<Self> {
        let (queue, connection) = (Arc::<str>::from(queue), ask(link.connect()).await?);
        let destination = Destination::Dead(queue.clone());
        // Two passes at once would each see a part. An exclusive queue is a lock that ends with
        // its connection.
        let lock = format!("{}/lock", destination.name(&link.namespace));
        let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
        let channel = ask(async {
            loop {
                let channel = connection.create_channel().await?;
                match channel
                    .queue_declare(lock.as_str().into(), exclusive, Default::default())
                    .await
                {
                    Err(error) if code(&error) == Some(RESOURCE_LOCKED) => {}
                    other => return other.map(|_| channel),
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        let channel = ReadChannel::on(
            link,
            channel.await.map_err(|it| it.context("waiting for the dead jobs"))?,
        );
        let count = link.count(&destination).await?;
        Ok(Self { queue, destination, connection, channel, unread: count, staying: count })
    }

    async fn next(&mut self) -> Result<Option<Vec<Delivered>>> {
        let count = self.unread.min(CHUNK);
        if count == 0 {
            return Ok(None);
        }
        let mut consumer = self.channel.subscribe(&self.destination, count as u16).await?;
        let deliveries: Vec<_> = ask(consumer.by_ref().take(count as usize).try_collect()).await?;
        self.channel.cancel(consumer.tag()).await?;
        self.unread -= count;
        let read = |delivery: lapin::message::Delivery| Delivered {
            tag: delivery.delivery_tag,
            message: Message::read(delivery, self.queue.clone(), 0),
            credit: None,
        };
        Ok(Some(deliveries.into_iter().map(read).collect()))
    }

    /// Waits until the broker has the rest back, so that the next count is right.
    async fn end(self) -> Result<()> {
        self.channel.close().await;
        let began = Instant::now();
        while self.channel.link.count(&self.destination).await? < self.staying
            && began.elapsed() < TIMEOUT
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.connection.close(SUCCESS, "OK".into()).await.map_err(unavailable)
    }
}

pub(super) async fn act(
    link: &Arc<Link>,
    queue: &str,
    action: Action,
    id: Option<&str>,
) -> Result<u64> {
    let (mut pass, mut count) = (Pass::begin(link, queue).await?, 0);
    while let Some(mut jobs) = pass.next().await? {
        if let Some(id) = id {
            jobs = jobs.into_iter().filter(|job| job.message.id() == id).take(1).collect();
        }
        let mut answers = vec![Ok(()); jobs.len()];
        if let Action::Revive = action {
            let revive = |Delivered { message, .. }: &mut Delivered| {
                message.revive();
                message.parcel(Destination::Ready(message.queue.clone()), true)
            };
            let parcels: Vec<_> = jobs.iter_mut().map(revive).collect();
            answers = link.publish(&parcels, Patience::Limited).await?;
        }
        let taken = jobs.iter().zip(&answers).filter(|(_, answer)| answer.is_ok());
        let uncertain = |error| Error::new(ErrorKind::Uncertain, error);
        pass.channel.ack(taken.map(|(job, _)| job.tag).collect()).await.map_err(uncertain)?;
        answers.into_iter().collect::<Result<()>>()?;
        count += jobs.len() as u64;
        if id.is_some() && count > 0 {
            break;
        }
    }
    pass.staying -= count;
    pass.end().await.map(|()| count)
}

/// The dead jobs that follow a cursor, as one pass found them.
struct Snapshot {
    queue: String,
    after: Cursor,
    jobs: BTreeMap<Cursor, Record>,
    /// The first that there was no room for.
    cut: Option<Cursor>,
}

/// Spares each later page of a listing a pass of its own.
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
        let covers = |it: &Arc<Snapshot>| {
            let has_more = it.jobs.last_key_value().is_some_and(|(last, _)| *last > after);
            it.queue == queue && it.after < after && has_more
        };
        let known = self.0.lock().upgrade().filter(covers);
        let snapshot = match known {
            Some(snapshot) => snapshot,
            None => Arc::new(Snapshot::take(link, queue, after).await?),
        };
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        let mut rest = snapshot.jobs.range((Bound::Excluded(after), Bound::Unbounded)).peekable();
        while let Some((&cursor, record)) =
            rest.next_if(|_| jobs.len() < limit && bytes < MAX_BYTES)
        {
            bytes += record.payload.len();
            jobs.push(Listed {
                record: record.clone(),
                status: Status::Ended(End::Dead, cursor.0),
                cursor,
            });
        }
        let more = rest.peek().is_some() || snapshot.cut.is_some();
        if more && Arc::weak_count(&snapshot) == 0 {
            *self.0.lock() = Arc::downgrade(&snapshot);
            tokio::spawn(async move {
                tokio::time::sleep(SNAPSHOT_LIFE).await;
                drop(snapshot);
            });
        }
        Ok(Found { now: now(), jobs, more })
    }
}

impl Snapshot {
    async fn take(link: &Arc<Link>, queue: &str, after: Cursor) -> Result<Self> {
        let size = |it: &Record| {
            size_of::<Record>() + it.payload.len() + it.headers.len() + it.errors.len()
        };
        let (mut jobs, mut bytes, mut cut) = (BTreeMap::new(), 0, None);
        let mut pass = Pass::begin(link, queue).await?;
        while let Some(chunk) = pass.next().await? {
            for Delivered { message: Message { record, died, .. }, .. } in chunk {
                let cursor = (died.unwrap_or(record.sent_at), record.serial);
                if cursor > after && cut.is_none_or(|cut| cursor < cut) {
                    bytes += size(&record);
                    jobs.insert(cursor, record);
                }
                while bytes > SNAPSHOT_BYTES
                    && jobs.len() > 1
                    && let Some((last, record)) = jobs.pop_last()
                {
                    (bytes, cut) = (bytes - size(&record), Some(last));
                }
            }
        }
        pass.end().await?;
        Ok(Self { queue: queue.into(), after, jobs, cut })
    }
}
