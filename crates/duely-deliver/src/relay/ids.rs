//! A message whose `x-duely-id` is taken. It is dropped only if it repeats one that is waiting.

use super::fault::is_bad_input;
use super::message::{Message, Storable};
use duely::{Bytes, JobState, Outcome, Queue};

/// What became of a message whose id was taken.
pub(super) enum IdUse {
    /// The store has the message.
    Settled,
    /// The job with its id is being published, and the id will soon be free.
    Running,
    /// It cannot be held, for this reason.
    Conflict(String),
}

/// Looks at the job that has a message's id, and stores the message if the id is now free.
pub(super) async fn compare(
    queue: &Queue<Bytes>,
    id: &str,
    storable: &Storable,
    message: &Message,
) -> duely::Result<IdUse> {
    // A second try covers a job that took the id and ended between two of these calls.
    for _ in 0..2 {
        match queue.get(id).await? {
            // A consumer may have it already, and this may be that consumer's retry.
            Some(job) if job.state == JobState::Running => return Ok(IdUse::Running),
            Some(job) if matches!(job.state, JobState::Scheduled | JobState::Ready) => {
                let waiting = Message::of_job(&job.payload, &job.headers);
                if !waiting.is_ok_and(|waiting| message.repeats(&waiting)) {
                    let reason = format!("a different message with the id {id:?} is waiting");
                    return Ok(IdUse::Conflict(reason));
                }
                tracing::info!(from = queue.name(), id, "this message is already held");
                return Ok(IdUse::Settled);
            }
            _ => {}
        }
        match queue.send_all([storable.to_job()]).await {
            Ok(sent) if sent[0].outcome == Outcome::Created => return Ok(IdUse::Settled),
            Ok(_) => {}
            Err(error) if is_bad_input(&error) => return Ok(IdUse::Conflict(error.to_string())),
            Err(error) => return Err(error),
        }
    }
    Ok(IdUse::Conflict(format!("the id {id:?} is still taken, for the queue's `dedupe_for`")))
}
