//! Sending jobs to a queue.

use super::layout::Destination;
use super::link::Link;
use super::message::Message;
use crate::model::id::Spelling;
use crate::model::time::{Millis, system_micros};
use crate::store::{Accepted, Due, Outgoing, Record};
use crate::{Error, ErrorKind, Outcome, Result};
use duely_amqp::Patience;
use std::sync::Arc;

/// Sends to a queue that has this `delay`, and answers for each job.
pub(super) async fn send(
    link: &Link,
    queue: Arc<str>,
    delay: Millis,
    jobs: Vec<Outgoing>,
    in_order: bool,
) -> Result<Vec<Accepted>> {
    // A job for the ladder does not need its queue yet, but the sender should hear of a fault there.
    link.ensure(&Destination::Ready(queue.clone())).await?;
    let spelling = Spelling::new(&link.namespace, &queue);
    let now = system_micros();
    let mut parcels = Vec::with_capacity(jobs.len());
    let mut accepted = Vec::with_capacity(jobs.len());
    // For each parcel, the index of its job.
    let mut indexes = Vec::with_capacity(jobs.len());
    for job in jobs {
        let takes_delay = job.due == Due::Default;
        let is_new = job.past.is_none();
        let mut message = Message::new(&queue, spelling, job, now, delay);
        let Record { due, serial, .. } = message.record;
        if is_new && message.record.has_expired(due) {
            accepted.push(Accepted::ExpiresFirst);
            if in_order {
                break;
            }
            continue;
        }
        indexes.push(accepted.len());
        let destination = match Destination::fixed_delay(&queue, delay) {
            Some(fixed) if takes_delay && message.wake() == due => fixed,
            _ => message.destination(now / 1000),
        };
        parcels.push(message.parcel(destination));
        accepted.push(Accepted::Stored { outcome: Outcome::Created, due, serial });
    }

    let answers = link.publish(&parcels, Patience::Limited).await?;
    let last_stored = answers.iter().rposition(Result::is_ok);
    for (index, answer) in answers.into_iter().enumerate() {
        let Err(error) = answer else { continue };
        // All went out together, so those after a refusal could not be kept back.
        let broke_order = in_order && last_stored.is_some_and(|last| last > index);
        if error.kind() == ErrorKind::Full && !broke_order {
            accepted[indexes[index]] = Accepted::QueueFull;
        } else if last_stored.is_some() {
            let message = format!("only some jobs were stored: {error}");
            return Err(Error::new(ErrorKind::Uncertain, message));
        } else {
            return Err(error);
        }
    }
    Ok(accepted)
}
