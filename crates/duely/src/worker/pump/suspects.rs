//! Jobs that may be what crashed earlier workers. A worker runs one at a time, so that the next
//! crash is charged to the culprit alone.

use crate::store::Token;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Suspects {
    /// The right to run one, which all the worker's listeners share.
    leave: Arc<Semaphore>,
    state: State,
}

enum State {
    None,
    Due,
    Allowed(OwnedSemaphorePermit),
    Running { token: Token, _leave: OwnedSemaphorePermit },
}

impl Suspects {
    pub(super) fn new(leave: Arc<Semaphore>) -> Self {
        Self { leave, state: State::None }
    }

    pub(super) fn any(&self) -> bool {
        !matches!(self.state, State::None)
    }

    pub(super) fn may_claim(&self) -> bool {
        matches!(self.state, State::Allowed(_))
    }

    /// Completes when a suspect is due and may be claimed.
    pub(super) async fn get_leave(&mut self) {
        if matches!(self.state, State::Due)
            && let Ok(leave) = self.leave.clone().acquire_owned().await
        {
            return self.state = State::Allowed(leave);
        }
        std::future::pending().await
    }

    pub(super) fn settled(&mut self, job: Token) {
        if matches!(self.state, State::Running { token, .. } if token == job) {
            self.state = State::None;
        }
    }

    /// Takes in a reply: the suspect that it gave us, and whether another is due.
    pub(super) fn answered(&mut self, claimed: Option<Token>, due: bool) {
        self.state = match (std::mem::replace(&mut self.state, State::None), claimed) {
            (State::Allowed(_leave), Some(token)) => State::Running { token, _leave },
            (running @ State::Running { .. }, _) => running,
            _ if due => State::Due,
            _ => State::None,
        };
    }
}
