//! Keeps a namespace's ladders moving.
//!
//! A job waits on the longest rung that fits, and the broker drops it to the foot. From there a
//! consumer sends it up again for what is left, or waits out the last moments and makes it ready.
//! The due time travels with the job, so lateness does not add up over hops or outages.

use super::errors::{failure, unavailable};
use super::layout::{Destination, LAST_WAIT, Ladder};
use super::link::{Link, REDECLARE_PAUSE};
use super::message::Message;
use super::read_channel::{Delivered, ReadChannel};
use super::time::{instant, now};
use crate::Result;
use crate::model::time::{Millis, sleep_until};
use crate::store::MAX_JOBS;
use duely_amqp::reply::TIMEOUT;
use futures_util::{FutureExt, StreamExt};
use lapin::Consumer;
use lapin::message::Delivery;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// The most batches that wait for their confirms at one time.
const MAX_MOVES: usize = 4;

/// A task for each ladder. Dropping this stops them.
pub(super) struct Movers(watch::Sender<bool>);

impl Movers {
    pub(super) fn start(link: &Arc<Link>) -> Self {
        let (stop, stopped) = watch::channel(false);
        for ladder in Ladder::BOTH {
            tokio::spawn(keep_moving(link.clone(), ladder, stopped.clone()));
        }
        Self(stop)
    }

    /// Waits for the moves under way: one that is cut short leaves its job in two queues.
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
    let foot = [Destination::Foot(ladder)];
    let channel = tokio::select! {
        channel = ReadChannel::open(link, &foot) => channel?,
        _ = stop.changed() => return Ok(()),
    };
    let arrivals = channel.subscribe(&foot[0], ladder.prefetch()).await?;
    let mut mover = Mover { channel, arrivals, waiting: BTreeMap::new(), moves: JoinSet::new() };
    mover.work(stop).await?;
    tokio::time::timeout(TIMEOUT, mover.finish()).await.ok();
    mover.channel.close().await;
    Ok(())
}

/// Takes the jobs at the foot of one ladder, and sends each on.
struct Mover {
    channel: Arc<ReadChannel>,
    arrivals: Consumer,
    /// By the time to move each on, and then in the order of arrival.
    waiting: BTreeMap<(Millis, u64), Delivered>,
    moves: JoinSet<bool>,
}

impl Mover {
    async fn work(&mut self, stop: &mut watch::Receiver<bool>) -> Result<()> {
        loop {
            let next = self.waiting.keys().next().map(|&(at, _)| at);
            let can_move = next.is_some() && self.moves.len() < MAX_MOVES;
            tokio::select! {
                biased;
                _ = stop.changed() => return Ok(()),
                Some(_) = self.moves.join_next() => {}
                () = sleep_until(instant(next.unwrap_or(0))), if can_move => self.move_batch(now()),
                first = self.arrivals.next() => {
                    self.receive(first)?;
                    while let Some(more) = self.arrivals.next().now_or_never() {
                        self.receive(more)?;
                    }
                }
            }
        }
    }

    fn receive(&mut self, arrival: Option<lapin::Result<Delivery>>) -> Result<()> {
        let delivery = arrival.ok_or_else(|| unavailable("the ladder was deleted"))?;
        let delivery = delivery.map_err(failure)?;
        let tag = delivery.delivery_tag;
        let message = Message::read_from_ladder(delivery);
        let now = now();
        let at = if message.wake() < now + LAST_WAIT { message.wake() } else { now };
        self.waiting.insert((at, tag), Delivered { tag, message, credit: None });
        Ok(())
    }

    /// Starts to move the first of the jobs whose time comes by `until`.
    fn move_batch(&mut self, until: Millis) {
        let mut batch = Vec::new();
        while batch.len() < MAX_JOBS
            && let Some(first) = self.waiting.first_entry()
            && first.key().0 <= until
        {
            batch.push(first.remove());
        }
        if !batch.is_empty() {
            self.moves.spawn(self.channel.clone().forward(batch));
        }
    }

    /// Publishes again every job that it still has. The broker would take them back by itself, but
    /// it counts each return against a policy's delivery limit.
    async fn finish(&mut self) -> Result<()> {
        self.channel.cancel(self.arrivals.tag()).await?;
        while let Some(arrival) = self.arrivals.next().await {
            self.receive(Some(arrival))?;
        }
        while !self.waiting.is_empty() {
            self.move_batch(Millis::MAX);
        }
        while self.moves.join_next().await.is_some() {}
        Ok(())
    }
}
