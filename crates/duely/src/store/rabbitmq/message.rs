//! A job on a broker, and where it belongs. Each change to it is a new message in another queue.

use super::layout::{Destination, Ladder};
use super::time::serial;
use crate::model::id::{Handle, Spelling};
use crate::model::time::Millis;
use crate::store::{Outgoing, Record, Verdict};
use lapin::BasicProperties;
use lapin::types::FieldTable;
use std::sync::Arc;

pub(super) struct Message {
    pub queue: Arc<str>,
    /// The topic that it is published to once it is due. Its `queue` is only where it can die.
    pub topic: Option<Arc<str>>,
    pub record: Record,
    pub died: Option<Millis>,
    pub passthrough: Passthrough,
}

/// What a message came with that a job has no field for. It is passed on unchanged.
#[derive(Default)]
pub(super) struct Passthrough {
    pub properties: BasicProperties,
    pub format: u64,
    /// The `duely-` headers that only a later release knows.
    pub newer_headers: FieldTable,
}

impl Message {
    /// A job that is sent at `now`, which is in microseconds, to a queue with this `delay`.
    pub(super) fn new(
        queue: &Arc<str>,
        spelling: Spelling,
        job: Outgoing,
        now: u64,
        delay: Millis,
    ) -> Self {
        let died = job.ended().map(|(_, at)| at);
        let mut record = job.into_record(serial(), now, delay);
        record.handle = Handle::Chosen(spelling.id(&record.handle));
        Self {
            queue: queue.clone(),
            topic: None,
            record,
            died,
            passthrough: Passthrough::default(),
        }
    }

    pub(super) fn id(&self) -> &str {
        match &self.record.handle {
            Handle::Chosen(id) => id,
            Handle::Generated { .. } => unreachable!("a broker's ids are spelled out"),
        }
    }

    /// When something must next be done with it.
    pub(super) fn wake(&self) -> Millis {
        match (self.died, self.expires()) {
            (Some(_), _) => 0,
            (None, Some(expires)) => self.record.due.min(expires),
            (None, None) => self.record.due,
        }
    }

    /// A topic's message expires only as its copies, so that each queue has its own dead job.
    fn expires(&self) -> Option<Millis> {
        if self.topic.is_some() { None } else { self.record.expires }
    }

    pub(super) fn ladder(&self) -> Ladder {
        Ladder::for_size(self.record.payload.len() + self.record.headers.len())
    }

    /// Where it belongs at this time. One that has expired dies here.
    pub(super) fn destination(&mut self, now: Millis) -> Destination {
        if self.died.is_none() && self.expires().is_some_and(|expires| expires <= now) {
            self.settle(&Verdict::Expired);
        }
        if self.died.is_some() {
            Destination::Dead(self.queue.clone())
        } else if self.wake() > now {
            self.ladder().rung(self.wake() - now)
        } else if let Some(topic) = &self.topic {
            Destination::Topic(topic.clone())
        } else if self.record.is_suspect() {
            Destination::Suspects(self.queue.clone())
        } else {
            Destination::Ready(self.queue.clone())
        }
    }
}
