//! Publishing so that it is known what became of each message: always mandatory, and always confirmed.

use crate::endpoint::{Endpoint, SharedConnection};
use crate::mend::BEFORE_PROPERTIES;
use crate::reply::{NOT_FOUND, TIMEOUT, code, in_time, silence};
use bytes::Bytes;
use futures_util::future::join_all;
use lapin::message::Delivery;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::protocol::basic::gen_properties;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use parking_lot::Mutex;
use std::io;
use std::time::{Duration, Instant};

/// What to say of a broker that takes no messages.
pub const ALARM: &str = "RabbitMQ has blocked publishers, as it is short of memory or disk";

/// A message, and where it goes.
#[derive(Clone, Default)]
pub struct Publication {
    /// Empty for the default exchange.
    pub exchange: ShortString,
    /// For the default exchange, a queue's name.
    pub routing_key: ShortString,
    /// Its properties and headers.
    pub properties: BasicProperties,
    /// Its body.
    pub body: Bytes,
}

/// What became of a message. It is exhaustive on purpose: a caller that passed over a new case
/// could lose a job.
#[derive(Clone, Debug)]
pub enum Receipt {
    /// Every queue that it was routed to has it.
    Routed,
    /// The exchange routed it to no queue.
    Unroutable,
    /// A queue would not take it, most likely for lack of room. Other queues may have their copy.
    Nacked,
    /// The broker, or AMQP itself, does not allow this message.
    Refused(lapin::Error),
    /// It was not sent, because of an [`ALARM`].
    Blocked,
    /// It was not sent, because the broker cannot be reached.
    Unsent(lapin::Error),
    /// It was sent and never confirmed, so a queue may or may not have it.
    Unknown(lapin::Error),
}

/// How long to wait for confirms.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// Until a timeout or an alarm. A caller is waiting, and an error serves it better than a hang.
    Limited,
    /// As long as the connection lives, since giving up would mean publishing twice.
    Endless,
}

/// Publishes on a connection of its own. A broker that is short of memory stops reading from every
/// connection that publishes, and consumers must be able to go on draining it.
pub struct Publisher {
    connection: SharedConnection,
    /// Channels in confirm mode. One that is in use is taken out, so that a batch that is
    /// interrupted leaves no confirms for the next.
    idle: Mutex<Vec<Channel>>,
}

impl Publisher {
    /// Connects at its first use.
    pub fn new(endpoint: Endpoint) -> Self {
        Self { connection: SharedConnection::new(endpoint), idle: Mutex::default() }
    }

    /// The connection that it publishes on.
    pub fn connection(&self) -> &SharedConnection {
        &self.connection
    }

    /// Whether the broker has told this publisher of an [`ALARM`].
    pub async fn is_blocked(&self) -> bool {
        self.connection.get().await.is_ok_and(|connection| connection.status().blocked())
    }

    /// Publishes one message.
    pub async fn publish_one(&self, message: Publication, patience: Patience) -> Receipt {
        self.publish_run(&[message], patience).await.remove(0)
    }

    /// Publishes the messages in order, and gives a receipt for each.
    pub async fn publish(&self, messages: &[Publication], patience: Patience) -> Vec<Receipt> {
        let mut receipts = Vec::with_capacity(messages.len());
        for run in messages.chunk_by(|a, b| self.can_go_together(a, b)) {
            // Each further run would wait as long for the same answer.
            if let Some(unsent @ Receipt::Unsent(_)) = receipts.last().cloned() {
                receipts.resize(messages.len(), unsent);
                break;
            }
            for (message, receipt) in run.iter().zip(self.publish_run(run, patience).await) {
                // A closed channel does not say which message closed it, so each is tried alone.
                // A missing exchange needs no such search, as the whole run shares it.
                let closing_code = match &receipt {
                    Receipt::Refused(error) => code(error),
                    _ => None,
                };
                if run.len() > 1 && closing_code.is_some_and(|code| code != NOT_FOUND) {
                    receipts.push(self.publish_one(message.clone(), patience).await);
                } else {
                    receipts.push(receipt);
                }
            }
        }
        receipts
    }

    /// A message that closes the channel costs those before it their confirms, and they are then
    /// sent twice. A missing exchange does that, and so does the name of another user.
    fn can_go_together(&self, a: &Publication, b: &Publication) -> bool {
        let user = self.connection.endpoint().user();
        let is_ours = |it: &Publication| {
            it.properties.user_id().as_ref().is_none_or(|id| id.as_str() == user)
        };
        a.exchange == b.exchange && is_ours(a) && is_ours(b)
    }

