//! Finding, listing and changing single jobs on Redis.

use super::link::Durability::Quick;
use super::wire::{self, Reader};
use super::{Redis, scripts};
use crate::Result;
use crate::model::id::Handle;
use crate::store::{Acted, Action, Catalog, Cursor, Due, End, Found, KEEP_REPORTS, Lane, Listed};
use crate::store::{Record, START, Section, Status, Target};
use async_trait::async_trait;
use bytes::BufMut;

impl Redis {
    async fn rows(
        &self,
        queue: &str,
        section: &str,
        subject: Vec<u8>,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        type Row = (Vec<u8>, String, Vec<u8>, Vec<u8>);
        let scanning = self.run(&scripts::SCAN, queue, |call| {
            call.arg(section).arg(after.0).arg(after.1).arg(limit).arg(subject)
        });
        let (now, (more, rows)): (_, (bool, Vec<Row>)) = scanning.await?;
        let mut jobs = Vec::new();
        for (place, worker, handle, record) in rows {
            let mut place = Reader(place.into());
            let (status, time, serial) = (place.number(1)?, place.number(7)?, place.number(7)?);
            if handle.is_empty() {
                let mut records = Vec::new();
                wire::unpack(record.into(), &mut records)?;
                let listed = |record: Record| Listed {
                    cursor: (time, record.serial),
                    record,
                    status: Status::Waiting,
                };
                jobs.extend(records.into_iter().map(listed).filter(|job| job.cursor > after));
                continue;
            }
            let status = match End::from_band(status) {
                Some(end) => Status::Ended(end, time),
                None if status == 1 => Status::Running { worker },
                None => Status::Waiting,
            };
            jobs.push(Listed {
                record: wire::record(&handle, record.into())?,
                status,
                cursor: (time, serial),
            });
        }
        Ok(Found { now: now / 1000, jobs, more })
    }

    fn report_keys(&self, queue: &str) -> impl ExactSizeIterator<Item = String> {
        ["reports", "reported"].map(|name| self.key(queue, name)).into_iter()
    }
}

#[async_trait]
impl Catalog for Redis {
    async fn find(&self, queue: &str, handle: Handle) -> Result<Found> {
        self.rows(queue, "one", handle.to_bytes(), START, 1).await
    }

    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        let (section, subject) = match section {
            Section::Waiting => ("waiting", String::new()),
            Section::Ready => ("ready", String::new()),
            Section::Scheduled => ("scheduled", String::new()),
            Section::Running => ("running", String::new()),
            Section::Lane(key) => ("lane", key),
            Section::Ended(end, key) => {
                ("ended", format!("{}{}", end as u8, key.unwrap_or_default()))
            }
        };
        self.rows(queue, section, subject.into(), after, limit).await
    }

    async fn act(&self, queue: &str, action: Action, targets: Vec<Target>) -> Result<Vec<Acted>> {
        let (action, due) = match action {
            Action::Cancel => ("cancel", Due::Default),
            Action::Move(due) => ("move", due),
            Action::Revive => ("revive", Due::Default),
            Action::Discard => ("discard", Due::Default),
        };
        let acting = self.change(&scripts::ACT, queue, |call| {
            targets.iter().fold(call.arg(action).arg(wire::due(due)), |call, target| {
                let mut argument = Vec::new();
                argument.put_uint(target.serial.unwrap_or(0), 7);
                argument.extend(target.handle.to_bytes());
                call.arg(argument)
            })
        });
        let (_, answers): (_, Vec<u8>) = acting.await?;
        Reader::all(answers.into(), |from| {
            Ok(match (from.number(1)?, from.number(6)?) {
                (1, due) => Acted::Done(due),
                (2, _) => Acted::Running,
                (3, _) => Acted::NotFound,
                _ => Acted::Taken,
            })
        })
    }

    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<Lane>> {
        type Row = (String, u64, Vec<u8>, bool, u64);
        let listing = self.run(&scripts::LANES, queue, |call| call.arg(from).arg(limit));
        let (now, rows): (_, Vec<Row>) = listing.await?;
        let lane = |(key, jobs, first, running, allowed): Row| Lane {
            key,
            jobs,
            first: Handle::from_bytes(&first),
            running,
            throttled_until: Some(allowed).filter(|&allowed| allowed > now / 1000),
        };
        Ok(rows.into_iter().map(lane).collect())
    }

    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()> {
        self.register(queue).await?;
        let mut call = self.call(&scripts::REPORT, self.report_keys(queue));
        call.arg(worker).arg(report).arg(KEEP_REPORTS);
        self.eval(&scripts::REPORT, &call, Quick).await
    }

    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>> {
        let mut call = self.call(&scripts::REPORTS, self.report_keys(queue));
        self.eval(&scripts::REPORTS, call.arg(limit), Quick).await
    }
}
