//! Describing a stored record as users see it.

use super::Queue;
use crate::model::codec::decode_headers;
use crate::model::id::Handle;
use crate::model::time::{Millis, from_millis};
use crate::store::{Record, Status};
use crate::{Failure, JobInfo};

impl<T> Queue<T> {
    pub(crate) fn info(&self, record: Record, status: Status, now: Millis) -> JobInfo {
        let state = status.state(record.due, now);
        let (worker, ended_at) = match status {
            Status::Waiting => (None, None),
            Status::Running { worker } => (Some(worker), None),
            Status::Ended(_, at) => (None, Some(from_millis(at))),
        };
        let id = self.spelling().id(&record.handle);
        JobInfo {
            address: self.spelling().address(&id, record.serial),
            idempotency_key: self.idempotency_key(&record),
            id,
            queue: self.name().into(),
            state,
            payload: record.payload,
            key: record.key,
            priority: record.priority,
            headers: decode_headers(&record.headers),
            due: from_millis(record.due),
            sent_at: from_millis(record.sent_at),
            expires_at: record.expires.map(from_millis),
            attempt: record.attempts.saturating_add(worker.is_some().into()),
            errors: Failure::decode(&record.errors),
            ended_at,
            worker,
        }
    }

    pub(crate) fn idempotency_key(&self, record: &Record) -> String {
        let own = Handle::Generated { due: record.sent_at, serial: record.serial };
        record.idempotency_key.clone().unwrap_or_else(|| self.spelling().id(&own))
    }
}
