//! Messages that came from the inbox together.

use super::message::Storable;
use super::received::{Received, Step};
use futures_util::future::try_join_all;
use std::collections::VecDeque;

/// The messages that are still to be dealt with, first to last.
pub(super) struct Batch {
    pub left: VecDeque<Received>,
    /// The most to send to the store in one call.
    pub most: usize,
}

impl Batch {
    /// The first messages, as far as they are all to be stored.
    pub(super) fn storables(&self) -> Vec<&Storable> {
        let steps = self.left.iter().take(self.most).map(|it| &it.step);
        let storables = steps.map_while(|step| match step {
            Step::Store(storable) => Some(storable),
            _ => None,
        });
        storables.collect()
    }

    /// Removes the first `count` messages, and acknowledges them.
    pub(super) async fn ack(&mut self, count: usize) -> lapin::Result<()> {
        try_join_all(self.left.drain(..count).map(Received::ack)).await.map(drop)
    }

    pub(super) fn refuse_first(&mut self, reason: impl ToString) {
        self.left[0].step = Step::Refuse(reason.to_string());
    }

    /// Deals with the messages that were just sent to the store. Those that are known to have made a
    /// job are acknowledged, and so are those with no id. The rest stay in front, to be compared.
    pub(super) async fn ack_created(&mut self, created: Vec<bool>) -> lapin::Result<()> {
        let mut acks = Vec::new();
        let mut doubtful = Vec::new();
        for (mut received, is_created) in self.left.drain(..created.len()).zip(created) {
            if !is_created
                && let Step::Store(storable) = &received.step
                && let Some(id) = storable.id.clone()
            {
                received.step = Step::Compare { id, storable: storable.clone() };
                doubtful.push(received);
            } else {
                acks.push(received.ack());
            }
        }
        for received in doubtful.into_iter().rev() {
            self.left.push_front(received);
        }
        try_join_all(acks).await.map(drop)
    }
}
