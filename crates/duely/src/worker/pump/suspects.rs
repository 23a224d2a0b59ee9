//! Jobs that may be what crashed earlier workers. A worker runs one at a time, so that the next
//! crash is charged to the culprit alone.

use crate::store::Token;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Suspects {
    /// The right to run one, which all the worker's listeners share.
    permits: Arc<Semaphore>,
    stage: Stage,
}

enum Stage {
    None,
    /// One is due, and a claim should be made as soon as the permit is free.
    Due,
    /// One may be due, and the next claim should ask for it if the permit is free.
    Possible,
    Allowed(OwnedSemaphorePermit),
    Running {
        token: Token,
        _permit: OwnedSemaphorePermit,
    },
}

impl Suspects {
    /// A worker often starts because the last one crashed, so its first claim asks for a suspect.
    pub(super) fn new(permits: Arc<Semaphore>) -> Self {
        Self { permits, stage: Stage::Possible }
    }

    /// Whether there is more to do about one, even if no other job is due.
    pub(super) fn is_pending(&self) -> bool {
        !matches!(self.stage, Stage::None | Stage::Possible)
    }

    /// Whether the claim that is about to be made may take one. A busy worker is never idle, so it
    /// must not wait until it is.
    pub(super) fn may_claim(&mut self) -> bool {
        if matches!(self.stage, Stage::Due | Stage::Possible)
            && let Ok(permit) = self.permits.clone().try_acquire_owned()
        {
            self.stage = Stage::Allowed(permit);
        }
        matches!(self.stage, Stage::Allowed(_))
    }

    /// Completes when a suspect is due and may be claimed.
    pub(super) async fn wait_for_permit(&mut self) {
        if matches!(self.stage, Stage::Due)
            && let Ok(permit) = self.permits.clone().acquire_owned().await
        {
            self.stage = Stage::Allowed(permit);
            return;
        }
        std::future::pending().await
    }

    /// Once the running suspect is settled, another may be due.
    pub(super) fn settled(&mut self, job: Token) {
        if matches!(self.stage, Stage::Running { token, .. } if token == job) {
            self.stage = Stage::Due;
        }
    }

    /// Takes in a reply: the suspect that it gave us, and whether one is still due, if it says.
    pub(super) fn answered(&mut self, claimed: Option<Token>, is_due: Option<bool>) {
        let before = std::mem::replace(&mut self.stage, Stage::None);
        self.stage = match (before, claimed, is_due) {
            (Stage::Allowed(_permit), Some(token), _) => Stage::Running { token, _permit },
            (running @ Stage::Running { .. }, ..) => running,
            (_, _, Some(false)) => Stage::None,
            // The queue's `rate` held it back, and the reply says when to claim again.
            (Stage::Allowed(_), _, Some(true)) => Stage::Possible,
            (_, _, Some(true)) | (Stage::Allowed(_), _, None) => Stage::Due,
            (before, _, None) => before,
        };
    }
}
