//! A queue's settings and bindings.

use super::Queue;
use crate::model::settings::check_name;
use crate::{Result, Setting, Settings};

impl<T> Queue<T> {
    /// Every setting, with the value in force and who chose it.
    pub async fn settings(&self) -> Result<Vec<Setting>> {
        Ok(self.config().await?.document.settings())
    }

    /// Declares settings at start-up, in place of those declared before.
    ///
    /// They win over the listener's, and yield to an operator's [`set`](Self::set).
    ///
    /// ```
    /// # use duely::{ErrorKind, Settings};
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
    /// mail.declare(Settings::new().capacity(1)).await?;
    /// mail.send("one").await?;
    /// assert_eq!(mail.send("two").await.unwrap_err().kind(), ErrorKind::Full);
    /// # Ok(()) }
    /// ```
    pub async fn declare(&self, settings: Settings) -> Result<()> {
        settings.check()?;
        let declaring = self.configure(|document| {
            let was_paused = document.is_paused_by_code();
            document.declared = settings.clone();
            // An operator's `resume` overrode the code's pause, which has now ended. If it stayed, it
            // would override the next pause too.
            if was_paused && !document.is_paused_by_code() {
                document.operator.0.retain(|name, value| name != "paused" || value == "true");
            }
        });
        let config = declaring.await?;
        self.remember(&config, |declared| declared.settings = settings);
        Ok(())
    }

    /// Sets values as an operator. They win over all that code declares, until they are unset.
    pub async fn set(&self, settings: Settings) -> Result<()> {
        settings.check()?;
        self.catalog("stored settings")?;
        self.configure(|document| document.operator.0.extend(settings.0.clone())).await.map(drop)
    }

    /// Takes back what an operator set.
    pub async fn unset(&self, names: &[impl AsRef<str> + Sync]) -> Result<()> {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().replace('-', "_")).collect();
        names.iter().try_for_each(|name| check_name(name))?;
        self.catalog("stored settings")?;
        self.configure(|document| document.operator.0.retain(|name, _| !names.contains(name)))
            .await
            .map(drop)
    }

    /// Stops all workers from starting jobs. Running jobs finish, and sends are still accepted.
    pub async fn pause(&self) -> Result<()> {
        self.set(Settings::new().setting("paused", true)).await
    }

    /// Ends a pause, whoever asked for it.
    pub async fn resume(&self) -> Result<()> {
        self.catalog("stored settings")?;
        let resuming = self.configure(|document| {
            document.operator.0.remove("paused");
            if document.is_paused_by_code() {
                document.operator.0.insert("paused".into(), "false".into());
            }
        });
        resuming.await.map(drop)
    }

    /// Binds the queue to a topic, or unbinds it. Returns what the store says of the change.
    pub(crate) async fn set_bound(&self, topic: &str, bound: bool) -> Result<bool> {
        duely_syntax::check_name("topic", topic)?;
        self.store()?.bind(topic, self.name(), bound).await
    }
}