    /// Publishes on one channel, and waits for all the confirms together.
    async fn publish_run(&self, messages: &[Publication], patience: Patience) -> Vec<Receipt> {
        let all = |receipt| vec![receipt; messages.len()];
        let connection = match self.connection.get().await {
            Ok(connection) if connection.status().blocked() => return all(Receipt::Blocked),
            Ok(connection) => connection,
            Err(error) => return all(Receipt::Unsent(error)),
        };
        let channel = match in_time(self.take_channel(&connection)).await {
            Ok(channel) => channel,
            Err(error) => return all(Receipt::Unsent(error)),
        };
        let frame_max = connection.configuration().frame_max() as usize;
        let writes: Vec<_> = messages.iter().map(|it| write(&channel, frame_max, it)).collect();
        let confirms = tokio::select! {
            confirms = join_all(writes) => confirms,
            error = lose_patience(&connection), if patience == Patience::Limited => {
                return all(Receipt::Unknown(error));
            }
        };
        self.idle.lock().push(channel);
        read_confirms(messages, confirms)
    }

    async fn take_channel(&self, connection: &Connection) -> lapin::Result<Channel> {
        if let Some(channel) = self.take_idle_channel() {
            return Ok(channel);
        }
        let channel = connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok(channel)
    }

    fn take_idle_channel(&self) -> Option<Channel> {
        let mut idle = self.idle.lock();
        idle.retain(|channel| channel.status().connected());
        idle.pop()
    }
}

async fn write(
    channel: &Channel,
    frame_max: usize,
    message: &Publication,
) -> lapin::Result<Confirmation> {
    check_size(&message.properties, frame_max)?;
    let Publication { exchange, routing_key, properties, body } = message.clone();
    let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
    let confirm =
        channel.basic_publish(exchange, routing_key, mandatory, &body, properties).await?;
    confirm.await
}

/// The broker closes the whole connection for properties that do not fit in one frame.
fn check_size(properties: &BasicProperties, frame_max: usize) -> lapin::Result<()> {
    // lapin itself refuses properties that it cannot encode.
    let size = gen_properties(properties)(Vec::new().into()).map_or(0, |it| it.write.len());
    if BEFORE_PROPERTIES + size <= frame_max {
        return Ok(());
    }
    let reason = format!("its properties take {size} bytes, and a frame holds {frame_max}");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, reason).into())
}

/// Ends, with the reason, once a confirm is no longer worth waiting for.
async fn lose_patience(connection: &Connection) -> lapin::Error {
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if connection.status().blocked() {
            return io::Error::other(ALARM).into();
        }
    }
    silence()
}

fn read_confirms(
    messages: &[Publication],
    confirms: Vec<lapin::Result<Confirmation>>,
) -> Vec<Receipt> {
    // Only some of the messages on a closed channel are told why the broker closed it.
    let mut errors = confirms.iter().filter_map(|confirm| confirm.as_ref().err());
    let closed_by = errors.find(|error| error.is_amqp_error()).cloned();

    let mut receipts = Vec::with_capacity(confirms.len());
    let mut returned = Vec::new();
    for confirm in confirms {
        match confirm {
            Ok(confirm) => {
                receipts.push(if confirm.is_ack() { Receipt::Routed } else { Receipt::Nacked });
                returned.extend(confirm.take_message());
            }
            Err(error) => receipts.push(receipt_after(closed_by.clone().unwrap_or(error))),
        }
    }
    for message in returned {
        for index in find_returned(messages, &message) {
            receipts[index] = Receipt::Unroutable;
        }
    }
    receipts
}

fn receipt_after(error: lapin::Error) -> Receipt {
    let cannot_be_written = match error.kind() {
        lapin::ErrorKind::SerialisationError(_) => true,
        lapin::ErrorKind::IOError(error) => error.kind() == io::ErrorKind::FileTooLarge,
        _ => false,
    };
    if cannot_be_written || error.is_amqp_soft_error() {
        Receipt::Refused(error)
    } else {
        Receipt::Unknown(error)
    }
}

/// The indexes of the messages that this returned one may be.
///
/// A return names no message, and lapin pins it on whichever confirm comes next. So it is matched
/// by its contents. If the broker has changed its headers, every similar message counts as returned
/// and is sent again, because a copy is better than a loss.
fn find_returned(messages: &[Publication], returned: &Delivery) -> Vec<usize> {
    let is_similar = |index: &usize| {
        let message = &messages[*index];
        message.routing_key == returned.routing_key && message.body == returned.data
    };
    let is_same =
        |index: &usize| messages[*index].properties.headers() == returned.properties.headers();
    let similar: Vec<_> = (0..messages.len()).filter(is_similar).collect();
    let same: Vec<_> = similar.iter().copied().filter(is_same).collect();
    if same.is_empty() { similar } else { same }
}
