//! Making suspects on a queue whose workers are never idle.
//!
//! A job is a suspect once two of its leases have lapsed. The operator brings that about as a
//! crashing consumer would: it claims the job twice, and never settles it.

use super::common::{Operator, Stored, wait_until};
use crate::workload::{LEASE, QueueKind, Task, until_answered};
use anyhow::Result;
use duely::{Filter, JobState, Priority, Queue, Settle};
use std::time::{Duration, Instant};

/// Ten seconds of work for the three workers.
const BACKLOG: usize = 1500;
const TAKES_MS: u64 = 20;
/// The workers claim these too, so there must be enough for the operator to get some twice.
const URGENT: usize = 12;

pub(super) async fn make_suspects(operator: &mut Operator<'_>) -> Result<bool> {
    let queue = QueueKind::Busy.queue(&operator.duely);
    let backlog = send(operator, &queue, BACKLOG, Priority::Low).await?;
    let urgent = send(operator, &queue, URGENT, Priority::High).await?;

    let mut conclusive = !backlog.is_empty() && claim_and_abandon(&queue).await;
    if conclusive {
        // It wakes just before the leases lapse, to be ahead of the workers.
        tokio::time::sleep(Duration::from_micros(LEASE * 9 / 10)).await;
        conclusive = claim_and_abandon(&queue).await;
    }
    for Stored { sent, .. } in &urgent {
        let has_ended = async || {
            let job = queue.get(&sent.id).await?;
            Ok(job.is_none_or(|job| job.state == JobState::Dead))
        };
        wait_until("an urgent job had run", has_ended).await?;
    }
    operator.give_up_on(&backlog);
    until_answered(async || queue.cancel_all(&Filter::all()).await).await?;
    Ok(conclusive)
}

/// Gives no jobs if a fault got in the way.
async fn send(
    operator: &mut Operator<'_>,
    queue: &Queue<Task>,
    count: usize,
    priority: Priority,
) -> Result<Vec<Stored>> {
    let tasks = (0..count).map(|_| Task { takes_ms: TAKES_MS, ..operator.task(0) }).collect();
    let stored = operator.send_all(queue, tasks, |_, job| job.priority(priority)).await?;
    Ok(stored.unwrap_or_default())
}

/// Claims urgent jobs and leaves their leases to lapse. Returns whether it got any in time.
async fn claim_and_abandon(queue: &Queue<Task>) -> bool {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(LEASE / 2) {
        let claimed = queue.claim(URGENT, Duration::ZERO).await.unwrap_or_default();
        let (urgent, others): (Vec<_>, Vec<_>) =
            claimed.into_iter().partition(|it| it.job.priority == Priority::High);
        // If this fails, their leases lapse too, which does no harm.
        queue.settle(others.iter().map(|it| (&it.token, Settle::Release))).await.ok();
        if !urgent.is_empty() {
            return true;
        }
    }
    false
}
