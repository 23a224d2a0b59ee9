//! A message from the inbox, and what its headers ask of the relay.

use super::message::{Message, Storable};
use crate::error::Result;
use duely_amqp::times_returned;
use lapin::Acker;
use lapin::message::Delivery;

/// A message that has not been acknowledged.
pub(super) struct Received {
    pub message: Message,
    pub step: Step,
    pub times_returned: u32,
    acker: Acker,
}

/// What must next be done with a message.
pub(super) enum Step {
    Store(Storable),
    /// A job had its id when it was sent to the store.
    Compare {
        id: String,
        storable: Storable,
    },
    /// Cancel the job with this id.
    Cancel(String),
    /// Announce the marker with this token.
    Announce(String),
    /// Set it aside for this reason.
    Refuse(String),
}

impl Received {
    pub(super) fn new(mut delivery: Delivery) -> Self {
        let times_returned = times_returned(&delivery);
        let message = Message::received(&mut delivery);
        let step = first_step(&message).unwrap_or_else(|error| Step::Refuse(error.to_string()));
        Self { message, step, times_returned, acker: delivery.acker }
    }

    pub(super) async fn ack(self) -> lapin::Result<()> {
        self.acker.ack(Default::default()).await.map(drop)
    }
}

fn first_step(message: &Message) -> Result<Step> {
    if let Some(token) = message.marker_token()? {
        return Ok(Step::Announce(token));
    }
    if let Some(id) = message.id_to_cancel()? {
        return Ok(Step::Cancel(id));
    }
    message.to_storable().map(Step::Store)
}
