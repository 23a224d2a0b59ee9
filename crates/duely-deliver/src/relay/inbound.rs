//! Reading the inbox. One server does so at a time, so that a cancel never passes its message.

use super::fault::Fault;
use super::layout::Layout;
use super::limits::{BATCH, PAUSE};
use super::markers::{self, Markers};
use super::received::Received;
use super::storing::Storer;
use crate::error::Error;
use duely::{Bytes, Queue};
use duely_amqp::reply::{ACCESS_REFUSED, PRECONDITION_FAILED, SUCCESS, code, in_time};
use duely_amqp::{Endpoint, Publisher, inspect, try_lock};
use futures_util::StreamExt;
use lapin::types::FieldTable;
use lapin::{Channel, Connection, Consumer};
use std::collections::VecDeque;
use std::io;
use tokio_util::sync::CancellationToken;

pub(super) struct Inbound<'a> {
    pub endpoint: &'a Endpoint,
    pub layout: &'a Layout,
    pub queue: &'a Queue<Bytes>,
    pub markers: &'a Markers,
    pub stopping: &'a CancellationToken,
}

/// A connection on which everything has been declared.
struct Opened {
    connection: Connection,
    channel: Channel,
    /// `None` if the user may not declare what several servers need to take turns.
    replies: Option<Consumer>,
}

impl Inbound<'_> {
    /// Stores messages until `stopping` is cancelled, or the broker or the store fails.
    pub(super) async fn run(&self) -> Result<(), Fault> {
        let Some(opened) = self.stopping.run_until_cancelled(self.open()).await else {
            return Ok(());
        };
        let Opened { connection, channel, replies } = opened?;
        let result = match replies {
            Some(replies) => tokio::select! {
                result = self.read_in_turn(&connection, &channel) => result,
                error = self.markers.listen(replies) => Err(error.into()),
            },
            None => self.read(&channel).await,
        };
        // The reply shows that the broker has seen every acknowledgement.
        tokio::time::timeout(5 * PAUSE, connection.close(SUCCESS, "".into())).await.ok();
        result
    }

    async fn open(&self) -> Result<Opened, Fault> {
        let connection = self.endpoint.connect().await?;
        let channel = in_time(connection.create_channel()).await?;
        if let Err(error) = in_time(self.layout.declare_inbox(&channel)).await {
            if code(&error) != Some(PRECONDITION_FAILED) {
                return Err(error.into());
            }
            let advice = "`from` must be a new name, which Duely declares as a fanout";
            return Err(Fault::Mistake(Error::new(error).context(advice)));
        }
        let replies = match in_time(markers::subscribe(&connection, self.layout)).await {
            Ok(replies) => Some(replies),
            Err(error) if code(&error) == Some(ACCESS_REFUSED) => {
                tracing::warn!(
                    %error,
                    "to run this relay on more than one server, let its user configure, write \
                     and read every name that starts with `{}/`",
                    self.layout.inbox
                );
                None
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Opened { connection, channel, replies })
    }

    async fn read_in_turn(&self, connection: &Connection, channel: &Channel) -> Result<(), Fault> {
        match self.stopping.run_until_cancelled(self.wait_for_lock(connection, channel)).await {
            Some(locked) => locked?,
            None => return Ok(()),
        }
        self.read(channel).await
    }

    async fn wait_for_lock(&self, connection: &Connection, channel: &Channel) -> Result<(), Fault> {
        loop {
            // A server that cannot reach the store must leave the inbox to one that can.
            self.queue.get("any").await?;
            if in_time(try_lock(connection, self.layout.lock.clone())).await? {
                break;
            }
            tokio::time::sleep(PAUSE).await;
        }
        // The broker can free the lock a moment before it takes back the last reader's messages,
        // and those must be read first. The wait is bounded, as the consumer may be a stranger.
        for _ in 0..50 {
            if in_time(inspect(channel, self.layout.inbox.clone())).await?.consumer_count() == 0 {
                break;
            }
            tokio::time::sleep(PAUSE / 10).await;
        }
        Ok(())
    }

    async fn read(&self, channel: &Channel) -> Result<(), Fault> {
        in_time(channel.basic_qos(2 * BATCH as u16, Default::default())).await?;
        let inbox = self.layout.inbox.clone();
        let consuming =
            channel.basic_consume(inbox, "".into(), Default::default(), FieldTable::default());
        let mut batches = in_time(consuming).await?.ready_chunks(BATCH);
        let storer = Storer {
            layout: self.layout,
            queue: self.queue,
            markers: self.markers,
            stopping: self.stopping,
            channel,
            publisher: Publisher::new(self.endpoint.clone()),
        };
        while let Some(batch) = self.stopping.run_until_cancelled(batches.next()).await {
            let Some(batch) = batch else {
                return Err(Fault::Broker(
                    io::Error::other("the relay's queue was deleted").into(),
                ));
            };
            let mut received = VecDeque::new();
            for delivery in batch {
                received.push_back(Received::new(delivery?));
            }
            storer.store_all(received, &mut batches).await?;
        }
        // Messages may have arrived that the stop kept us from reading.
        storer.store_all(VecDeque::new(), &mut batches).await
    }
}
