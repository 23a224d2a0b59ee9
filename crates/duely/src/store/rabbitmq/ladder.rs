//! Keeps a namespace's ladders moving.
//!
//! A job waits on the longest rung that fits, and the broker drops it to the foot. From there a
//! consumer sends it up again for what is left, or waits out the last moments and makes it ready.
//! The due time travels with the job, so lateness does not add up over hops or outages.

use super::layout::{Destination, LAST_WAIT, Ladder};
use super::link::{Link, REDECLARE_PAUSE, TIMEOUT, failure, unavailable};
use super::message::Message;
use super::properties::bound_for;
use super::read_channel::{Delivered, ReadChannel};
use super::{instant, now};
use crate::Result;
use crate::model::time::sleep_until;
use crate::store::MAX_JOBS;
use futures_util::{FutureExt, StreamExt};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// The most batches that wait for their confirms at one time.
const MOVES: usize = 4;
/// The queue for a message that somebody put on the ladder with no destination.
const UNADDRESSED: &str = "unaddressed";

/// The tasks that do it. Dropping this stops them.
pub(super) struct Movers(watch::Sender<bool>);

impl Movers {
    pub(super) fn start(link: &Arc<Link>) -> Self {
        let (stop, stopped) = watch::channel(false);
        for ladder in [Ladder::Small, Ladder::Large] {
            tokio::spawn(keep_moving(link.clone(), ladder, stopped.clone()));
        }
        Self(stop)
    }

    /// Waits for the moves under way: one that is cut short leaves its job in two places.
    pub(super) async fn stop(self) {
        self.0.send_replace(true);
        self.0.closed().await;
    }
}

async fn keep_moving(link: Arc<Link>, ladder: Ladder, mut stop: watch::Receiver<bool>) {
    for failures in 1_u64.. {
        let Err(error) = run(&link, ladder, &mut stop).await else { return };
        if failures.is_power_of_two() {
            tracing::warn!(%error, "cannot move delayed jobs; trying again");
        }
        if tokio::time::timeout(REDECLARE_PAUSE, stop.changed()).await.is_ok() {
            return;
        }
    }
}

async fn run(link: &Arc<Link>, ladder: Ladder, stop: &mut watch::Receiver<bool>) -> Result<()> {
    let foot = Destination::Foot(ladder);
    let subscribing = async {
        let channel = ReadChannel::open(link, std::slice::from_ref(&foot), false).await?;
        channel.subscribe(&foot, ladder.prefetch()).await.map(|arrivals| (channel, arrivals))
    };
    let (channel, mut arrivals) = tokio::select! {
        subscribed = subscribing => subscribed?,
        _ = stop.changed() => return Ok(()),
    };
    // By the time to move each on, and then in the order of arrival.
    let mut waiting = BTreeMap::new();
    let mut moves = JoinSet::new();
    loop {
        let next = waiting.keys().next().map(|&(at, _)| at).filter(|_| moves.len() < MOVES);
        tokio::select! {
            biased;
            _ = stop.changed() => break,
            Some(_) = moves.join_next() => {}
            Some(()) = async { sleep_until(instant(next?)).map(Some).await } => {
                let now = now();
                let due = || Some(waiting.first_entry().filter(|it| it.key().0 <= now)?.remove());
                let batch: Vec<_> = std::iter::from_fn(due).take(MAX_JOBS).collect();
                if !batch.is_empty() {
                    moves.spawn(channel.clone().forward(batch));
                }
            }
            first = arrivals.next() => {
                let more = std::iter::from_fn(|| arrivals.next().now_or_never());
                for arrival in [first].into_iter().chain(more) {
                    let delivery = arrival.ok_or_else(|| unavailable("the ladder was deleted"))?;
                    let delivery = delivery.map_err(failure)?;
                    let (tag, now) = (delivery.delivery_tag, now());
                    let queue = bound_for(&delivery).map_or_else(|| UNADDRESSED.into(), Arc::from);
                    let message = Message::read(delivery, queue, 0);
                    let at = if message.wake() < now + LAST_WAIT { message.wake() } else { now };
                    waiting.insert((at, tag), Delivered { tag, message, credit: None });
                }
            }
        }
    }
    tokio::time::timeout(TIMEOUT, moves.join_all()).await.ok();
    channel.close().await;
    Ok(())
}
