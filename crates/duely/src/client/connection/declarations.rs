//! What this process has declared, kept so that it can be put back if the store loses its data.

use crate::Settings;
use crate::client::document::Build;
use parking_lot::RwLock;
use std::collections::HashMap;

/// By the name of the queue.
#[derive(Default)]
pub(crate) struct Declarations(RwLock<HashMap<String, OwnDeclarations>>);

/// What this process has declared of one queue.
#[derive(Clone, Default)]
pub(crate) struct OwnDeclarations {
    /// From [`Queue::declare`](crate::Queue::declare).
    pub settings: Settings,
    /// From a listener that sends.
    pub sender: Option<Build>,
    /// That of the document which they were stored in.
    pub epoch: u64,
}

impl Declarations {
    /// Notes what was stored in a document of this epoch. Returns whether it is the connection's
    /// first declaration.
    pub(crate) fn note(
        &self,
        queue: &str,
        epoch: u64,
        note: impl FnOnce(&mut OwnDeclarations),
    ) -> bool {
        let mut queues = self.0.write();
        let is_first = queues.is_empty();
        // A queue that is already here keeps its epoch. If the store has lost its data since, the
        // earlier declarations are still to be restored, and the old epoch is what shows that.
        let new = || OwnDeclarations { epoch, ..OwnDeclarations::default() };
        note(queues.entry(queue.into()).or_insert_with(new));
        is_first
    }

    pub(crate) fn get(&self, queue: &str) -> Option<OwnDeclarations> {
        self.0.read().get(queue).cloned()
    }

    pub(crate) fn epoch(&self, queue: &str) -> Option<u64> {
        self.0.read().get(queue).map(|declared| declared.epoch)
    }

    pub(crate) fn set_epoch(&self, queue: &str, epoch: u64) {
        if let Some(declared) = self.0.write().get_mut(queue) {
            declared.epoch = epoch;
        }
    }

    pub(crate) fn queues(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }
}
