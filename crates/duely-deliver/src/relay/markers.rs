//! Waiting until the relay has caught up with the broker.
//!
//! The broker confirms a message before the relay has stored it, so a cancel that follows at once
//! can find nothing. The one who cancels therefore puts a marker in the inbox. One server reads the
//! inbox, in order, and when it reaches the marker every earlier message is in the store.

use super::layout::{Layout, bind};
use super::message::Message;
use crate::error::{Error, Result};
use duely_amqp::{ALARM, Endpoint, Patience, Publication, Publisher, Receipt, declare_fanout};
use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{Connection, Consumer};
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, io};
use tokio::sync::oneshot;

/// The markers that this process is waiting for.
#[derive(Default)]
pub(super) struct Markers {
    publisher: OnceLock<Publisher>,
    /// By token. Each waiter is woken when its sender is dropped.
    awaited: Mutex<HashMap<String, oneshot::Sender<()>>>,
}

impl fmt::Debug for Markers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Markers").finish_non_exhaustive()
    }
}

/// Forgets a marker when its waiter ends or is dropped.
struct Awaited<'a> {
    markers: &'a Markers,
    token: &'a str,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.markers.wake(self.token);
    }
}

impl Markers {
    /// Sends a marker, and waits until it has been reached.
    pub(super) async fn send_and_wait(&self, endpoint: Endpoint, layout: &Layout) -> Result<()> {
        let token = format!("{:032x}", fastrand::u128(..));
        let (sender, reached) = oneshot::channel();
        self.awaited().insert(token.clone(), sender);
        let _awaited = Awaited { markers: self, token: &token };

        let publisher = self.publisher.get_or_init(|| Publisher::new(endpoint));
        let marker = Message::marker(&token).to(&layout.inbox);
        match publisher.publish_one(marker, Patience::Limited).await {
            Receipt::Routed => {}
            Receipt::Unroutable | Receipt::Nacked => {
                return Err(Error::new("its queue on the broker is missing or full"));
            }
            Receipt::Blocked => return Err(Error::new(ALARM)),
            Receipt::Refused(error) | Receipt::Unsent(error) | Receipt::Unknown(error) => {
                return Err(Error::new(error));
            }
        }
        reached.await.ok();
        Ok(())
    }

    /// Tells whichever server sent this marker that it has been reached.
    pub(super) async fn announce(&self, token: &str, publisher: &Publisher, layout: &Layout) {
        if self.wake(token) {
            return;
        }
        let body = token.to_owned().into();
        let reply = Publication { exchange: layout.replies.clone(), body, ..Default::default() };
        // A reply that is lost only makes its waiter time out.
        publisher.publish_one(reply, Patience::Limited).await;
    }

    /// Hears what other servers announce, and ends only with the connection.
    pub(super) async fn listen(&self, mut replies: Consumer) -> lapin::Error {
        loop {
            match replies.next().await {
                Some(Ok(reply)) => self.wake(&String::from_utf8_lossy(&reply.data)),
                Some(Err(error)) => return error,
                None => return io::Error::other("the queue for replies was deleted").into(),
            };
        }
    }

    /// Returns whether this process was waiting for the marker.
    fn wake(&self, token: &str) -> bool {
        self.awaited().remove(token).is_some()
    }

    fn awaited(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<()>>> {
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Subscribes to the announcements, through a queue that ends with the connection.
pub(super) async fn subscribe(connection: &Connection, layout: &Layout) -> lapin::Result<Consumer> {
    let channel = connection.create_channel().await?;
    let queue = ShortString::from(format!("{}/{:016x}", layout.replies, fastrand::u64(..)));
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    declare_fanout(&channel, layout.replies.clone()).await?;
    channel.queue_declare(queue.clone(), exclusive, FieldTable::default()).await?;
    bind(&channel, &layout.replies, &queue).await?;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    channel.basic_consume(queue, "".into(), no_ack, FieldTable::default()).await
}
