//! Pausing a queue that the senders keep filling.

use super::common::Operator;
use crate::history::Event;
use crate::time::{fault_length, now};
use crate::workload::{QueueKind, until_answered};
use anyhow::Result;

pub(super) async fn pause_and_resume(operator: &mut Operator<'_>) -> Result<bool> {
    use QueueKind::*;
    let kind = operator.rng.choice([Plain, Named, Keyed, Paced, Rated, Polled]).expect("a queue");
    let queue = kind.queue(&operator.duely);
    until_answered(async || queue.pause().await).await?;
    let from = now();
    tokio::time::sleep(fault_length(&mut operator.rng)).await;
    operator.log.write([Event::Paused { kind, from, to: now() }]);
    until_answered(async || queue.resume().await).await?;
    Ok(true)
}
