//! Putting back what this process declared, after the store has lost its data.
//!
//! A send or a claim notices the loss before it takes effect, by the epoch of the queue's document.
//! A task looks for it too, since other processes may use a queue that this one only declared.

use crate::client::connection::{Inner, OwnDeclarations};
use crate::client::document::Config;
use crate::store::epoch_of;
use crate::{Duely, Queue, Result, Settings};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The rest between two looks at all the queues.
const REST: Duration = Duration::from_secs(1);
/// Among many queues the looks come less often, and so cost the store about 50 calls a second.
const REST_PER_QUEUE: Duration = Duration::from_millis(20);

impl<T> Queue<T> {
    /// Notes what has just been stored as `config`.
    pub(crate) fn remember(&self, config: &Config, note: impl FnOnce(&mut OwnDeclarations)) {
        let inner = &self.duely().0;
        if !inner.store.may_restart_empty() {
            return;
        }
        let is_first = inner.declarations.note(self.name(), epoch_of(config.version), note);
        if is_first {
            tokio::spawn(watch_for_loss(Arc::downgrade(inner)));
        }
    }

    /// The epoch that the queue's document should have, if this process has declared anything.
    pub(crate) fn declared_epoch(&self) -> Option<u64> {
        self.duely().0.declarations.epoch(self.name())
    }

    /// Gives the queue's document, with this process's declarations back in it if they were lost.
    pub(crate) async fn restore(&self) -> Result<Config> {
        let config = self.config().await?;
        let declarations = &self.duely().0.declarations;
        let declared = declarations.get(self.name());
        let Some(declared) = declared.filter(|it| it.epoch != epoch_of(config.version)) else {
            return Ok(config);
        };
        let restoring = self.configure(|document| {
            // Another process may have been quicker, or have started since with newer settings.
            if document.declared == Settings::new() {
                document.declared = declared.settings.clone();
            }
        });
        let mut config = restoring.await?;
        if let Some(build) = &declared.sender {
            config = self.fill_in(build).await?;
        }
        declarations.set_epoch(self.name(), epoch_of(config.version));
        Ok(config)
    }
}

/// Ends with the connection.
async fn watch_for_loss(connection: Weak<Inner>) {
    let mut rest = REST;
    loop {
        tokio::time::sleep(rest).await;
        let Some(duely) = connection.upgrade().map(Duely) else { return };
        let names = duely.0.declarations.queues();
        rest = REST.max(REST_PER_QUEUE * names.len() as u32);
        for name in names {
            if let Err(error) = duely.queue::<()>(&name).restore().await {
                tracing::debug!(queue = name, %error, "cannot check the declared settings");
            }
        }
    }
}
